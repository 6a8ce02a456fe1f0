//! The order in which API servers and kubelets may change their versions.

use std::collections::BTreeMap;

/// Its minor and patch numbers.
pub type Version = (u32, u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    ApiServer,
    Scheduler,
    Kubelet,
}

/// The first sighting of a part at a version.
#[derive(Clone, Debug)]
pub struct Sighting {
    pub part: Part,
    pub host: String,
    pub version: Version,
    pub revision: u64,
}

/// Reads the end of an image's name, or a kubelet's version.
pub fn version(text: &str) -> Version {
    let (minor, patch) = text.rsplit_once("v1.").unwrap().1.split_once('.').unwrap();
    (minor.parse().unwrap(), patch.parse().unwrap())
}

/// Every change that came too early. The lab's control planes are `master0` to `master2`, in the order of their turns.
pub fn breaches(first: &[Sighting], changes: &[Sighting]) -> Vec<String> {
    let mut now: BTreeMap<_, _> = first.iter().map(|seen| ((seen.part, seen.host.as_str()), seen.version)).collect();
    let mut changes: Vec<&Sighting> = changes.iter().collect();
    changes.sort_by_key(|change| change.revision);
    let mut found = Vec::new();
    for change in changes {
        let is_up = now.insert((change.part, &change.host), change.version) < Some(change.version);
        for (&(part, host), &version) in &now {
            let is_early = if is_up {
                version < change.version && goes_first((part, host), (change.part, &change.host))
            } else {
                version > change.version && part == Part::Kubelet && change.part == Part::ApiServer
            };
            if is_early {
                found.push(format!("{change:?}, while the {part:?} of {host} was at {version:?}"));
            }
        }
    }
    found
}

/// Whether an upgrade must bring one part to a version before another. A control plane's parts may start together, and
/// its kubelet then reports them in any order.
fn goes_first((part, host): (Part, &str), (other_part, other_host): (Part, &str)) -> bool {
    host.starts_with("master") && host < other_host && (part != Part::Kubelet || other_part == Part::Kubelet)
}

#[test]
fn every_change_out_of_its_turn_is_a_breach() {
    use Part::{ApiServer, Kubelet, Scheduler};
    let upgrade = [(ApiServer, "master0"), (Scheduler, "master1"), (Kubelet, "master2"), (Kubelet, "worker0")];
    let at = |minor: u32, parts: &[(Part, &str)]| -> Vec<Sighting> {
        let sighting = |(&(part, host), revision): (&(Part, &str), u64)| Sighting {
            part,
            host: host.into(),
            version: (minor, 0),
            revision,
        };
        parts.iter().zip(1..).map(sighting).collect()
    };
    let (old, new) = (at(32, &upgrade), at(33, &upgrade));
    assert_eq!(breaches(&old, &new), [""; 0]);
    for place in 1..upgrade.len() {
        let mut swapped = upgrade;
        swapped.swap(place - 1, place);
        assert_eq!(breaches(&old, &at(33, &swapped)).len(), 1, "{swapped:?}");
    }

    let two_passes = [(ApiServer, "master0"), (ApiServer, "master1"), (Kubelet, "master0"), (Kubelet, "master1")];
    let (old, new) = (at(32, &two_passes), at(33, &two_passes));
    assert_eq!(breaches(&old, &new), [""; 0]);
    let mut rollback = two_passes;
    rollback.reverse();
    assert_eq!(breaches(&new, &at(32, &rollback)), [""; 0]);
    rollback.swap(1, 2);
    assert_eq!(breaches(&new, &at(32, &rollback)).len(), 1);
}
