//! Tests on a real kubeadm cluster, judged from outside. They need root, so plain `cargo test` ignores them.
//!
//! `tests/run` runs those under `short`, and `tests/scenarios` those under `long`.
#![cfg(test)]

mod harness {
    pub mod history;
    pub mod judge;
    pub mod lab;
    pub mod run;
}

mod short {
    mod checks;
    mod drain;
    mod jobs;
    mod lock;
    mod playbooks;
    mod ssh;
    mod upgrade;
}

mod long {
    mod failures;
    mod foresight;
    mod interruptions;
    mod playbooks;
    mod upgrades;
}
