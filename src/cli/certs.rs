//! `upkeel certs`

use super::{
    Exit,
    args::{Common, Tuning},
};
use crate::features::certs::RenewCertificates;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Renew them and restart the control planes, one at a time; it works when they have expired too
    Renew {
        #[command(flatten)]
        common: Common,
        #[command(flatten)]
        tuning: Tuning,
        /// Do not ask for confirmation
        #[arg(short, long)]
        yes: bool,
    },
}

pub async fn run(Command::Renew { common, tuning, yes }: Command) -> Exit {
    common.run(common.options(tuning)?, RenewCertificates::new()?, "certs-renew", yes).await
}
