//! Takes off what carried a program's lines: the journal, a container log, Ansible or a terminal.

use jiff::Timestamp;
use serde_json::Value;

use super::{
    knowledge::KNOWN,
    pattern::{Pattern, pattern},
    wrappers,
};

/// Nothing that explains a failure is longer, apart from Ansible's results.
const LONGEST_LINE: usize = 4000;

static JOURNAL: Pattern = pattern!(
    r"^ *(?:(\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-][\d:]+))|\S+ +\d{1,2} \d\d:\d\d:\d\d[\d.]*|\w{3} [\d-]{10} [\d:]{8} \w+|\[ *[\d.]+\]) \S+ (?:([^\s\[]+)\[\d+\]|([a-z][\w.-]*)): ?"
);
static CONTAINER: Pattern = pattern!(r"^(\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-][\d:]+)) (?:std(?:out|err) ([FP])(?: |$))?");
static ANSIBLE: Pattern = pattern!(r"^(?:.*? )??(?:fatal|failed): \[[^\]]+\].*?=> ");
static PROMPT: Pattern = pattern!(r"^(?:\++|\$|#|\[?[\w.-]+@[\w.-]+[^#$]{0,80}[#$]) (?:sudo )?(?:\S*/)?([a-z][\w-]+)");

/// One line as its program printed it.
#[derive(Default)]
pub struct Line {
    pub text: String,
    pub program: Option<String>,
    pub time: Option<Timestamp>,
    /// What carried the line says that the program failed with it.
    pub is_last_word: bool,
    /// What follows is another command's output.
    pub is_prompt: bool,
}

pub fn lines(log: &str) -> Vec<Line> {
    let log = console::strip_ansi_codes(log).replace("\r\n", "\n").replace('\r', "\n");
    let mut lines: Vec<Line> = Vec::new();
    let mut command = None;
    let mut partial = false;
    let mut rest = log.as_str();
    while !rest.is_empty() {
        if let Some((result, after)) = ansible_result(rest) {
            if !after.trim_start().starts_with("...ignoring") {
                lines.extend(ansible_lines(&result));
            }
            rest = after;
            continue;
        }
        let (raw, after) = rest.split_once('\n').unwrap_or((rest, ""));
        rest = after;
        let raw = raw.get(..raw.floor_char_boundary(LONGEST_LINE)).unwrap_or_default();
        if let Some(([program], arguments)) = PROMPT.split(raw) {
            command = speaker_of(program, arguments);
            lines.push(Line { is_prompt: true, ..Line::default() });
            continue;
        }
        let (mut line, goes_on) = unframe(raw);
        line.program = line.program.or_else(|| command.clone().filter(|_| KNOWN.signer(&line.text).is_none()));
        match lines.last_mut().filter(|_| partial) {
            Some(start) if start.text.len() < LONGEST_LINE => start.text.push_str(&line.text),
            Some(_) => {}
            None => lines.push(line),
        }
        partial = goes_on;
    }
    if let Some(prefixes) = wrappers::prefixes(lines.iter().map(|line| line.text.as_str())) {
        lines.iter_mut().for_each(|line| line.text = prefixes.replace(&line.text, "").into_owned());
    }
    lines
}

/// Whose words a command shows.
fn speaker_of(program: &str, arguments: &str) -> Option<String> {
    let shows_a_log =
        ["journalctl", "cat", "tail"].contains(&program) || arguments.split(' ').any(|word| word == "logs");
    let named = if shows_a_log { KNOWN.named_in(arguments) } else { KNOWN.named_in(program) };
    named.map(str::to_owned)
}

/// The line, and whether the next one continues it.
fn unframe(raw: &str) -> (Line, bool) {
    let line = |text: &str, time: &str| Line { text: text.to_owned(), time: time.parse().ok(), ..Line::default() };
    if let Some(([time, with_id, without_id], text)) = JOURNAL.split(raw)
        && !matches!(without_id, "error" | "panic")
    {
        let program = format!("{with_id}{without_id}");
        // systemd brackets the name of a program that it has not yet started.
        let program = if program.starts_with('(') { "systemd".to_owned() } else { program };
        return (Line { program: Some(program), ..line(text, time) }, false);
    }
    if let Some(([time, tag], text)) = CONTAINER.split(raw) {
        return (line(text, time), tag == "P");
    }
    if raw.starts_with('{')
        && let Ok(Value::Object(fields)) = serde_json::from_str(raw)
    {
        let field = |name: &str| fields.get(name).and_then(Value::as_str);
        if let Some(text) = field("MESSAGE").or(field("log")) {
            let program = field("SYSLOG_IDENTIFIER").map(str::to_owned);
            return (Line { program, ..line(text.trim_end(), field("time").unwrap_or_default()) }, false);
        }
    }
    (line(raw, ""), false)
}

/// A failed task's result at the start of `text`, which may take many lines, and the text after it.
fn ansible_result(text: &str) -> Option<(Value, &str)> {
    let first = text.split('\n').next()?;
    let ([], after) = ANSIBLE.split(first)?;
    let json = text.get(first.len() - after.len()..)?;
    let mut values = serde_json::Deserializer::from_str(json).into_iter::<Value>();
    let result = values.next()?.ok()?;
    Some((result, json.get(values.byte_offset()..)?))
}

fn ansible_lines(result: &Value) -> Vec<Line> {
    let field = |name: &str| result.get(name).and_then(Value::as_str).unwrap_or_default();
    let words: Vec<&str> = match result.get("cmd") {
        Some(Value::Array(words)) => words.iter().filter_map(Value::as_str).collect(),
        _ => field("cmd").split_whitespace().collect(),
    };
    let is_program = |word: &&str| KNOWN.named_in(word) == Some(word);
    let program = words.iter().filter_map(|word| word.rsplit('/').next()).find(is_program);
    let (output, program) = match format!("{}\n{}", field("stdout"), field("stderr")).trim() {
        "" => (field("msg").replace('\n', " "), Some("Ansible")),
        output => (output.to_owned(), program),
    };
    let line = |text: &str| Line { text: text.to_owned(), program: program.map(str::to_owned), ..Line::default() };
    let mut lines = vec![Line { is_prompt: true, ..Line::default() }];
    lines.extend(output.lines().map(line));
    if let Some(last) = lines.last_mut() {
        last.is_last_word = true;
    }
    lines.push(Line { is_prompt: true, ..Line::default() });
    lines
}
