//! What kubeadm is told, and what is done before it runs, so that it keeps the admin's edits and gets past what upkeel has foreseen.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::{
    edits::{self, Edits, defaults, kubelet},
    needs::Needs,
    releases::RELEASES,
    steps::kubeadm::{Kubeadm, KubeadmOptions},
};
use crate::{
    bundle::Patches,
    facts::{Certificate, ManifestFile, ObjectRecord, Rendering},
    model::{ADDONS, Json, image_version},
};

impl<'a> Needs<'a> {
    pub fn rendering(&self, host: &str) -> Option<&'a Rendering> {
        self.survey.inspection.as_ref()?.renderings.get(host)?.as_ref().ok()
    }

    /// kubeadm passes over an etcd that is newer than its own, and over that member's certificates.
    pub fn keeps_etcd(&self, host: &str) -> bool {
        let running = self.survey.host(host).and_then(|facts| facts.manifests.get("etcd")?.version());
        let own =
            self.rendering(host).and_then(|rendering| rendering.target.get("etcd")?.text("/spec/containers/0/image"));
        own.and_then(image_version).is_some_and(|own| Some(own) < running)
    }

    /// Each live manifest that kubeadm will replace, with what it would write instead.
    pub fn replaced_manifests(&self, host: &str) -> Vec<(&'a String, &'a ManifestFile, &'a Value)> {
        let next = self.rendering(host).into_iter().flat_map(|rendering| &rendering.patched);
        let next = next.filter(|(component, _)| *component != "etcd" || !self.keeps_etcd(host));
        next.filter_map(|(component, pod)| Some((component, self.inspected(host)?.manifest(component)?, pod))).collect()
    }

    pub fn edits(&self, host: &str) -> BTreeMap<&'a String, Edits> {
        let (Some(rendering), Some(settings)) = (self.rendering(host), self.survey.settings()) else {
            return BTreeMap::new();
        };
        let found = |(component, live, _): (&'a String, &ManifestFile, _)| {
            (component, edits::find(component, &self.apart_from_trial(host, &live.pod), rendering, &settings.cluster))
        };
        self.replaced_manifests(host).into_iter().map(found).collect()
    }

    /// As `replaced_manifests`, with the hand edits that are carried over.
    pub fn next_manifests(&self, host: &str) -> Vec<(&'a String, &'a ManifestFile, Value)> {
        let edits = self.edits(host);
        let with_edits = |(component, live, rendered): (&'a String, &'a ManifestFile, &Value)| {
            let mut next = rendered.clone();
            let patch = edits.get(component).and_then(|edits| edits.patch.as_ref());
            let patch = patch.and_then(|patch| serde_json::from_str::<json_patch::Patch>(patch).ok());
            // A patch that does not fit changes nothing here, and stops kubeadm.
            let _ = json_patch::patch(&mut next, &patch.unwrap_or_default());
            (component, live, next)
        };
        self.replaced_manifests(host).into_iter().map(with_edits).collect()
    }

    pub fn own_kubelet_settings(&self, host: &str) -> Map<String, Value> {
        let (Some(live), Some(settings)) = (self.inspected(host), self.survey.settings()) else { return Map::new() };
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

    /// The admin's patches for kubeadm, with those that keep this host's edits.
    pub fn patches(&self, host: &str) -> Patches {
        let mut patches = self.hop.bundle.patches.clone();
        // kubeadm applies patches in name order. Ours for a manifest must come after the admin's, and ours for the kubelet before.
        for (component, edits) in self.edits(host) {
            patches.0.extend(edits.patch.map(|patch| (format!("{component}~upkeel+json.json"), patch)));
        }
        let own = self.own_kubelet_settings(host);
        if !own.is_empty() {
            patches.0.insert("kubeletconfiguration!upkeel+merge.json".into(), Value::from(own).to_string());
        }
        patches
    }

    /// `None` if the target's kubeadm could not be asked.
    pub fn kubeadm_step(&self, host: &str, apply: bool) -> Option<Kubeadm> {
        let renewal = self.renewal(host);
        let renewed: Vec<String> = renewal.renewed.into_iter().filter_map(Certificate::kubeadms_name).collect();
        let renews_all = renewal.kept.is_empty() && !renewed.is_empty();
        let restart = self.restart(host, if renews_all { vec!["all".into()] } else { renewed.clone() });
        Some(Kubeadm {
            apply,
            release: self.survey.release()?.clone(),
            options: self.kubeadm_options_for(restart.is_some()),
            restart,
            rewrites: self.rewrites(host),
            object_record: if apply { self.object_record() } else { None },
            sole_renewals: (!renewal.kept.is_empty() || self.keeps_etcd(host)).then_some(renewed),
            is_too_early_for_addons: self.too_early_for_addons().contains(host),
        })
    }

    /// kubeadm takes a flag away from the kubelet at its very end, which is too late for the one restart.
    fn kubeadm_options_for(&self, restarts_once: bool) -> KubeadmOptions {
        let mut options = self.kubeadm_options();
        if restarts_once && let Some(target) = self.hop.target {
            options.stripped_flags = RELEASES.flags_stripped_by(target);
        }
        options
    }

    pub fn kubeadm_options(&self) -> KubeadmOptions {
        let mut options = KubeadmOptions {
            skip_phases: self.options.inventory.kubeadm.skip_phases.clone(),
            ignore_preflight_errors: self.options.inventory.kubeadm.ignore_preflight_errors.clone(),
            withheld_phases: self.objects.withheld.iter().map(|phase| phase.name().into()).collect(),
            holds_addons: self.objects.holds_addons,
            ..KubeadmOptions::default()
        };
        if let Some(target) = self.hop.target {
            let skipped = RELEASES.stripped_flag.iter().filter(|flag| target.minors_ahead_of(flag.since) > 0);
            options.stripped_flags = skipped.map(|flag| flag.flag.clone()).collect();
            options.needs_instance_config = target >= RELEASES.instance_config_required;
        }
        if !self.manages_addon("coredns") || self.options.allow.covers("coredns", "preflight") {
            let refusals = self.survey.inspection.iter().flat_map(|inspection| inspection.coredns_refusals.keys());
            options.ignore_preflight_errors.extend(refusals.cloned());
        }
        let allowed = self.options.allow.0.iter().filter(|given| given.is_for_kubeadm());
        options.ignore_preflight_errors.extend(allowed.map(|given| given.check.clone()));
        options.skip_phases.extend(self.removed_addons().iter().map(|name| format!("addon/{name}")));
        for node in self.cluster().iter().flat_map(|cluster| cluster.virtual_nodes.values()) {
            options.force = true;
            if node.control_plane && !node.ready {
                options.ignore_preflight_errors.push("ControlPlaneNodesReady".into());
            }
        }
        options.ignore_preflight_errors.dedup();
        options
    }

    fn object_record(&self) -> Option<String> {
        let objects = self.survey.inspection.as_ref()?.objects.clone()?.ok()?;
        serde_json::to_string(&ObjectRecord { format: ObjectRecord::FORMAT, objects }).ok()
    }
}
