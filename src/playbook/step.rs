//! One step as it is written, and the checks on it.

use std::{ops::Range, os::unix::fs::MetadataExt};

use schemars::JsonSchema;
use serde::Deserialize;

use super::Purpose;
use crate::{
    action::{Action, Completion, PlannedStep, WaitFor, reserved_names},
    bundle,
    model::{
        InputError,
        source::Source,
        text,
        written::{Spanned, Text, Texts},
    },
};

/// The built-in steps that take settings, with their keys.
const WITH_KEYS: [(&str, &[&str]); 5] = [
    ("copy", &["from", "to", "mode"]),
    ("apply", &["path"]),
    ("wait", &["until", "rollout"]),
    ("local", &["command"]),
    ("confirm", &["message"]),
];

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Written {
    /// Names the step in messages and for --timeout.
    #[schemars(example = &"firmware")]
    pub name: Text,
    /// A built-in step.
    #[schemars(example = &"drain")]
    uses: Text,
    /// A shell command, run as root on the host.
    #[schemars(example = &"uname -r")]
    run: Text,
    /// A shell command that says whether the step is to run.
    #[schemars(example = &"test -e /run/reboot-required")]
    #[serde(rename = "if")]
    condition: Text,
    /// How long the step may take.
    #[schemars(example = &"15m")]
    timeout: Text,
    /// How long it has to end once it has been asked to.
    #[schemars(example = &"30s")]
    grace: Text,
    /// For `copy`: the file on this machine.
    #[schemars(example = &"files/motd")]
    from: Text,
    /// For `copy`: its path on the host.
    #[schemars(example = &"/etc/motd")]
    to: Text,
    /// For `copy`: its mode, in octal.
    #[schemars(example = &"0600")]
    mode: Text,
    /// For `apply`: a file or a folder of objects.
    #[schemars(example = &"manifests")]
    path: Text,
    /// For `wait`: a shell command that must succeed.
    #[schemars(example = &"test -e /run/ready")]
    until: Text,
    /// For `wait`: a workload that must have rolled out.
    #[schemars(example = &"shop/deployment/web")]
    rollout: Text,
    /// For `local`: a shell command, run on this machine.
    #[schemars(example = &"./silence-alerts")]
    command: Text,
    /// For `confirm`: the question.
    #[schemars(example = &"Is the rack powered?")]
    message: Text,
    /// For a hook: the step that it goes before.
    #[schemars(example = &"drain")]
    pub before: Text,
    /// For a hook: the step that it goes after.
    #[schemars(example = &"uncordon")]
    pub after: Text,
    /// For a hook or a closing step: only these hosts.
    #[schemars(example = &"workers", example = ["w1", "w2"])]
    pub hosts: Option<Spanned<Texts>>,
}

pub fn parse(
    source: &Source,
    stage: &str,
    written: &Spanned<Written>,
    purpose: Purpose,
) -> Result<PlannedStep, InputError> {
    let fields = written.get_ref();
    let action = action(source, written)?;
    if action.spec().needs_target() && purpose == Purpose::Run {
        return Err(needs_target(source, written.span(), &format!("the step `{}`", action.spec().name)));
    }
    let mut step = PlannedStep::new(stage, action);
    if let Some(given) = &fields.name {
        let given_name = name(source, given)?;
        let reserved = reserved_names().any(|name| name == given_name);
        if given_name != step.name && (reserved || step.action.spec().completion != Completion::Journal) {
            let hint = "a built-in step keeps its name, and no other step may take it";
            return Err(source.mistake(given.span(), format!("this step cannot be named `{given_name}`"), hint));
        }
        step.name = given_name;
    }
    if let Some(condition) = &fields.condition {
        if step.action.spec().completion != Completion::Journal {
            let message = format!("the step `{}` cannot have an `if`", step.name);
            return Err(source.mistake(condition.span(), message, "upkeel itself judges whether that step is needed"));
        }
        let hint = "write a shell command, like \"test -e /run/reboot-required\"";
        step.condition = Some(source.command(condition, hint)?);
    }
    if let Some(timeout) = &fields.timeout {
        step.timeout = source.duration(timeout)?;
    }
    if let Some(grace) = &fields.grace {
        step.grace = source.duration(grace)?;
    }
    Ok(step)
}

pub fn needs_target(source: &Source, span: Range<usize>, what: &str) -> InputError {
    let message = format!("{what} needs a version to upgrade to");
    let hint = "run it with `upkeel upgrade --to VERSION --playbook FILE`";
    source.mistake(span, message, hint)
}

pub fn name(source: &Source, written: &Spanned<String>) -> Result<String, InputError> {
    let name = written.get_ref().trim();
    if name.is_empty() || name.len() > 64 || name.contains(|c: char| c.is_control() || c == '/' || c == '=') {
        let hint = "use 1 to 64 bytes on one line, without `/` or `=`";
        return Err(source.mistake(written.span(), format!("{name:?} cannot be a name"), hint));
    }
    Ok(name.to_owned())
}

