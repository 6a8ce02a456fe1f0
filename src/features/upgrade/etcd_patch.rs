//! The patch release that etcd's members must run before kubeadm may move them to the next minor release.

use std::collections::BTreeSet;

use super::{
    needs::Needs,
    releases::{EtcdFloor, RELEASES},
    steps::PATCH_ETCD,
};
use crate::{
    facts::{HostFacts, Release, Survey},
    model::{Contents, Host, Version, image_version, split_image},
};

/// A step to the next minor release of etcd that has a floor.
struct Crossing<'a> {
    floor: &'static EtcdFloor,
    /// Where the cluster's etcd images come from.
    repository: &'a str,
}

impl<'a> Crossing<'a> {
    fn to(release: &'a Release) -> Option<Self> {
        let next = release.image("etcd")?;
        let floor = RELEASES.floor_for(image_version(next)?)?;
        let (repository, _) = next.split('@').next()?.rsplit_once(':')?;
        Some(Self { floor, repository })
    }

    fn is_short(&self, facts: &HostFacts) -> bool {
        let running = facts.manifests.get("etcd").and_then(|pod| pod.version());
        running.is_some_and(|running| self.is_of_its_minor(running) && running < self.floor.floor)
    }

    fn is_of_its_minor(&self, version: Version) -> bool {
        version.minors_ahead_of(self.floor.floor) == 0
    }

    fn will_do(&self, image: &str) -> bool {
        let high_enough = |version| self.is_of_its_minor(version) && version >= self.floor.floor;
        split_image(image).0 == "etcd" && image_version(image).is_some_and(high_enough)
    }

    fn named(&self, tag: &str) -> String {
        format!("{}:{tag}", self.repository)
    }
}

/// The cluster's names for those of a bundle's images that could serve.
pub fn names_in(contents: &Contents, release: &Release) -> Vec<String> {
    let Some(crossing) = Crossing::to(release) else { return vec![] };
    let images = contents.archives.iter().flat_map(|archive| &archive.images);
    images
        .filter(|image| crossing.will_do(&image.name))
        .map(|image| crossing.named(split_image(&image.name).1))
        .collect()
}

/// The image that a bundle should have for this cluster. With no survey, for any cluster that may need one.
pub fn image_for_bundle(release: &Release, survey: Option<&Survey>) -> Option<String> {
    let crossing = Crossing::to(release)?;
    let needed = match survey {
        Some(survey) => survey.reachable().any(|(_, facts)| crossing.is_short(facts)),
        None => release.version.minors_ahead_of(crossing.floor.with) == 0,
    };
    needed.then(|| crossing.named(&crossing.floor.tag))
}

impl Needs<'_> {
    /// The control planes whose members have yet to take the step.
    fn short_of_the_floor(&self, crossing: &Crossing) -> Vec<(&Host, &HostFacts)> {
        let is_short = |host, facts| crossing.is_short(facts) || self.journal(host).interrupted(PATCH_ETCD.name);
        self.control_planes().filter(|(host, facts)| is_short(host, facts)).collect()
    }

    /// The image that the members are brought to first. `None` if none needs it, or it is declined or not to be had.
    pub fn etcd_patch(&self) -> Option<String> {
        let crossing = Crossing::to(self.survey.release()?)?;
        let short = self.short_of_the_floor(&crossing);
        let allow = &self.options.allow;
        if short.is_empty() || allow.names("etcd", "floor") {
            return None;
        }
        let bundle = &self.hop.bundle.contents;
        let at_hand = |facts: &HostFacts| -> BTreeSet<String> {
            let sent = bundle.images(&facts.arch).map(|(_, image)| &image.name);
            let held = facts.images.iter().flat_map(|images| images.keys());
            let is_ours = |name: &&String| crossing.will_do(name) && **name == crossing.named(split_image(name).1);
            sent.chain(held).filter(is_ours).cloned().collect()
        };
        let everywhere = short.iter().map(|(_, facts)| at_hand(facts)).reduce(|all, own| &all & &own)?;
        if let Some(newest) = everywhere.into_iter().max_by_key(|image| image_version(image)) {
            return Some(newest);
        }
        let can_be_had = self.hop.downloads || self.options.inventory.sources.pull;
        (can_be_had && !allow.whole("etcd")).then(|| crossing.named(&crossing.floor.tag))
    }

    /// The image that this host's member is brought to first, if it is.
    pub fn etcd_patch_of(&self, host: &Host) -> Option<String> {
        let crossing = Crossing::to(self.survey.release()?)?;
        let is_short = host.is_control_plane()
            && self.short_of_the_floor(&crossing).iter().any(|(short, _)| short.name == host.name);
        if is_short && self.is_selected(host) { self.etcd_patch() } else { None }
    }
}
