//! What the backup will not cover.

use super::Review;
use crate::model::{Action, Severity};

pub fn check(review: &mut Review) {
    if review.hosts_with(|action| *action == Action::Backup).is_empty() {
        return;
    }
    if review.needs.cluster().is_some_and(|cluster| cluster.external_etcd) {
        let fix = "take a snapshot yourself, then pass --allow backup";
        review.report(Severity::Blocker, None, "etcd is external, so the backup will hold no snapshot", fix);
    }
    if review.needs.request.inventory.recipient.is_none() {
        let fix = "set recipient = \"age1...\" under [backup] to keep an encrypted copy on this machine";
        review.report(Severity::Warning, None, "the backup will stay on the control planes only", fix);
    }
}
