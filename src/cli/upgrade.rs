//! `upkeel upgrade`

use super::{
    Exit,
    args::{Change, Destination, Window},
};
use crate::{
    features::{trial::Trial, upgrade::Rehearsing},
    plan::Options,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    change: Change,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    window: Window,
    /// Do not run the upgrade on a copy of the control plane first
    #[arg(long)]
    skip_rehearsal: bool,
}

pub async fn run(Args { change, destination, window, skip_rehearsal }: Args) -> Exit {
    let mut options = Options { until: window.until, ..change.options()? };
    let rehearsing = if skip_rehearsal { Rehearsing::Never } else { Rehearsing::IfNeeded };
    let upgrade = destination.upgrade(&mut options).await?.rehearsing(rehearsing);
    if destination.trial {
        return change.run(options, Trial::of(upgrade)?, "trial").await;
    }
    change.run(options, upgrade, "upgrade").await
}
