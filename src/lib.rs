//! upkeel upgrades bare-metal kubeadm clusters from a laptop, over SSH.
//!
//! The command line is the interface; `docs/architecture.md` maps the modules.

mod bundle;
mod cli;
mod cluster;
mod engine;
mod evidence;
mod fetch;
mod inventory;
mod model;
mod node;
mod plan;
mod playbook;
mod report;
#[cfg(test)]
mod simulation;
mod ssh;
mod steps;
mod store;
mod survey;

pub use cli::main;
