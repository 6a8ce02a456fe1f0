//! Stages and hooks as they are written, and the checks on them.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    Hosts, Playbook, PlaybookStage, PlaybookStep, Purpose, Strategy,
    step::{self, Written},
};
use crate::{
    action::{Action, Completion},
    inventory::Selector,
    model::{
        InputError,
        source::Source,
        text,
        written::{Spanned, Texts},
    },
};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "upkeel playbook")]
pub struct File {
    /// The version of this file's format.
    #[schemars(example = 1)]
    format: Option<Spanned<u32>>,
    /// Adds to the built-in upgrade.
    #[schemars(example = &"upgrade")]
    extends: Option<Spanned<String>>,
    /// Each runs when the one before it has ended.
    stage: Vec<Spanned<WrittenStage>>,
    /// Steps that go before or after another.
    hook: Vec<Spanned<Written>>,
    /// Commands for each host on which a step has failed.
    on_failure: Vec<Spanned<Written>>,
    /// Commands that run however the run ends.
    on_end: Vec<Spanned<Written>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WrittenStage {
    /// Names the stage in messages and in the hosts' journals.
    #[schemars(example = &"reboot")]
    name: Spanned<String>,
    /// Groups, names, ranges and patterns, as for --limit.
    #[schemars(example = &"workers", example = ["w1", "w2"])]
    hosts: Spanned<Texts>,
    /// How many hosts go at once.
    #[schemars(example = &"serial", example = &"rolling", example = &"parallel")]
    #[serde(default)]
    strategy: Strategy,
    #[serde(default)]
    step: Vec<Spanned<Written>>,
}

pub fn parse(source: &Source, purpose: Purpose) -> Result<Playbook, InputError> {
    let file: File = source.toml("docs/playbooks.md")?;
    source.check_format(file.format.as_ref())?;
    let mut stages = match &file.extends {
        None => vec![],
        Some(base) if base.get_ref() != "upgrade" => {
            let message = "only the built-in upgrade can be extended";
            return Err(source.mistake(base.span(), message, "write extends = \"upgrade\""));
        }
        Some(base) if purpose == Purpose::Run => return Err(step::needs_target(source, base.span(), "this playbook")),
        Some(_) => Playbook::upgrade()?.stages,
    };
    // Stages added to the upgrade come before its clean-up.
    let last = stages.pop();
    for written in &file.stage {
        let stage = stage(source, written, purpose)?;
        if stages.iter().chain(&last).any(|other| other.name == stage.name) {
            return Err(source.mistake(written.span(), format!("two stages are named `{}`", stage.name), "rename one"));
        }
        stages.push(stage);
    }
    stages.extend(last);
    if stages.is_empty() {
        return Err(source.mistake(0..0, "there is no stage", "add a [[stage]], or extends = \"upgrade\""));
    }
    // Each hook lands right beside its step, so those that follow one go in last to first.
    let (before, after): (Vec<_>, Vec<_>) = file.hook.iter().partition(|hook| hook.get_ref().before.is_some());
    for written in before.into_iter().chain(after.into_iter().rev()) {
        hook(source, written, purpose, &mut stages)?;
    }
    let name = source.path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let on_failure = closing(source, "on-failure", &file.on_failure, purpose)?;
    let on_end = closing(source, "on-end", &file.on_end, purpose)?;
    let lacks_hosts =
        |(_, step): &(_, &PlaybookStep)| matches!(step.planned.action, Action::Run { .. }) && step.only.is_none();
    if let Some((written, _)) = file.on_end.iter().zip(&on_end).find(lacks_hosts) {
        let hint = "add hosts = \"...\", or run it on this machine with uses = \"local\"";
        return Err(source.mistake(written.span(), "this step does not say which hosts it runs on", hint));
    }
    Ok(Playbook { name, built_in: false, stages, on_failure, on_end })
}

/// The steps for a failure, or for the run's end.
fn closing(
    source: &Source,
    name: &str,
    steps: &[Spanned<Written>],
    purpose: Purpose,
) -> Result<Vec<PlaybookStep>, InputError> {
    let hosts = Hosts { selector: Selector::all(), place: None };
    let mut stage = PlaybookStage { name: name.into(), hosts, strategy: Strategy::Serial, steps: vec![] };
    for (index, written) in steps.iter().enumerate() {
        if let Some(key) = written.get_ref().before.as_ref().or(written.get_ref().after.as_ref()) {
            return Err(source.mistake(key.span(), "this step cannot have this key", "it belongs in a [[hook]]"));
        }
        insert(source, &mut stage, index, written, purpose)?;
        if !matches!(stage.steps[index].planned.action, Action::Run { .. } | Action::Local { .. }) {
            let hint = "use `run`, or uses = \"local\"";
            return Err(source.mistake(written.span(), "only a command can follow a failure or the run's end", hint));
        }
    }
    Ok(stage.steps)
}

fn hosts(source: &Source, written: &Spanned<Texts>) -> Result<Hosts, InputError> {
    let hint = "use all, master0, other-control-planes, control-planes, workers, or a host pattern";
    let selector =
        written.get_ref().all().join(",").parse().map_err(|why: String| source.mistake(written.span(), why, hint))?;
    Ok(Hosts { selector, place: source.error(written.span(), "").place })
}

fn stage(source: &Source, written: &Spanned<WrittenStage>, purpose: Purpose) -> Result<PlaybookStage, InputError> {
    let fields = written.get_ref();
    let name = step::name(source, &fields.name)?;
    let mut stage =
        PlaybookStage { hosts: hosts(source, &fields.hosts)?, strategy: fields.strategy, steps: vec![], name };
    for step in &fields.step {
        let Written { before, after, hosts, .. } = step.get_ref();
        let anchor = before.as_ref().or(after.as_ref()).map(Spanned::span);
        if let Some(span) = anchor.or(hosts.as_ref().map(Spanned::span)) {
            return Err(source.mistake(span, "a stage's step cannot have this key", "it belongs in a [[hook]]"));
        }
        let end = stage.steps.len();
        insert(source, &mut stage, end, step, purpose)?;
    }
    let position = |action: Action| stage.steps.iter().position(|step| step.planned.action == action);
    let error = |message: &str, hint: &str| {
        Err(source.mistake(written.span(), format!("stage `{}` {message}", stage.name), hint))
    };
    if stage.steps.is_empty() {
        return error("has no step", "add a [[stage.step]]");
    }
    if position(Action::Drain).is_some() && position(Action::Uncordon) < position(Action::Drain) {
        return error("drains hosts and never uncordons them", "add a step with uses = \"uncordon\" after the drain");
    }
    Ok(stage)
}

fn insert(
    source: &Source,
    stage: &mut PlaybookStage,
    at: usize,
    written: &Spanned<Written>,
    purpose: Purpose,
) -> Result<(), InputError> {
    let mut planned = step::parse(source, &stage.name, written, purpose)?;
    let taken = |name: &String| stage.steps.iter().any(|other| other.planned.name == *name);
    if taken(&planned.name)
        && planned.action.spec().completion == Completion::Journal
        && written.get_ref().name.is_none()
    {
        planned.name = (2..).map(|n| format!("{}-{n}", planned.name)).find(|name| !taken(name)).unwrap_or_default();
    }
    if taken(&planned.name) {
        let message = format!("stage `{}` has two steps named `{}`", stage.name, planned.name);
        return Err(source.mistake(written.span(), message, "give one a name of its own, or split the stage"));
    }
    let only = written.get_ref().hosts.as_ref().map(|written| hosts(source, written)).transpose()?;
    stage.steps.insert(at, PlaybookStep { planned, only });
    Ok(())
}

fn hook(
    source: &Source,
    written: &Spanned<Written>,
    purpose: Purpose,
    stages: &mut [PlaybookStage],
) -> Result<(), InputError> {
    let (anchor, offset) = match (&written.get_ref().before, &written.get_ref().after) {
        (Some(anchor), None) => (anchor, 0),
        (None, Some(anchor)) => (anchor, 1),
        _ => {
            let hint = "for example, before = \"drain\"";
            return Err(source.mistake(written.span(), "a hook needs either `before` or `after`", hint));
        }
    };
    let mut placed = false;
    for stage in stages.iter_mut() {
        if let Some(index) = stage.steps.iter().position(|step| step.planned.name == *anchor.get_ref()) {
            insert(source, stage, index + offset, written, purpose)?;
            placed = true;
        }
    }
    if placed {
        return Ok(());
    }
    let names: std::collections::BTreeSet<&str> =
        stages.iter().flat_map(|stage| &stage.steps).map(|step| step.planned.name.as_str()).collect();
    let message = format!("there is no step named `{}`", anchor.get_ref());
    Err(source.mistake(anchor.span(), message, text::suggest(anchor.get_ref(), names)))
}
