//! `upkeel certs`

use super::{Exit, args::Change};
use crate::features::certs::RenewCertificates;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Renew them and restart the control planes, one at a time; it works when they have expired too
    Renew {
        #[command(flatten)]
        change: Change,
    },
}

pub async fn run(Command::Renew { change }: Command) -> Exit {
    change.run(change.options()?, RenewCertificates::new()?, "certs-renew").await
}
