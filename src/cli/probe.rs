//! `upkeel probe`

use std::time::Duration;

use serde_json::json;

use super::{Exit, args::Common};
use crate::{
    evidence::redact,
    features::probe::{self, Reading},
    model::{InputError, Verdict},
    report::{self, Format},
    run::{API_PATIENCE, Recording},
};

const PATIENCE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    common: Common,
}

pub async fn run(Args { common }: Args) -> Exit {
    let inventory = common.plain_inventory()?;
    let selected = common.select(&inventory)?;
    let connections = common.connect(&inventory, "probe", Recording::Nothing)?;
    let (survey, cluster) = connections.survey_selected(&inventory, &selected, API_PATIENCE).await;
    let stop = connections.interruption().map_err(InputError::new)?;
    let reporter = &connections.recorder.reporter;
    let probed = probe::once(&cluster, &connections.fleet, &survey, &selected, PATIENCE, &stop).await;
    if let Err(why) = probed.tidied {
        reporter.remark(&why);
    }
    let Some(mut readings) = probed.readings else { return Ok(Verdict::Cancelled) };
    for reading in &mut readings {
        reading.detail = redact(&reading.detail);
    }
    match common.output {
        Format::Json => reporter.json(&json!({"probes": readings})),
        Format::Text => reporter.result(&report::table(["PROBE", "HOST", "RESULT"], readings.iter().map(row))),
    }
    Ok(if readings.iter().all(|reading| reading.ok) { Verdict::Done } else { Verdict::Failed })
}

fn row(reading: &Reading) -> [String; 3] {
    let result = if reading.ok { "ok".into() } else { format!("FAILED: {}", reading.detail) };
    [reading.probe.clone(), reading.host.clone().unwrap_or("-".into()), result]
}
