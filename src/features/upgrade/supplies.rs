//! Which binaries and images a host needs, and which of those it lacks.

use std::collections::BTreeSet;

use super::needs::Needs;
use crate::{
    facts::HostFacts,
    model::{ADDONS, Contents, Host, Program, split_image},
};

fn is_for(host: &Host, whole: bool, image: &str) -> bool {
    let control_plane_only =
        matches!(split_image(image).0, "etcd" | "kube-apiserver" | "kube-controller-manager" | "kube-scheduler");
    !control_plane_only || (whole && host.is_control_plane())
}

impl Needs<'_> {
    /// Whether this run upgrades the host. The others get only the images that any Node may be asked to run.
    pub fn upgrades(&self, host: &Host) -> bool {
        self.is_selected(host) && self.anything(host)
    }

    /// The programs that must be replaced.
    pub fn programs(&self, host: &Host, facts: &HostFacts) -> Vec<Program> {
        let stale = |program: &Program| match program {
            Program::Kubectl => self.kubectl(host),
            _ => facts.installed(*program) != self.hop.target,
        };
        Program::ALL.into_iter().filter(|program| self.upgrades(host) && stale(program)).collect()
    }

    /// The images that kubeadm and the runtime will ask of this host.
    pub fn required_images(&self, host: &Host) -> BTreeSet<String> {
        let listed = self.survey.images().iter();
        let ours = |image: &str| {
            let name = split_image(image).0;
            let present = self.cluster().is_some_and(|cluster| cluster.addons.contains_key(name));
            !ADDONS.contains(&name) || (present && !self.options.inventory.kubeadm.skips_addon(name))
        };
        let sandbox = self.inspected(&host.name).and_then(|host| host.sandbox_image.as_ref());
        let listed = listed.filter(move |image| is_for(host, self.upgrades(host), image) && ours(image));
        listed.chain(sandbox).cloned().chain(self.etcd_patch_of(host)).collect()
    }

    pub fn lacks(&self, host: &Host, facts: &HostFacts) -> Contents {
        let bundle = &self.hop.bundle.contents;
        let mut programs = self.programs(host, facts);
        // The supervisor needs a kubectl to confirm that a component it has put back is healthy.
        if self.upgrades(host) && host.is_control_plane() && !facts.programs.contains_key(&Program::Kubectl) {
            programs.push(Program::Kubectl);
        }
        let mut lacks = Contents::default();
        for program in programs {
            if let Some(manager) = facts.manager(program) {
                lacks.packaged.push(program);
                lacks.packages.extend(bundle.packages(program, manager, &facts.arch).into_iter().cloned());
            } else {
                lacks.binaries.extend(bundle.binary(program, &facts.arch).cloned());
            }
        }
        let listed = |name: &str| {
            let mut listed = self.survey.images().iter();
            listed.any(|image| split_image(image) == split_image(name))
        };
        for (archive, image) in bundle.images(&facts.arch) {
            let supplied = facts.has_image(image) || (self.options.inventory.sources.pull && listed(&image.name));
            if is_for(host, self.upgrades(host), &image.name) && !supplied && !lacks.archives.contains(archive) {
                lacks.archives.push(archive.clone());
            }
        }
        lacks
    }

    /// The hosts that a deeper look must cover, and the control planes among them on which kubeadm will run.
    pub fn to_inspect(&self) -> (BTreeSet<&str>, BTreeSet<&str>) {
        let upgraded = self.selected_nodes().filter(|(host, _)| self.anything(host) || self.upkeep.anything(host));
        let hosts: BTreeSet<&str> = upgraded.map(|(host, _)| host.name.as_str()).collect();
        let control_planes = &hosts & &self.old_control_planes;
        (hosts, control_planes)
    }

    /// The architectures whose binaries this hop needs.
    pub fn architectures(&self) -> BTreeSet<String> {
        self.nodes().filter(|(host, _)| self.upgrades(host)).map(|(_, facts)| facts.arch.clone()).collect()
    }

    /// Each image that some host lacks and will not pull, with that host's architecture.
    pub fn images_to_fetch(&self) -> BTreeSet<(String, String)> {
        let mut images = BTreeSet::new();
        for (host, facts) in self.nodes().filter(|_| !self.options.inventory.sources.pull) {
            for image in self.unsupplied_images(host, facts, &Contents::default()) {
                images.insert((image, facts.arch.clone()));
            }
        }
        images
    }

    /// The images that the host must have, has not, and will not be sent.
    pub fn unsupplied_images(&self, host: &Host, facts: &HostFacts, lacks: &Contents) -> Vec<String> {
        let sent = |name: &str| lacks.images(&facts.arch).any(|(_, image)| image.name == name);
        self.required_images(host).into_iter().filter(|name| !facts.has_image_named(name) && !sent(name)).collect()
    }
}
