//! `upkeel check`

use std::path::PathBuf;

use super::{
    Exit,
    args::{Common, Tuning},
};
use crate::{
    features::checkup::{self, Checkup},
    model::{Allowance, Verdict},
    report::{self, Format, Reporter},
    run::Recording,
};

#[derive(clap::Args)]
pub struct Args {
    /// An inventory file, once for each cluster
    #[arg(short, long, value_name = "FILE", required = true, num_args = 1..)]
    inventory: Vec<PathBuf>,
    /// Do not count one finding, or a whole check, as a blocker
    #[arg(long, value_name = "CHECK[=WHAT]", value_delimiter = ',')]
    allow: Vec<Allowance>,
    /// The form of the results on standard output
    #[arg(long, value_enum, default_value_t)]
    output: Format,
    /// Where runs and backups are kept [default: $XDG_STATE_HOME/upkeel]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// Has no effect, since nothing is asked
    #[arg(short, long, hide = true)]
    yes: bool,
}

pub async fn run(args: Args) -> Exit {
    let mut clusters = Vec::new();
    for path in args.inventory {
        let mut common = Common::whole(path, args.output);
        common.state_dir.clone_from(&args.state_dir);
        let options = common.options(Tuning { allow: args.allow.clone(), ..Tuning::default() })?;
        clusters.push(common.open(options, &Checkup, "check", Recording::Nothing)?);
    }
    let today = jiff::ZonedDateTime::now().date();
    let mut all = Vec::new();
    for live in clusters {
        let (plan, survey) = live.preview(&Checkup).await?;
        all.push(checkup::standing(live.options(), &plan, &survey, today).await);
    }
    let reporter = Reporter::new(args.output, false);
    match args.output {
        Format::Json => reporter.json(&all),
        Format::Text => reporter.result(report::standing::render(&all, today).trim_end()),
    }
    Ok(if all.iter().any(|one| one.blockers() > 0) { Verdict::Blocked } else { Verdict::Done })
}
