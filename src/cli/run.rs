//! `upkeel run`

use std::path::PathBuf;

use super::{
    Exit,
    args::{Change, Window},
};
use crate::{
    features::run_playbook::RunPlaybook,
    plan::Options,
    playbook::{Playbook, Purpose},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    change: Change,
    /// The playbook file
    playbook: PathBuf,
    #[command(flatten)]
    window: Window,
    /// Start from the beginning, even if an earlier run of this playbook did part of it
    #[arg(long)]
    restart: bool,
}

pub async fn run(Args { change, playbook, window, restart }: Args) -> Exit {
    let playbook = Playbook::read(&playbook, Purpose::Run)?;
    let options = Options { until: window.until, ..change.options()? };
    change.run(options, RunPlaybook { playbook, restart }, "run").await
}
