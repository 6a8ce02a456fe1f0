//! `upkeel spread`

use super::{
    Exit,
    args::{Common, Tuning},
};
use crate::features::spread::Spread;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    common: Common,
    /// Workloads, as NAMESPACE/NAME [default: all that are gathered]
    workload: Vec<String>,
    #[command(flatten)]
    tuning: Tuning,
    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,
}

pub async fn run(Args { common, workload, tuning, yes }: Args) -> Exit {
    common.run(common.options(tuning)?, Spread { workloads: workload }, "spread", yes).await
}
