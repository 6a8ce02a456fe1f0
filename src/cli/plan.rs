//! `upkeel plan` and `upkeel rehearse`

use super::{
    Exit,
    args::{Common, Destination, Tuning, Window},
};
use crate::{
    evidence::redact,
    features::{rehearsal, run_playbook::RunPlaybook, trial::Trial, upgrade::Rehearsing},
    model::{Finding, InputError, REHEARSAL, Verdict, text},
    plan::{Options, Plan},
    playbook::{Playbook, Purpose},
    report::{self, Format},
    run::{Live, Operation, Recording, redacted},
};

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
enum Form {
    #[default]
    Text,
    Json,
    Markdown,
}

/// What a plan is of.
#[derive(Clone, Copy)]
enum Subject<'a> {
    Upgrade,
    Trial,
    Playbook(&'a str),
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    common: Common<Form>,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    tuning: Tuning,
    #[command(flatten)]
    window: Window,
}

impl Args {
    fn read(self) -> Result<(Common, Options, Destination, Form), InputError> {
        let form = self.common.output;
        let common = self.common.with_output(if form == Form::Json { Format::Json } else { Format::Text });
        let options = Options { until: self.window.until, ..common.options(self.tuning)? };
        Ok((common, options, self.destination, form))
    }
}

pub async fn run(args: Args) -> Exit {
    let (common, mut options, destination, form) = args.read()?;
    if let Some(path) = destination.playbook.as_ref().filter(|_| destination.to.is_none()) {
        let operation = RunPlaybook { playbook: Playbook::read(path, Purpose::Run)?, restart: false };
        return preview(&common, options, &operation, Subject::Playbook(&operation.playbook.name), form).await;
    }
    let upgrade = destination.upgrade(&mut options).await?;
    if destination.trial {
        return preview(&common, options, &Trial::of(upgrade)?, Subject::Trial, form).await;
    }
    preview(&common, options, &upgrade, Subject::Upgrade, form).await
}

async fn preview(
    common: &Common,
    options: Options,
    operation: &impl Operation,
    subject: Subject<'_>,
    form: Form,
) -> Exit {
    let live = common.open(options, operation, "plan", Recording::Nothing)?;
    let (plan, _) = live.preview(operation).await?;
    Ok(show(&live, &plan, subject, form))
}

pub async fn rehearse(args: Args) -> Exit {
    let (common, mut options, destination, form) = args.read()?;
    let upgrade = destination.upgrade(&mut options).await?.rehearsing(Rehearsing::Always);
    if destination.trial {
        return in_a_copy(&common, options, &Trial::of(upgrade)?, Subject::Trial, form).await;
    }
    in_a_copy(&common, options, &upgrade, Subject::Upgrade, form).await
}

async fn in_a_copy(
    common: &Common,
    options: Options,
    operation: &impl Operation,
    subject: Subject<'_>,
    form: Form,
) -> Exit {
    let live = common.open(options, operation, "rehearse", Recording::Progress)?;
    let reporter = &live.connections.recorder.reporter;
    match live.preview_with(operation, rehearsal::SPEC.name).await {
        Ok(mut plan) => {
            if plan.is_blocked() && !plan.findings.iter().any(|finding| finding.check == REHEARSAL) {
                reporter.remark("Nothing was rehearsed: that needs a plan with no blocker.");
            } else if !plan.stages.is_empty() && plan.steps().all(|(_, step)| !step.action.is(&rehearsal::SPEC)) {
                plan.add_findings(&[nothing_to_rehearse()]);
            }
            Ok(show(&live, &plan, subject, form))
        }
        Err(ending) => {
            reporter.remark(&redact(&ending.message));
            Ok(ending.verdict)
        }
    }
}

fn nothing_to_rehearse() -> Finding {
    let message = "no control plane and no drain was rehearsed: a copy is made only before the first control plane has moved to the target";
    let fix = "`upkeel plan` runs the other checks, and `upkeel upgrade` goes on without a rehearsal";
    Finding::blocker(REHEARSAL, None, message.into(), fix.into())
}

fn show(live: &Live, plan: &Plan, subject: Subject, form: Form) -> Verdict {
    let plan = redacted(plan);
    let cluster = &live.options().inventory.name;
    let last = plan.last_hop();
    let target = last.target.map_or("its present version".into(), String::from);
    let (noun, title, reached) = match subject {
        Subject::Upgrade => {
            ("upgrade", format!("Upgrade of {cluster} to {target}"), format!(": {cluster} is at {target}"))
        }
        Subject::Trial => {
            ("trial", format!("Trial of {target} on {cluster}"), format!(": {cluster} is trying {target}"))
        }
        Subject::Playbook(name) => ("run", format!("{name} on {cluster}"), String::new()),
    };
    let closing = if plan.is_blocked() {
        format!("The {noun} is blocked.")
    } else if !last.unfinished.is_empty() {
        format!("Unfinished afterwards: {}", text::list(&last.unfinished, 20))
    } else if last.stages.is_empty() {
        format!("There is nothing to do{reached}.")
    } else {
        String::new()
    };
    let reporter = &live.connections.recorder.reporter;
    match form {
        Form::Json => reporter.json(&plan),
        Form::Text => reporter.result([report::plan::render(&plan), closing].join("\n").trim_start()),
        Form::Markdown => {
            let verdict = if closing.is_empty() { "No check blocks it.".into() } else { closing };
            let time = jiff::Timestamp::now().strftime("%F %R UTC");
            let about = format!(
                "Planned by {} at {time}, with upkeel {}. {verdict}",
                live.options().admin,
                env!("CARGO_PKG_VERSION")
            );
            reporter.result(&report::markdown::render(&title, &about, &plan));
        }
    }
    if plan.is_blocked() { Verdict::Blocked } else { Verdict::Done }
}
