//! `upkeel spread`

use super::{Exit, args::Change};
use crate::features::spread::Spread;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    change: Change,
    /// Workloads, as NAMESPACE/NAME [default: all that are gathered]
    workload: Vec<String>,
}

pub async fn run(Args { change, workload }: Args) -> Exit {
    change.run(change.options()?, Spread { workloads: workload }, "spread").await
}
