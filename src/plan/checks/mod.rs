//! The checks that operations share. Each operation lists the groups that it wants, beside its own.

mod absent;
mod api;
mod daemons;
mod drain;
mod etcd;
mod health;
mod host_parts;
mod lock;
mod node_match;
mod playbook;
mod reach;
mod refused;
mod resume;
mod rollout;
mod running_work;
mod storage;

pub use absent::if_gone_for_good;
pub use etcd::etcd_hazards;
pub use playbook::given_up;

use super::Check;

/// Whether the hosts can be worked on at all.
pub fn hosts<F>() -> Vec<Check<F>> {
    vec![
        Check::firm("ssh", reach::check).passing(),
        Check::firm("host-key", reach::check),
        Check::firm("sudo", reach::check),
        Check::firm("tools", reach::tools),
    ]
}

/// `hosts`, and what any run that takes the lock must know of other runs.
pub fn locked<F>() -> Vec<Check<F>> {
    let mut checks = hosts();
    checks.extend([
        Check::firm("lock", lock::check),
        Check::firm("cluster-identity", reach::identity),
        Check::firm("resume", resume::jobs),
    ]);
    checks
}

/// Says that an earlier run did part of the work.
pub fn resumed<F>() -> Check<F> {
    Check::firm("resume", resume::earlier_work)
}

/// For an operation that must not run while etcd is half restored.
pub fn no_restore_under_way<F>() -> Check<F> {
    Check::firm("resume", resume::unfinished_restore)
}

/// For an operation that finishes a restore, if it has every control plane.
pub fn whole_restore<F>() -> Check<F> {
    Check::firm("resume", resume::partial_restore)
}

pub fn api<F>() -> Check<F> {
    Check::firm("api", api::check).passing()
}

pub fn playbook<F>() -> Check<F> {
    Check::allowable("playbook", playbook::check).foreseeable()
}

pub fn refused<F>() -> Check<F> {
    Check::allowable("refused", refused::check)
}

pub fn daemons<F>() -> Check<F> {
    Check::allowable("daemons", daemons::check).with_api().foreseeable()
}

/// For work that needs a cluster in good health.
pub fn working_cluster<F>() -> Vec<Check<F>> {
    let mut checks = vec![
        api(),
        Check::allowable("health", health::blocking).with_api().passing().foreseeable(),
        Check::allowable("storage", storage::check).with_api().passing(),
    ];
    checks.extend(nodes());
    checks
}

/// For work that is there to mend a cluster.
pub fn ailing_cluster<F>() -> Vec<Check<F>> {
    let mut checks = vec![Check::allowable("health", health::advisory).with_api()];
    checks.extend(nodes());
    checks
}

fn nodes<F>() -> Vec<Check<F>> {
    vec![
        Check::firm("out", absent::out).with_api(),
        Check::firm("node-match", node_match::check).with_api(),
        Check::allowable("drain", drain::check).with_api().foreseeable(),
        Check::allowable("running-work", running_work::check).with_api().foreseeable(),
        Check::allowable("replicas", rollout::replicas).with_api().foreseeable(),
        Check::allowable("selectors", drain::selectors).with_api().foreseeable(),
        Check::allowable("capacity", rollout::capacity).with_api().foreseeable(),
        daemons(),
        Check::allowable("host-parts", host_parts::check).with_api(),
    ]
}
