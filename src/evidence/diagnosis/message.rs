//! Reads one line in its program's own format: klog, JSON, logfmt or plain text.

use serde_json::Value;

use super::{
    knowledge::KNOWN,
    pattern::{Pattern, pattern},
};

/// Keys that say when and where in the source something was logged, not what it is about.
const UNHELPFUL_KEYS: &[&str] = &[
    "level",
    "ts",
    "time",
    "caller",
    "logger",
    "stacktrace",
    "stack",
    "v",
    "interval",
    "reflector",
    "podUID",
    "event",
];
const MOST_SUBJECTS: usize = 4;
const LONGEST_SUBJECT: usize = 160;

static KLOG: Pattern = pattern!(r"^\s*([IWEF])(?:\d{4} [\d:.]+ +\d+)? [\w.-]+\.go:\d+\] ?");
/// etcd before 3.5, logrus on a terminal, CoreDNS, and the many that print a time and then a level.
static LEVELLED: Pattern = pattern!(
    r"^(?:[\d-]+ [\d:.]+ ([CEWNI]) \| |(FATA|PANI|ERRO|WARN|INFO)\[[^\]]*\] |(?:\d{4}[-/][\d/:.TZ+ -]+[ \t])?\[(FATAL|PANIC|ERROR|WARNING|INFO)\](?:\[\d+\])? |\d{4}[-/][\d/:.TZ+ -]+[ \t](?i:(fatal|panic|error|warn|info))[ \t])"
);
static LOGFMT: Pattern = pattern!(r"^(?:(?:time|ts)=\S+(?: [^=]+)? )?level=\w+ ");
/// A line that was cut short lacks its last quote.
static QUOTED: Pattern = pattern!(r#"^"((?:[^"\\]|\\.)*)"?"#);
static PAIR: Pattern = pattern!(r#"^ *([\w.-]+)=(?:"((?:[^"\\]|\\.)*)"?|<(.*)|([\[{].*?[\]}]|\S*)(?: |$))"#);
static ALARMING: Pattern = pattern!(
    r"(?i)\b(?:errors?|fail(?:ed|ure|s)?|fatal|denied|forbidden|refused|cannot|can't|can not|couldn't|could not|unable|invalid|not found|no such|timed out)\b"
);
/// Kubernetes' programs log these as plain errors, and then exit.
static LAST_WORDS: Pattern = pattern!(
    r"^(?:command failed|Failed to (?:start (?:ContainerManager|cAdvisor)|initialize internal modules|listen and serve))$"
);
static WARNING: Pattern = pattern!(r"^\s*(?:\[WARNING\b|W\d{4} |W: |(?i:warning):)");
static ANNOUNCEMENT: Pattern = pattern!(r"^(?:(?:[Ee]rror|ERROR|[Ff]atal|FATAL|command failed): )+");

/// From the gravest down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Fatal,
    Error,
    /// A warning, an aside that carries an error, or plain text that sounds like one.
    Doubt,
    /// Text in no log format.
    Plain,
    Info,
}

pub struct Message {
    pub level: Level,
    /// What went wrong, from the outermost error to the innermost.
    pub error: String,
    /// What the line's other fields say that it is about.
    pub subject: String,
}

pub fn read(line: &str) -> Message {
    let mut message = structured(line).unwrap_or_else(|| plain(line.trim()));
    message.error = ANNOUNCEMENT.remove_from(&message.error);
    message
}

pub fn has_a_format(line: &str) -> bool {
    KLOG.matches(line) || LOGFMT.matches(line) || line.starts_with('{')
}

/// Whether the line calls itself a warning.
pub fn is_a_warning(line: &str) -> bool {
    WARNING.matches(line)
}

fn plain(text: &str) -> Message {
    let level = if is_a_warning(text) {
        Level::Doubt
    } else if KNOWN.is_fatal(text) {
        Level::Fatal
    } else if KNOWN.rule(text).is_some() {
        Level::Error
    } else if ALARMING.matches(text) {
        Level::Doubt
    } else {
        Level::Plain
    };
    Message { level, error: text.to_owned(), subject: String::new() }
}

fn structured(line: &str) -> Option<Message> {
    if let Some(([letter], body)) = KLOG.split(line) {
        return Some(match QUOTED.split(body).filter(|(_, rest)| rest.is_empty() || PAIR.matches(rest)) {
            Some(([summary], rest)) => of_fields(level(letter), &unescape(summary), pairs(rest)),
            None => of_fields(level(letter), body, vec![]),
        });
    }
    if let Some((names, body)) = LEVELLED.split::<4>(line) {
        return Some(of_fields(level(&names.concat()), body, vec![]));
    }
    let mut fields = if LOGFMT.matches(line) { pairs(line) } else { json_fields(line.trim())? };
    let summary = take(&mut fields, &["msg", "message"])?;
    let level = match take(&mut fields, &["level", "severity"]) {
        Some(name) => level(&name),
        // Kubernetes' JSON has no level, and gives a verbosity to all but errors.
        None if take(&mut fields, &["v"]).is_none() => Level::Error,
        None => Level::Info,
    };
    Some(of_fields(level, &summary, fields))
}

fn level(name: &str) -> Level {
    match name.to_lowercase().as_str() {
        "f" | "c" | "fata" | "fatal" | "pani" | "panic" | "dpanic" => Level::Fatal,
        "e" | "erro" | "error" => Level::Error,
        "w" | "warn" | "warning" => Level::Doubt,
        _ => Level::Info,
    }
}

type Fields = Vec<(String, String)>;

fn of_fields(level: Level, summary: &str, mut fields: Fields) -> Message {
    let inner = take(&mut fields, &["err", "error"]);
    let level = match level {
        _ if LAST_WORDS.matches(summary) => Level::Fatal,
        Level::Info if inner.is_some() => Level::Doubt,
        level => level,
    };
    let error = match inner {
        Some(inner) if summary == "Unhandled Error" => inner,
        Some(inner) => format!("{}: {inner}", summary.trim_end_matches([':', '.', ' '])),
        None => summary.to_owned(),
    };
    fields
        .retain(|(key, value)| !UNHELPFUL_KEYS.contains(&key.as_str()) && (1..LONGEST_SUBJECT).contains(&value.len()));
    let subjects: Vec<String> =
        fields.iter().take(MOST_SUBJECTS).map(|(key, value)| format!("{key} {value}")).collect();
    Message { level, error: error.trim().to_owned(), subject: subjects.join(", ") }
}

fn take(fields: &mut Fields, keys: &[&str]) -> Option<String> {
    let index = fields.iter().position(|(key, _)| keys.contains(&key.as_str()))?;
    Some(fields.remove(index).1)
}

fn pairs(mut text: &str) -> Fields {
    let mut fields = Vec::new();
    while let Some(([key, quoted, block, bare], rest)) = PAIR.split(text) {
        fields.push((key.to_owned(), format!("{}{}{bare}", unescape(quoted), block.trim())));
        text = rest;
    }
    fields
}

fn json_fields(line: &str) -> Option<Fields> {
    let object: indexmap::IndexMap<String, Value> = serde_json::from_str(line).ok()?;
    let text = |value: Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    Some(object.into_iter().map(|(key, value)| (key, text(value))).collect())
}

/// Go's quoting is JSON's, for all that a log is likely to hold.
fn unescape(quoted: &str) -> String {
    serde_json::from_str(&format!("\"{quoted}\"")).unwrap_or_else(|_| quoted.to_owned())
}
