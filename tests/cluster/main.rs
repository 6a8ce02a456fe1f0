//! Tests on a real kubeadm cluster, judged from outside. They need root, so plain `cargo test` ignores them.
//!
//! `tests/run` runs those under `short`, `tests/scenarios` those under `journeys`, `own_cluster` and `long`,
//! and `tests/bench` those under `bench`.
#![cfg(test)]

mod harness {
    pub mod absences;
    pub mod api;
    pub mod certificates;
    pub mod chapter;
    pub mod claims;
    pub mod client;
    pub mod dump;
    pub mod edits;
    pub mod extensions;
    pub mod far;
    pub mod flavours;
    pub mod history;
    pub mod hosts;
    pub mod jobs;
    pub mod judge;
    pub mod lab;
    pub mod manual;
    pub mod mirror;
    pub mod order;
    pub mod packages;
    pub mod repeat;
    pub mod run;
    pub mod sealed;
    pub mod secrets;
    pub mod settings;
    pub mod state;
    pub mod terminal;
    pub mod trial;
    pub mod upkeep;
    pub mod watch;
    pub mod workload;
    pub mod writer;
}

#[path = "../release/recorded/mod.rs"]
mod recorded;

mod short {
    mod bundles;
    mod certs;
    mod checks;
    mod downloads;
    mod drain;
    mod edits;
    mod etcd;
    mod floating_address;
    mod hardened;
    mod images;
    mod imports;
    mod inventories;
    mod jobs;
    mod lock;
    mod logins;
    mod maintenance;
    mod operators;
    mod packages;
    mod playbooks;
    mod podman;
    mod probe;
    mod promises;
    mod release;
    mod safety_nets;
    mod settings;
    pub mod ssh;
    mod standing;
    mod successive_jobs;
    mod surge;
    mod transfer;
    mod upgrade;
}

/// The longest comes first, since they start in this order.
mod journeys {
    mod control_planes;
    mod hosts;
    mod stock;
    mod with_sealos;
}

mod own_cluster {
    mod lost_workers;
    mod rehearsal;
    mod way_back;
}

mod long {
    mod builders;
    mod certs;
    mod chaos;
    mod devices;
    mod edits;
    mod etcd_patch;
    mod failures;
    mod fleets;
    mod foresight;
    mod full_disk;
    mod hooks;
    mod interruptions;
    mod lost_hosts;
    mod maintenance;
    mod manual;
    mod newer_hosts;
    mod newer_releases;
    mod newest;
    mod one_restart;
    mod operators;
    mod packaging;
    mod playbooks;
    mod probes;
    mod quorum;
    mod recovery;
    mod rehearsals;
    mod release;
    mod replacements;
    mod restores;
    mod rollbacks;
    mod rollouts;
    mod runtimes;
    mod settings;
    mod trials;
    mod two_hops;
    mod upgrades;
    mod upkeep;
    mod virtual_worker;
    mod with_kubespray;
}

mod bench {
    mod crowd;
    mod disruption;
    mod estimate;
    mod hosts;
    mod maintenance;
    mod rehearsal;
    mod round_trips;
    mod upgrade;
    mod workers;
}