fn action(source: &Source, written: &Spanned<Written>) -> Result<Action, InputError> {
    let step = written.get_ref();
    let uses = match (&step.uses, &step.run) {
        (Some(uses), None) => uses.get_ref().as_str(),
        (None, Some(_)) => "run",
        _ => {
            let hint = "`uses` names a built-in step; `run` is a shell command";
            return Err(source.mistake(written.span(), "a step needs either `uses` or `run`", hint));
        }
    };
    let need = |key: &str, value: &Text| match value {
        Some(value) if !value.get_ref().trim().is_empty() && !value.get_ref().contains('\0') => Ok(value.clone()),
        _ => Err(source.mistake(written.span(), format!("this step needs text in `{key}`"), "see docs/playbooks.md")),
    };
    let at = |value: &Spanned<String>, error: InputError| {
        let hint = error.hint.clone().unwrap_or_else(|| "paths are relative to the playbook's folder".into());
        source.mistake(value.span(), InputError { hint: None, ..error }, hint)
    };
    let action = match uses {
        "run" => Action::Run { command: need("run", &step.run)?.into_inner() },
        "local" => Action::Local { command: need("command", &step.command)?.into_inner(), folder: source.folder() },
        "confirm" => Action::Confirm { message: need("message", &step.message)?.into_inner() },
        "copy" => {
            let from = need("from", &step.from)?;
            let to = need("to", &step.to)?;
            if !to.get_ref().starts_with('/') || to.get_ref().ends_with('/') {
                let message = "`to` is not the full path of a file";
                return Err(source.mistake(to.span(), message, "write it like /etc/motd"));
            }
            let file = bundle::artifact(&source.resolve(from.get_ref())).map_err(|error| at(&from, error))?;
            let mode = match &step.mode {
                Some(written) => mode(source, written)?,
                None => {
                    file.path.metadata().map_err(|why| at(&from, InputError::file(&file.path, why)))?.mode() & 0o777
                }
            };
            Action::Copy { from: file, to: to.into_inner(), mode, keeps_mode: step.mode.is_none() }
        }
        "apply" => {
            let given = need("path", &step.path)?;
            let path = source.resolve(given.get_ref());
            Action::Apply { objects: bundle::manifests::read(&path).map_err(|error| at(&given, error))?, path }
        }
        "wait" => match (&step.until, &step.rollout) {
            (Some(_), None) => Action::Wait { until: WaitFor::Command(need("until", &step.until)?.into_inner()) },
            (None, Some(value)) => Action::Wait { until: rollout(source, value)? },
            _ => {
                let message = "a wait needs either `until` or `rollout`";
                return Err(source.mistake(written.span(), message, "see docs/playbooks.md"));
            }
        },
        _ => Action::PLAIN.into_iter().find(|action| action.spec().name == uses).ok_or_else(|| {
            let known =
                Action::PLAIN.map(|action| action.spec().name).into_iter().chain(WITH_KEYS.map(|(name, _)| name));
            let span = step.uses.as_ref().map_or(written.span(), Spanned::span);
            source.mistake(span, format!("there is no built-in step `{uses}`"), text::suggest(uses, known))
        })?,
    };
    stray_key(source, step, uses).map_or(Ok(action), Err)
}

fn stray_key(source: &Source, step: &Written, uses: &str) -> Option<InputError> {
    let values =
        [&step.from, &step.to, &step.mode, &step.path, &step.until, &step.rollout, &step.command, &step.message];
    let keys = WITH_KEYS.iter().flat_map(|(owner, keys)| keys.iter().map(move |key| (*owner, key)));
    keys.zip(values).find_map(|((owner, key), value)| {
        let span = value.as_ref().filter(|_| owner != uses)?.span();
        Some(source.mistake(
            span,
            format!("`{key}` means nothing to `{uses}`"),
            format!("it belongs to uses = \"{owner}\""),
        ))
    })
}

fn mode(source: &Source, written: &Spanned<String>) -> Result<u32, InputError> {
    let error = || source.mistake(written.span(), "this is not a file mode", "write it in octal, like \"0600\"");
    u32::from_str_radix(written.get_ref(), 8).ok().filter(|&mode| mode <= 0o7777).ok_or_else(error)
}

fn rollout(source: &Source, written: &Spanned<String>) -> Result<WaitFor, InputError> {
    let plain =
        |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '.');
    if let [namespace, kind, name] = written.get_ref().split('/').collect::<Vec<_>>()[..]
        && let Some(kind) =
            ["Deployment", "DaemonSet", "StatefulSet"].into_iter().find(|k| k.eq_ignore_ascii_case(kind))
        && plain(namespace)
        && plain(name)
    {
        return Ok(WaitFor::Rollout { kind: kind.into(), namespace: namespace.into(), name: name.into() });
    }
    let hint = "write NAMESPACE/KIND/NAME, where KIND is deployment, daemonset or statefulset";
    Err(source.mistake(written.span(), "this does not name a workload", hint))
}
