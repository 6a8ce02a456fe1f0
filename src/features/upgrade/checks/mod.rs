//! An upgrade's own checks. One file for each, or for a pair that share their facts.

mod addons;
mod backup;
mod budgets;
mod bundle;
mod certificates;
mod clock;
mod disk;
mod etcd;
mod flags;
mod hand_edits;
mod health_job;
mod host_fit;
mod installation;
mod manifest_folder;
mod manifests;
mod names;
mod newly_applied;
mod object_edits;
mod order;
mod own_stages;
mod relay;
mod release;
mod restarts;
mod skew;
mod software;
mod static_pods;
#[cfg(test)]
pub mod tests;
mod virtual_nodes;

use super::{Hop, after_trial, needs::Needs};
use crate::{
    features::upkeep,
    plan::{self, Check, checks as shared},
};

pub type Review<'a> = plan::Review<'a, Hop>;

impl<'a> Review<'a> {
    fn needs(&self) -> Needs<'a> {
        Needs::new(self.state, self.facts)
    }
}

/// What must hold before binaries and images are sent.
pub fn of_artifacts() -> Vec<Check<Hop>> {
    let mut checks = shared::locked();
    checks.push(shared::resumed());
    checks.extend(shared::working_cluster());
    let own = [
        Check::firm("tools", installation::tools).foreseeable(),
        Check::firm("relay", relay::check),
        Check::firm("runtime", installation::runtime),
        Check::firm("bundle", bundle::binaries).foreseeable().of_the_arguments(),
        Check::allowable("images", bundle::images).foreseeable(),
    ];
    checks.extend(own.map(Check::with_api));
    checks
}

pub fn all() -> Vec<Check<Hop>> {
    let mut checks = of_artifacts();
    checks.extend([shared::no_restore_under_way(), shared::playbook(), shared::refused()]);
    let [supply, settings, os] = upkeep::checks::NAMES;
    let own = [
        Check::firm("skew", skew::check).foreseeable().of_the_arguments(),
        Check::firm("trial", after_trial::check),
        Check::firm("order", order::check).foreseeable().of_the_arguments(),
        Check::firm("stages", own_stages::check),
        Check::firm("restarts", restarts::control_planes).foreseeable(),
        Check::firm("no-drain", restarts::no_drain).of_the_arguments(),
        Check::firm("packages", installation::packages).foreseeable(),
        Check::allowable("old-packages", installation::old_packages),
        Check::firm(supply, |r: &mut Review| upkeep::checks::supply(r, &r.needs().upkeep)).foreseeable(),
        Check::allowable(settings, |r: &mut Review| upkeep::checks::settings(r, &r.needs().upkeep)).foreseeable(),
        Check::allowable(os, |r: &mut Review| upkeep::checks::os(r, &r.needs().upkeep)).foreseeable(),
        Check::allowable("backup", backup::check),
        Check::allowable("hand-edits", hand_edits::manifests),
        Check::allowable("kubelet-settings", hand_edits::kubelet).foreseeable(),
        Check::allowable("object-edits", object_edits::check),
        Check::firm("newly-applied", newly_applied::check),
        Check::firm("manifest-defaults", manifest_folder::defaults),
        Check::allowable("manifest-folder", manifest_folder::files),
        Check::allowable("static-pods", static_pods::check).foreseeable(),
        Check::allowable("addons", addons::removed),
        Check::allowable("coredns", addons::coredns),
        Check::firm("virtual-nodes", virtual_nodes::check),
        Check::allowable("etcd", etcd::check).foreseeable().passing(),
        Check::allowable("certificates", certificates::check).foreseeable(),
        Check::allowable("clock", clock::check).foreseeable(),
        Check::allowable("disk", disk::check).foreseeable(),
        Check::allowable("flags", flags::check).foreseeable(),
        Check::allowable("host-fit", host_fit::check).foreseeable(),
        Check::allowable("release", release::known).foreseeable().of_the_arguments(),
        Check::allowable("removed-apis", release::removed_apis).foreseeable(),
        Check::allowable("charts", software::charts).foreseeable(),
        Check::firm("support", software::supported).foreseeable(),
        Check::allowable("budgets", budgets::check).foreseeable(),
        Check::allowable("health-job", health_job::check).passing(),
        Check::allowable("node-name", names::node_name).foreseeable(),
        Check::allowable("floating-address", names::floating_address),
        Check::firm("manifests", manifests::check),
    ];
    checks.extend(own.map(Check::with_api));
    checks
}
