//! Each feature, with its facts, checks, stages, steps, shell and tests.

pub mod certs;
pub mod checkup;
pub mod config;
pub mod etcd;
pub mod exec;
pub mod join;
pub mod out;
pub mod probe;
pub mod rehearsal;
pub mod removal;
pub mod rollback;
pub mod run_playbook;
pub mod spread;
pub mod trial;
pub mod upgrade;
pub mod upkeep;
