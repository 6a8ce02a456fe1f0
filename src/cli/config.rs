//! `upkeel config`

use std::{collections::BTreeSet, path::PathBuf};

use serde_json::json;

use super::{
    Exit,
    args::{Change, Common, Window},
};
use crate::{
    bundle::Bundle,
    features::{
        config::{
            Apply,
            documents::{self, Documents},
        },
        upgrade,
    },
    model::{Answer, Verdict},
    plan::Options,
    report::{self, Format},
    run::{API_PATIENCE, Recording},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the cluster's ClusterConfiguration, KubeletConfiguration and KubeProxyConfiguration
    Show {
        /// The inventory file
        #[arg(short, long, value_name = "FILE")]
        inventory: PathBuf,
        /// The form of the results on standard output
        #[arg(long, value_enum, default_value_t)]
        output: Format,
    },
    /// Rehearse and roll out a change to any of them, or finish one that was interrupted
    Apply {
        #[command(flatten)]
        change: Box<Change>,
        /// Any of the three documents, each of them whole, in kubeadm's own YAML
        file: PathBuf,
        #[command(flatten)]
        window: Window,
        /// Do not try the change on a copy of the control plane and on sealed kubelets first
        #[arg(long)]
        skip_rehearsal: bool,
    },
}

pub async fn run(command: Command) -> Exit {
    match command {
        Command::Show { inventory, output } => show(Common::whole(inventory, output)).await,
        Command::Apply { change, file, window, skip_rehearsal } => {
            let options = Options { until: window.until, ..change.options()? };
            let patches = upgrade::with_patches(Bundle::default(), &options.inventory)?.patches;
            let apply = Apply { documents: Documents::read(&file)?, patches, rehearses: !skip_rehearsal };
            change.run(options, apply, "config-apply").await
        }
    }
}

async fn show(common: Common) -> Exit {
    let inventory = common.plain_inventory()?;
    let connections = common.connect(&inventory, "config-show", Recording::Nothing)?;
    let (survey, cluster) = connections.survey_selected(&inventory, &BTreeSet::new(), API_PATIENCE).await;
    let reporter = &connections.recorder.reporter;
    let shown: Answer<()> = async {
        survey.cluster.as_ref()?;
        let documents = Documents::among(documents::maps(&cluster).await?.values())?;
        match common.output {
            Format::Json => reporter.json(&json!({"format": 1, "documents": Vec::from_iter(documents.0.values())})),
            Format::Text => reporter.result(&documents.text()?),
        }
        Ok(())
    }
    .await;
    let Err(why) = shown else { return Ok(Verdict::Done) };
    report::error(&format!("the cluster's settings could not be read: {why}"));
    Ok(Verdict::Failed)
}
