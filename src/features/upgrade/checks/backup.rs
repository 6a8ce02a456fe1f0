//! What the backup will not cover.

use super::Review;
use crate::action::specs;

pub fn check(review: &mut Review) {
    let hosts = review.hosts_with(|action| action.is(&specs::BACKUP));
    if hosts.is_empty() {
        return;
    }
    let can = hosts.into_iter().any(|(host, facts)| {
        facts.has_tool("etcdctl") || review.plan.etcd_tools(&host.name, facts, review.needs().survey).is_some()
    });
    if !can && review.needs().cluster().is_some_and(|cluster| cluster.external_etcd) {
        let message = "etcd is external, and no control plane has etcdctl or an etcd image to take a snapshot with";
        let fix = "install etcdctl on one, or take a snapshot and pass --allow backup";
        review.about("snapshot").block(None, message, fix);
    }
    if review.needs().options.inventory.recipient.is_none() {
        let fix = "set recipient = \"age1...\" under [backup] to keep an encrypted copy on this machine";
        review.warn(None, "the backup will stay on the control planes only", fix);
    }
}
