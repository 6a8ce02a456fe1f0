//! How kubeadm is got past what upkeel has foreseen.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::{
    edits::{self, Edits, defaults, kubelet},
    needs::Needs,
    releases::RELEASES,
};
use crate::{
    facts::{ManifestFile, ObjectRecord, Rendering},
    plan::Remedies,
};

pub const ADDONS: [&str; 2] = ["kube-proxy", "coredns"];

impl<'a> Needs<'a> {
    pub fn rendering(&self, host: &str) -> Option<&'a Rendering> {
        self.survey.inspection.as_ref()?.renderings.get(host)?.as_ref().ok()
    }

    /// Each live manifest that kubeadm will replace, with what it would write instead.
    pub fn replaced_manifests(&self, host: &str) -> Vec<(&'a String, &'a ManifestFile, &'a Value)> {
        let next = self.rendering(host).into_iter().flat_map(|rendering| &rendering.patched);
        next.filter_map(|(component, pod)| Some((component, self.inspected(host)?.manifest(component)?, pod))).collect()
    }

    pub fn edits(&self, host: &str) -> BTreeMap<&'a String, Edits> {
        let Some((rendering, settings)) = self.rendering(host).zip(self.survey.settings()) else {
            return BTreeMap::new();
        };
        let found = |(component, live, _): (&'a String, &ManifestFile, _)| {
            (component, edits::find(component, &self.apart_from_trial(host, &live.pod), rendering, &settings.cluster))
        };
        self.replaced_manifests(host).into_iter().map(found).collect()
    }

    pub fn own_kubelet_settings(&self, host: &str) -> Map<String, Value> {
        let Some((live, settings)) = self.inspected(host).zip(self.survey.settings()) else { return Map::new() };
        let overwritten = live.kubeadm_kubelet_config.as_ref().unwrap_or(&live.kubelet_config);
        kubelet::own_settings(overwritten, &settings.kubelet, &self.hop.patched_kubelet_settings)
    }

    /// Manifests as they must be rewritten before kubeadm runs.
    pub fn rewrites(&self, host: &str) -> Vec<ManifestFile> {
        let in_the_way = self
            .replaced_manifests(host)
            .into_iter()
            .filter(|(_, live, next)| defaults::are_in_the_way(&live.pod, next));
        in_the_way.map(|(_, live, _)| ManifestFile { pod: defaults::without(&live.pod), ..live.clone() }).collect()
    }

    /// Addons that are not in the cluster, and that nothing tells kubeadm to leave out.
    pub fn removed_addons(&self) -> Vec<&'static str> {
        let absent = |name: &&str| self.cluster().is_some_and(|cluster| !cluster.addons.contains_key(*name));
        ADDONS.into_iter().filter(absent).filter(|name| !self.options.inventory.kubeadm.skips_addon(name)).collect()
    }

    fn object_record(&self) -> Option<String> {
        let objects = self.survey.inspection.as_ref()?.objects.clone()?.ok()?;
        serde_json::to_string(&ObjectRecord { format: ObjectRecord::FORMAT, objects }).ok()
    }

    pub fn remedies(&self) -> Remedies {
        let mut remedies = Remedies {
            skip_phases: self.options.inventory.kubeadm.skip_phases.clone(),
            ignore_preflight_errors: self.options.inventory.kubeadm.ignore_preflight_errors.clone(),
            withheld_phases: self.objects.withheld.iter().map(|phase| phase.name().into()).collect(),
            holds_addons: self.objects.holds_addons,
            objects: self.objects.others(self.applies()),
            addons: self.objects.addons(),
            object_record: self.object_record(),
            etcd_patch: self.etcd_patch(),
            too_early_for_addons: self.too_early_for_addons(),
            ..Remedies::default()
        };
        if self.retakes_backups() {
            remedies.retaken_backups = self.control_planes().map(|(host, _)| host.name.clone()).collect();
        }
        if let Some(target) = self.hop.target {
            let skipped = RELEASES.stripped_flag.iter().filter(|flag| target.minors_ahead_of(flag.since) > 0);
            remedies.stripped_flags = skipped.map(|flag| flag.flag.clone()).collect();
            remedies.needs_instance_config = target >= RELEASES.instance_config_required;
        }
        if !self.manages_addon("coredns") || self.options.allow.covers("coredns", "preflight") {
            let refusals = self.survey.inspection.iter().flat_map(|inspection| inspection.coredns_refusals.keys());
            remedies.ignore_preflight_errors.extend(refusals.cloned());
        }
        let allowed = self.options.allow.0.iter().filter(|given| given.is_for_kubeadm());
        remedies.ignore_preflight_errors.extend(allowed.map(|given| given.check.clone()));
        remedies.skip_phases.extend(self.removed_addons().iter().map(|name| format!("addon/{name}")));
        for node in self.cluster().iter().flat_map(|cluster| cluster.virtual_nodes.values()) {
            remedies.force = true;
            if node.control_plane && !node.ready {
                remedies.ignore_preflight_errors.push("ControlPlaneNodesReady".into());
            }
        }
        remedies.ignore_preflight_errors.dedup();
        for host in self.survey.inspection.iter().flat_map(|inspection| inspection.hosts.keys()) {
            // kubeadm applies patches in name order. Ours for a manifest must come after the admin's, and ours for the kubelet before.
            let for_manifests = self
                .edits(host)
                .into_iter()
                .filter_map(|(component, edits)| Some((format!("{component}~upkeel+json.json"), edits.patch?)));
            let own = Some(self.own_kubelet_settings(host)).filter(|own| !own.is_empty());
            let for_kubelet =
                own.map(|own| ("kubeletconfiguration!upkeel+merge.json".to_owned(), Value::from(own).to_string()));
            remedies.patches.insert(host.clone(), for_manifests.chain(for_kubelet).collect());
            remedies.rewrites.insert(host.clone(), self.rewrites(host));
            let renewal = self.renewal(host);
            if !renewal.kept.is_empty() {
                let names = renewal.renewed.into_iter().filter_map(crate::facts::Certificate::kubeadms_name).collect();
                remedies.sole_renewals.insert(host.clone(), names);
            }
        }
        remedies
    }
}
