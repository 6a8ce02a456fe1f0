//! `upkeel inventory`

use std::path::PathBuf;

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use super::{Exit, args::Common, discover};
use crate::{
    inventory::{self, Draft},
    model::{InputError, Verdict},
    report::{self, Format, Reporter},
    ssh,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the hosts in run order, as SSH would reach them; this connects to nothing
    Show(Common),
    /// Print an inventory of the cluster that a control plane belongs to
    Discover(discover::Args),
    /// Print an inventory made from Kubespray's INI or YAML, or from a sealos Clusterfile
    Import {
        /// The file, or the folder of a Kubespray inventory
        file: PathBuf,
    },
}

pub async fn run(command: Command) -> Exit {
    match command {
        Command::Show(common) => show(common).await,
        Command::Import { file } => print(&inventory::import(&file)?),
        Command::Discover(args) => match discover::draft(args).await? {
            Ok(draft) => print(&draft),
            Err(why) => {
                report::error(&why);
                Ok(Verdict::Failed)
            }
        },
    }
}

fn print(draft: &Draft) -> Exit {
    let reporter = Reporter::new(Format::Text, false);
    reporter.result(&draft.render()?);
    draft.notes.iter().for_each(|note| reporter.remark(&format!("note: {note}")));
    Ok(Verdict::Done)
}

async fn show(common: Common) -> Exit {
    let inventory = common.plain_inventory()?;
    let selected = common.select(&inventory)?;
    let hosts = || inventory.hosts.iter().filter(|host| selected.contains(&host.name));
    let resolver = ssh::Resolver::new(inventory.ssh.clone());
    let targets: Result<Vec<_>, _> =
        stream::iter(hosts()).map(|host| resolver.resolve(host)).buffered(16).try_collect().await;
    let rows = hosts().zip(targets.map_err(|error| InputError::file(&inventory.path, error))?);
    let reporter = Reporter::new(common.output, false);
    match common.output {
        Format::Json => {
            let rows = rows.map(|(host, to)| json!({"host": host.name, "role": host.role, "address": to.address, "port": to.port, "user": to.user}));
            reporter.json(&json!({"hosts": rows.collect::<Vec<_>>()}));
        }
        Format::Text => {
            let rows = rows.map(|(host, to)| {
                [host.name.clone(), host.role.name().into(), to.address, to.port.to_string(), to.user]
            });
            reporter.result(&report::table(["HOST", "ROLE", "ADDRESS", "PORT", "USER"], rows));
        }
    }
    Ok(Verdict::Done)
}
