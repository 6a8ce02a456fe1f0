//! `upkeel status`

use std::time::Duration;

use super::{
    Exit,
    args::Common,
    desk::Record,
    session::{Session, plain_inventory},
};
use crate::{
    model::Verdict,
    report::{Format, status::Status},
    survey,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    common: Common,
}

pub async fn run(Args { common }: Args) -> Exit {
    let inventory = plain_inventory(&common)?;
    let selected = common.select(&inventory)?;
    let session = Session::open(&common, &inventory, "status", Record::Nothing)?;
    let asked =
        session.fleet.values().filter(|node| selected.contains(node.name()) || node.link.host().is_control_plane());
    let mut survey = survey::hosts(asked).await;
    session.survey_cluster(&inventory, &mut survey, survey::Reach::Api, Duration::ZERO).await;
    let hosts: Vec<_> = inventory.hosts.iter().filter(|host| selected.contains(&host.name)).collect();
    let status = Status::new(&hosts, &survey);
    match common.output {
        Format::Json => session.desk.reporter.json(&status),
        Format::Text => session.desk.reporter.result(&status.render()),
    }
    Ok(if status.is_complete(&survey) { Verdict::Done } else { Verdict::Failed })
}
