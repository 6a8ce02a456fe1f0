//! `upkeel logs`

use std::time::Duration;

use futures::{StreamExt, stream};
use serde_json::json;

use super::{Exit, args::Common};
use crate::{
    evidence,
    host::Remote,
    model::{Verdict, clock},
    report::{self, Format},
    run::Recording,
    steps::Laptop,
    survey,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    common: Common,
    /// How far back the journals go
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = clock::parse)]
    since: Duration,
}

pub async fn run(Args { common, since }: Args) -> Exit {
    let inventory = common.plain_inventory()?;
    let selected = common.select(&inventory)?;
    let connections = common.connect(&inventory, "logs", Recording::Folder)?;
    let is_asked = |remote: &&Remote| selected.contains(remote.name()) || remote.host().is_control_plane();
    let survey = survey::hosts(connections.fleet.values().filter(is_asked)).await;
    let (cluster, _) = survey::connect(&inventory.hosts, &connections.fleet, &survey, survey::Reach::Api).await;
    let collect = async |remote: &Remote| {
        let name = survey.host(remote.name()).and_then(|facts| facts.node_name.as_deref());
        let evidence = evidence::collect(remote, &cluster, name, since, "").await;
        let saved =
            connections.recorder.keep_evidence(remote.name(), &evidence.pieces).map_err(|error| error.to_string());
        (remote.name().to_owned(), evidence.host_gap.map_or(saved, Err))
    };
    let hosts = inventory.hosts.iter().filter(|host| selected.contains(&host.name));
    let remotes = hosts.filter_map(|host| connections.fleet.get(&host.name));
    let results: Vec<_> = stream::iter(remotes).map(&collect).buffered(16).collect().await;
    match common.output {
        Format::Json => {
            let hosts = results.iter().map(
                |(host, result)| json!({"host": host, "folder": result.as_ref().ok(), "error": result.as_ref().err()}),
            );
            connections.recorder.reporter.json(&json!({"hosts": hosts.collect::<Vec<_>>()}));
        }
        Format::Text => {
            let place = |result: &Result<std::path::PathBuf, String>| {
                result.as_ref().map_or_else(|why| format!("none: {why}"), |path| path.display().to_string())
            };
            connections.recorder.reporter.result(&report::table(
                ["HOST", "EVIDENCE"],
                results.iter().map(|(host, result)| [host.clone(), place(result)]),
            ));
        }
    }
    Ok(if results.iter().all(|(_, result)| result.is_ok()) { Verdict::Done } else { Verdict::Failed })
}
