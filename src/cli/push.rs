//! `upkeel push`

use std::path::PathBuf;

use super::{
    Exit,
    args::{Common, Tuning, read_bundles},
};
use crate::features::upgrade::push::StageBundles;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    common: Common,
    /// A folder with one version's binaries and images; it may be given once for each version
    #[arg(long, value_name = "DIR", required = true)]
    bundle: Vec<PathBuf>,
    #[command(flatten)]
    tuning: Tuning,
}

pub async fn run(Args { common, bundle, tuning }: Args) -> Exit {
    let options = common.options(tuning)?;
    let push = StageBundles::new(read_bundles(&bundle, &options.inventory)?)?;
    common.run(options, push, "push", true).await
}
