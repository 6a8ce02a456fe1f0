//! Room for all that upkeel, containerd and kubeadm will write.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Review, host_fit::next_setting};
use crate::{
    facts::Disk,
    model::{Contents, text},
};

/// An image is stored as it came, and again unpacked.
const UNPACKED: u64 = 4;
const PACKAGED_PROGRAM: u64 = 100 << 20;
/// containerd, ctr, the shim and runc.
const RUNTIME: u64 = 150 << 20;
const MARGIN: u64 = 100 << 20;

pub fn check(review: &mut Review) {
    let needs = review.needs();
    for (host, inspection) in review.inspected() {
        let nothing = Contents::default();
        let lacks = review.plan.pushes.get(&host.name).unwrap_or(&nothing);
        let packaged = lacks.packaged.len() as u64 * PACKAGED_PROGRAM;
        let runtime = if needs.upkeep.swap(host).is_some() { RUNTIME } else { 0 };
        let programs = packaged + runtime + lacks.binaries.iter().map(|binary| binary.file.size).sum::<u64>();
        let images: u64 = lacks.archives.iter().map(|archive| archive.file.size).sum();
        let etcd =
            if needs.kubeadm(host) && review.plan.pushes.contains_key(&host.name) { inspection.etcd_bytes } else { 0 };
        // upkeel's folder holds the new programs, the old ones, the archives and the snapshot.
        let wants = [
            ("upkeel", (2 * programs + images).saturating_add(etcd)),
            ("programs", programs),
            ("images", UNPACKED * images),
            ("kubeadm", etcd),
        ];
        let mut by_mount: BTreeMap<&str, (&Disk, u64, Vec<&str>)> = BTreeMap::new();
        for (purpose, bytes) in wants.into_iter().filter(|(_, bytes)| *bytes > 0) {
            let Some(disk) = inspection.disks.get(purpose) else {
                review.unknown(host, format!("df gave no free space for {purpose}"));
                continue;
            };
            let (_, total, purposes) = by_mount.entry(&disk.mount).or_insert((disk, 0, vec![]));
            *total = total.saturating_add(bytes);
            purposes.push(purpose);
        }
        let shared = needs.survey.settings().map_or(&Value::Null, |settings| &settings.kubelet);
        let threshold =
            next_setting(inspection, shared, "imageGCHighThresholdPercent").and_then(Value::as_u64).unwrap_or(85);
        for (mount, (disk, needed, purposes)) in by_mount {
            let percent = (u128::from(disk.size.saturating_sub(disk.free)) + u128::from(needed)) * 100
                / u128::from(disk.size.max(1));
            if needed.saturating_add(MARGIN) > disk.free {
                let message = format!(
                    "{mount} has {} MiB free and needs about {} MiB, for {}",
                    disk.free >> 20,
                    needed.saturating_add(MARGIN) >> 20,
                    text::list(purposes, 4)
                );
                review.block(host, message, "free some space there");
            } else if purposes.contains(&"images") && threshold < 100 && percent >= threshold.into() {
                let message = format!(
                    "the push would fill {mount} to {percent}%, and from {threshold}% the kubelet deletes images"
                );
                review.block(host, message, "free some space there, or raise imageGCHighThresholdPercent");
            }
        }
    }
}
