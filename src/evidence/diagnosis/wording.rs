//! Puts a complaint into words, with a fix if a rule has one.

use super::{
    complaints::Complaint,
    knowledge::KNOWN,
    message::Level,
    pattern::{Pattern, pattern},
};
use crate::model::Diagnosis;

/// A longer chain of errors loses its outer links.
const SHORT_ENOUGH: usize = 300;
const LONGEST: usize = 600;

static RPC_WRAPPING: Pattern = pattern!(r"rpc error: code = \w+ desc = ");
/// A quoted name, a path, a flag, an address or an identifier.
static NAMES_SOMETHING: Pattern = pattern!(r#"["'/_\d]|--\w|\w\.\w|[a-z][A-Z]"#);

pub fn explain(complaint: &Complaint) -> Diagnosis {
    let who = match complaint.program.as_deref() {
        Some("kubelet") => "the kubelet",
        Some(program) => program,
        None => "the program",
    };
    let said = usual_words(who, complaint);
    let evidence = complaint.quote.clone();
    if complaint.was_killed {
        let fix = "find what ended it: a timeout around it, or the kernel for lack of memory".into();
        return Diagnosis { cause: said, evidence, fix };
    }
    let rule = KNOWN.rule(&complaint.error);
    let Some((rule, found)) = rule.and_then(|rule| Some((rule, rule.pattern.captures(&complaint.error)?))) else {
        return Diagnosis { cause: said, evidence, fix: KNOWN.usual_fix(complaint.program.as_deref()).into() };
    };
    // The log's own words go in last, so that nothing in them is taken for a variable.
    let fill = |template: &str| {
        let escape = |text: &str| text.replace('$', "$$");
        let mut text = String::new();
        found.expand(&template.replace("$who", &escape(who)).replace("$said", &escape(&said)), &mut text);
        text
    };
    Diagnosis { cause: fill(rule.cause.as_deref().unwrap_or("$said")), evidence, fix: fill(&rule.fix) }
}

fn usual_words(who: &str, complaint: &Complaint) -> String {
    let mut error = innermost(&complaint.error);
    if !complaint.subject.is_empty() {
        error = format!("{error} ({})", complaint.subject);
    }
    let place = complaint.place.as_ref().map(|place| format!(" in {place}")).unwrap_or_default();
    match (&complaint.program, complaint.level) {
        _ if complaint.was_killed => format!("{who} was killed, and had last said: {error}"),
        (None, _) => error,
        (Some(_), Level::Fatal) => format!("{who} failed{place}: {error}"),
        (Some(_), _) => format!("{who} reports: {error}"),
    }
}

/// Go wraps an error in another at each level. The outer ones go first, and those that name nothing before the rest.
fn innermost(error: &str) -> String {
    let error = RPC_WRAPPING.remove_from(&error.split_whitespace().collect::<Vec<_>>().join(" "));
    let mut links: Vec<&str> = error.split(": ").collect();
    let length = |links: &[&str]| links.iter().map(|link| link.len() + 2).sum::<usize>();
    while length(&links) > SHORT_ENOUGH {
        let outer = links.get(..links.len().saturating_sub(2)).unwrap_or_default();
        let nameless = outer.iter().position(|link| !NAMES_SOMETHING.matches(link));
        match nameless {
            Some(index) => links.remove(index),
            None if length(&links) > LONGEST && !outer.is_empty() => links.remove(0),
            None => break,
        };
    }
    format!("{:.LONGEST$}", links.join(": "))
}
