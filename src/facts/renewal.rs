//! What kubeadm would make of a certificate if it renewed it.

use serde_json::Value;

use super::Certificate;
use crate::model::Json;

const YEAR: i64 = 365 * 24 * 3600;
/// A certificate that was renewed a moment ago, by a clock that is a little off, is not a long-lived one.
const SLACK: i64 = 24 * 3600;

impl Certificate {
    /// What `kubeadm certs renew` calls it. `None` for a CA, and for the kubelet's own.
    pub fn kubeadms_name(&self) -> Option<String> {
        let (folder, file) = self.path.rsplit_once('/')?;
        match file.strip_suffix(".crt") {
            _ if file.ends_with("ca.crt") || file == "kubelet.conf" => None,
            Some(name @ ("server" | "peer" | "healthcheck-client")) if folder.ends_with("/etcd") => {
                Some(format!("etcd-{name}"))
            }
            Some(name) => Some(name.into()),
            None => Some(file.into()),
        }
    }

    /// Whether it would end sooner if it were renewed `now`, under this ClusterConfiguration.
    pub fn would_be_shortened(&self, now: i64, configuration: &Value) -> bool {
        let configured = configuration.text("/certificateValidityPeriod");
        let lasts =
            configured.and_then(|text| text.parse::<jiff::SignedDuration>().ok()).map_or(YEAR, |time| time.as_secs());
        self.not_after > now.saturating_add(lasts).saturating_add(SLACK)
    }
}
