//! A push that the relay would make much smaller.

use std::collections::BTreeMap;

use super::Review;

/// The relay is suggested when it would keep this much off the laptop's uplink, and the fleet is no handful.
const WORTH_RELAYING: (usize, u64) = (8, 1 << 30);

pub fn check(review: &mut Review) {
    let files = || review.plan.pushes.values().flat_map(|lacks| lacks.files());
    let once: BTreeMap<&String, u64> = files().map(|file| (&file.sha256, file.size)).collect();
    let (all, once): (u64, u64) = (files().map(|file| file.size).sum(), once.values().sum());
    let pays = review.plan.pushes.len() >= WORTH_RELAYING.0 && all - once >= WORTH_RELAYING.1;
    if pays && review.needs().options.inventory.rollout.relay.is_none() {
        let message =
            format!("this machine will send up to {} MiB, which is {} MiB many times over", all >> 20, once >> 20);
        review.warn(None, message, "set relay = true under [rollout], and the hosts pass it on");
    }
}
