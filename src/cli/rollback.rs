//! `upkeel rollback`

use super::{
    Exit,
    args::{Common, Tuning},
};
use crate::{features::rollback::Rollback, model::Version};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    tuning: Tuning,
    /// The version to go back to; needed if another upgrade has been tried since the one to undo
    #[arg(long, value_name = "VERSION")]
    to: Option<Version>,
    /// Return etcd to the snapshot from before the upgrade too, losing every change since
    #[arg(long)]
    restore_etcd: bool,
    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,
}

pub async fn run(Args { common, tuning, to, restore_etcd, yes }: Args) -> Exit {
    common.run(common.options(tuning)?, Rollback { restore_etcd, to }, "rollback", yes).await
}
