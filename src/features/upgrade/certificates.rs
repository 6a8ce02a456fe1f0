//! Which certificates an upgrade renews. kubeadm would renew them all, even one that then ends sooner.

use serde_json::Value;

use super::needs::Needs;
use crate::facts::Certificate;

/// One control plane's certificates that kubeadm manages.
#[derive(Default)]
pub struct Renewal<'a> {
    pub renewed: Vec<&'a Certificate>,
    pub kept: Vec<&'a Certificate>,
}

impl<'a> Needs<'a> {
    pub fn renewal(&self, host: &str) -> Renewal<'a> {
        let mut renewal = Renewal::default();
        let Some(inspection) = self.inspected(host) else { return renewal };
        let configuration = self.survey.settings().map_or(&Value::Null, |settings| &settings.cluster);
        let is_external = self.cluster().is_some_and(|cluster| cluster.external_etcd);
        for certificate in &inspection.certificates {
            if certificate.kubeadms_name().is_none_or(|name| is_external && name.contains("etcd")) {
                continue;
            }
            let would_shorten = certificate.would_be_shortened(inspection.now, configuration);
            match self.options.inventory.kubeadm.renew_certificates.unwrap_or(!would_shorten) {
                true => renewal.renewed.push(certificate),
                false => renewal.kept.push(certificate),
            }
        }
        renewal
    }
}
