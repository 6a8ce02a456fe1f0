//! `upkeel run`

use std::path::PathBuf;

use super::{
    Exit,
    args::{Common, Tuning, Window},
};
use crate::{
    features::run_playbook::RunPlaybook,
    playbook::{Playbook, Purpose},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    common: Common,
    /// The playbook file
    playbook: PathBuf,
    #[command(flatten)]
    tuning: Tuning,
    #[command(flatten)]
    window: Window,
    /// Start from the beginning, even if an earlier run of this playbook did part of it
    #[arg(long)]
    restart: bool,
    /// Do not ask for confirmation, here or in `confirm` steps
    #[arg(short, long)]
    yes: bool,
}

pub async fn run(Args { common, playbook, tuning, window, restart, yes }: Args) -> Exit {
    let playbook = Playbook::read(&playbook, Purpose::Run)?;
    let mut options = common.options(tuning)?;
    options.until = window.until;
    common.run(options, RunPlaybook { playbook, restart }, "run", yes).await
}
