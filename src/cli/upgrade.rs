//! `upkeel upgrade`

use super::{
    Exit,
    args::{Common, Destination, Tuning, Window},
};
use crate::features::{trial::Trial, upgrade::Rehearsing};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    tuning: Tuning,
    #[command(flatten)]
    window: Window,
    /// Do not run the upgrade on a copy of the control plane first
    #[arg(long)]
    skip_rehearsal: bool,
    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,
}

pub async fn run(Args { common, destination, tuning, window, skip_rehearsal, yes }: Args) -> Exit {
    let mut options = common.options(tuning)?;
    options.until = window.until;
    let rehearsing = if skip_rehearsal { Rehearsing::Never } else { Rehearsing::IfNeeded };
    let upgrade = destination.upgrade(&mut options.inventory)?.rehearsing(rehearsing);
    if destination.trial {
        return common.run(options, Trial::of(upgrade)?, "trial", yes).await;
    }
    common.run(options, upgrade, "upgrade", yes).await
}
