//! `upkeel rollback`

use super::{Exit, args::Change};
use crate::{features::rollback::Rollback, model::Wanted};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    change: Change,
    /// The version to go back to; needed if another upgrade has been tried since the one to undo
    #[arg(long, value_name = "VERSION")]
    to: Option<Wanted>,
    /// Return etcd to the snapshot from before the upgrade too, losing every change since
    #[arg(long)]
    restore_etcd: bool,
}

pub async fn run(Args { change, to, restore_etcd }: Args) -> Exit {
    change.run(change.options()?, Rollback { restore_etcd, to }, "rollback").await
}
