//! `upkeel etcd`

use super::{
    Exit,
    args::{Change, Common, Tuning},
};
use crate::features::etcd::{Restore, Snapshot};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Back up every control plane now: a verified snapshot, the manifests and the PKI
    Snapshot {
        #[command(flatten)]
        common: Common,
        #[command(flatten)]
        tuning: Tuning,
    },
    /// Return every etcd member to a snapshot, or finish doing so
    Restore {
        #[command(flatten)]
        change: Change,
        /// One of the backups that `upkeel status` lists [default: the newest]
        #[arg(long, value_name = "NAME", value_parser = backup_name)]
        snapshot: Option<String>,
    },
}

fn backup_name(text: &str) -> Result<String, &'static str> {
    let plain = text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
    plain.then(|| text.to_owned()).ok_or("give a backup's name as `upkeel status` lists it, not a path")
}

pub async fn run(command: Command) -> Exit {
    match command {
        Command::Snapshot { common, tuning } => {
            common.run(common.options(tuning)?, Snapshot, "etcd-snapshot", true).await
        }
        Command::Restore { change, snapshot } => {
            change.run(change.options()?, Restore { snapshot }, "etcd-restore").await
        }
    }
}
