//! upkeel upgrades bare-metal kubeadm clusters from a laptop, over SSH.
//!
//! The command line is the interface; `docs/architecture.md` maps the modules.

mod action;
mod bundle;
mod cli;
mod cluster;
mod engine;
mod evidence;
mod facts;
#[cfg(test)]
mod fake;
mod features;
mod fetch;
mod history;
mod host;
mod inventory;
mod model;
mod plan;
mod playbook;
mod report;
mod run;
#[cfg(test)]
mod simulation;
mod ssh;
mod steps;
mod store;
mod survey;

pub use cli::main;
