//! Turns evidence into a cause. There is no I/O here.
//!
//! A log is parsed before anything is matched: `framing`, then `speakers`, then `message`, then `complaints`. This file chooses
//! among the complaints and the `facts`, and `wording` adds a rule's fix.

mod complaints;
mod facts;
mod framing;
mod knowledge;
mod message;
mod pattern;
mod speakers;
#[cfg(test)]
mod tests;
mod wording;
mod wrappers;

use std::collections::{BTreeMap, BTreeSet};

use complaints::Complaint;
use jiff::Timestamp;
use knowledge::{KNOWN, Worth};
use message::Level;

use crate::{model::Diagnosis, store::CUT_LOG};

/// The logs of an evidence folder, from the closest to the step.
const LOGS: &[&str] = &["step.log", "jobs/", "kept-pods/", "pods/", "kubelet.log", "containerd.log"];

const PERSISTENT: usize = 5;

type Pieces = [(String, String)];

/// `pieces` are named as an evidence folder names them. If none is, each is taken for a log.
pub fn diagnose(pieces: &Pieces) -> Diagnosis {
    let step_log = piece(pieces, "step.log").unwrap_or_default();
    let complaints = gather(pieces, step_log.lines().next_back().unwrap_or_default());
    let is_upkeels = |complaint: &&Complaint| KNOWN.rule(&complaint.error).is_some_and(|rule| rule.own);
    let found_by_the_step = complaints.iter().rfind(is_upkeels).map(wording::explain);
    let found = found_by_the_step.or_else(|| facts::stuck_pod(pieces)).or_else(|| from_logs(&complaints));
    match (facts::full_disk(pieces), found) {
        (Some(disk), Some(found)) => joined(disk, &found),
        (Some(only), None) | (None, Some(only)) => only,
        (None, None) => unread(pieces).unwrap_or_else(|| Diagnosis {
            cause: "no known cause fits".into(),
            evidence: String::new(),
            fix: "read the evidence".into(),
        }),
    }
}

/// Says so if the logs were not all read, since the cause may then be in what was not.
fn unread(pieces: &Pieces) -> Option<Diagnosis> {
    let said = |cause: String, fix: &str| Some(Diagnosis { cause, evidence: String::new(), fix: fix.into() });
    if pieces.iter().all(|(_, text)| text.trim().is_empty()) {
        return said(
            "the log is empty".into(),
            "save it again with its standard error too, as with 2>&1, or run `upkeel logs`",
        );
    }
    if let Some((name, _)) = pieces.iter().find(|(_, text)| text.starts_with(CUT_LOG)) {
        return said(
            format!("only a part of {name} was read, and that has no error"),
            "cut out the time of the failure, and diagnose that",
        );
    }
    let (name, _) = pieces.iter().find(|(_, text)| text.contains('\0'))?;
    said(
        format!("{name} is not text, so it was not read"),
        "unpack it first; for a journal's file, use `journalctl --file`",
    )
}

fn piece<'a>(pieces: &'a Pieces, name: &str) -> Option<&'a str> {
    pieces.iter().find(|(found, _)| found == name).map(|(_, text)| text.as_str())
}

/// Every complaint that may bear on the failure. `ending` is upkeel's own account of how the step ended, if there was one.
fn gather(pieces: &Pieces, ending: &str) -> Vec<Complaint> {
    let rank = |name: &str| LOGS.iter().position(|start| name.starts_with(start));
    let is_evidence = pieces.iter().any(|(name, _)| rank(name).is_some());
    let mut logs: Vec<_> = pieces.iter().filter(|(name, _)| !is_evidence || rank(name).is_some()).collect();
    // A step's own evidence is not mixed with that of the jobs before it.
    logs.retain(|(name, _)| ending.is_empty() || !name.starts_with("jobs/"));
    logs.sort_by_key(|(name, _)| rank(name));
    let mut complaints: Vec<Complaint> = logs.iter().flat_map(|(name, text)| complaints::find(name, text)).collect();
    complaints.retain(|complaint| complaint.worth != Worth::Routine);
    // kubeadm has gone on in spite of these.
    if complaints.iter().any(|complaint| complaint.level <= Level::Error) {
        complaints.retain(|complaint| !complaint.line.starts_with("[WARNING "));
    }
    if let Some(began) = piece(pieces, "step-began.txt").and_then(|text| text.trim().parse().ok()) {
        drop_noise(&mut complaints, began, ending);
    }
    name_from_copies(&mut complaints);
    // upkeel's account says that the step failed. A program's own error is a better word on why.
    if let Some(account) = complaints.iter_mut().rfind(|complaint| complaint.quote.starts_with("step.log: "))
        && ending.ends_with(&account.error)
    {
        account.level = Level::Fatal;
        account.worth = account.worth.max(Worth::Symptom);
        account.program = None;
    }
    complaints
}

/// A step's log may repeat a line of another log, and only that one says who printed it.
fn name_from_copies(complaints: &mut [Complaint]) {
    let mut speakers = BTreeMap::<String, BTreeSet<String>>::new();
    for complaint in complaints.iter() {
        if let Some(program) = &complaint.program {
            speakers.entry(complaint.line.clone()).or_default().insert(program.clone());
        }
    }
    for complaint in complaints.iter_mut().filter(|complaint| complaint.program.is_none()) {
        let only = speakers.get(&complaint.line).filter(|programs| programs.len() == 1);
        complaint.program = only.and_then(BTreeSet::first).cloned();
    }
}

/// What a program was already saying before the step is not why the step failed, unless the step waited for that program.
fn drop_noise(complaints: &mut Vec<Complaint>, began: Timestamp, ending: &str) {
    let is_early = |complaint: &Complaint| complaint.time.is_some_and(|time| time < began);
    let usual: BTreeSet<_> = complaints.iter().filter(|complaint| is_early(complaint)).map(shape).collect();
    complaints.retain(|complaint| {
        let is_awaited = complaint.program.as_ref().is_some_and(|program| ending.contains(program));
        match complaint.level {
            Level::Fatal => is_awaited || !is_early(complaint),
            _ => !usual.contains(&shape(complaint)),
        }
    });
}

/// What stays the same when a program repeats a complaint.
fn shape(complaint: &Complaint) -> (Option<String>, String) {
    let words = complaint.error.split(|letter: char| !letter.is_alphanumeric());
    (complaint.program.clone(), words.filter(|word| word.chars().all(char::is_alphabetic)).collect())
}

/// The first of the gravest and most telling complaints.
fn worst(complaints: &[Complaint]) -> Option<&Complaint> {
    let telling = complaints.iter().filter(|complaint| complaint.worth != Worth::Routine);
    telling.min_by_key(|complaint| (complaint.level != Level::Fatal, complaint.worth, complaint.level))
}

/// A fatal error that says little, such as a timeout, is told after the error that led to it.
fn from_logs(complaints: &[Complaint]) -> Option<Diagnosis> {
    let mut times = BTreeMap::<_, usize>::new();
    complaints.iter().for_each(|complaint| *times.entry(shape(complaint)).or_default() += 1);
    // What is retried in vain is said again and again.
    let has_passed = |other: &Complaint| times.get(&shape(other)).is_none_or(|times| *times < PERSISTENT);
    let is_known_and_persists = |other: &Complaint| !has_passed(other) && is_known(other);
    let mut main = worst(complaints)?;
    // A program has got over such an error, so a known fault that persists is the likelier cause, even as a warning.
    if main.level != Level::Fatal && has_passed(main) {
        main =
            complaints.iter().find(|other| other.worth <= main.worth && is_known_and_persists(other)).unwrap_or(main);
    }
    let mut found = wording::explain(main);
    if message::is_a_warning(&main.line) && complaints.iter().all(|other| other.level > Level::Error) {
        found.cause = format!("there is no error, only a warning: {}", found.cause);
    }
    if let Some(reason) = known_reason(complaints, main) {
        return Some(joined(wording::explain(reason), &found));
    }
    let is_news = |other: &Complaint| !main.error.contains(other.error.trim_start_matches("upkeel: "));
    let better = complaints.iter().filter(|other| other.worth < main.worth && is_news(other));
    Some(
        match better.min_by_key(|other| (other.worth, !is_known_and_persists(other), has_passed(other), other.level)) {
            // A mere warning is no more than a lead.
            Some(lead) if lead.level == Level::Doubt && has_passed(lead) => joined(found, &wording::explain(lead)),
            Some(reason) => joined(wording::explain(reason), &found),
            None => found,
        },
    )
}

/// A program that gives up over a fallback has often just named the real fault, which a rule then knows.
fn known_reason<'a>(complaints: &'a [Complaint], fatal: &Complaint) -> Option<&'a Complaint> {
    let before = complaints.iter().take_while(|other| !std::ptr::eq(*other, fatal)).last()?;
    let fits = before.program == fatal.program && before.level == Level::Error && before.worth == Worth::Specific;
    let rule = KNOWN.rule(&before.error)?;
    let has_no_other_cause = KNOWN.rule(&fatal.error).is_none_or(|its_own| std::ptr::eq(its_own, rule));
    (fatal.level == Level::Fatal && fits && has_no_other_cause).then_some(before)
}

fn is_known(complaint: &Complaint) -> bool {
    KNOWN.rule(&complaint.error).is_some()
}

fn joined(first: Diagnosis, second: &Diagnosis) -> Diagnosis {
    Diagnosis {
        cause: format!("{}; and {}", first.cause, second.cause),
        evidence: format!("{}\n{}", first.evidence, second.evidence),
        fix: first.fix,
    }
}
