//! Finds what went wrong in one log. Some of that shows only across lines.

use jiff::Timestamp;

use super::{
    framing::{self, Line},
    knowledge::{KNOWN, Worth},
    message::{self, Level, Message},
    pattern::{Pattern, pattern},
    speakers,
};

const LONGEST_ERROR: usize = 4000;

/// kubeadm puts this on the same line as an error that is no check's.
const PREFLIGHTS_ADVICE: &str = "[preflight] If you know what you are doing";

static PHASE: Pattern = pattern!(r"^(?:error execution phase ([\w/-]+): |\[([\w/-]+)\] FATAL:? )");
static PROGRESS: Pattern = pattern!(r"^\[([a-z][\w/-]*)\] ");
static PREFLIGHT: Pattern = pattern!(r"^\[preflight\] Some fatal errors occurred: ?");
static LIST_ITEM: Pattern = pattern!(r"^\s*(?:[-*] |\[ERROR |\S* ?:? *(?:(?:Pre)?Depends|Conflicts|Breaks): )");
/// apt gives the reason on the next line.
static APT_FETCH: Pattern = pattern!(r"^Err:\d+ ");
/// kubeadm's error is whatever stands before this: an offer of the stack trace, or the trace.
static AFTER_KUBEADMS_ERROR: Pattern =
    pattern!(r"^(?:To see the stack trace of this error|k8s\.io/kubernetes/cmd/kubeadm/)");
static UNIT_EXITED: Pattern = pattern!(r"^(\S+\.service): (Main|Control) process exited, code=\w+,? status=[1-9]");
static UNIT_STARTED: Pattern = pattern!(r"^Start(?:ing|ed) ");
static KILLED: Pattern =
    pattern!(r"^(?:Killed|Terminated)$|(?:^|: )(?:signal: (?:killed|terminated)|exit status 137)$");

/// One error, or a line that may stand for one.
pub struct Complaint {
    pub level: Level,
    pub worth: Worth,
    pub program: Option<String>,
    /// Where the program was, as in "its phase preflight".
    pub place: Option<String>,
    pub error: String,
    pub subject: String,
    /// The program was ended from outside, and `error` is the last that it said.
    pub was_killed: bool,
    pub time: Option<Timestamp>,
    /// As the program printed it, without a log's framing.
    pub line: String,
    /// The file's name and the line.
    pub quote: String,
}

struct Entry {
    line: Line,
    message: Message,
    place: Option<String>,
    was_killed: bool,
}

pub fn find(file: &str, log: &str) -> Vec<Complaint> {
    let mut lines = framing::lines(log);
    speakers::name(&mut lines, file);
    let mut entries = read(lines);
    for index in 0..entries.len() {
        let (earlier, rest) = entries.split_at_mut(index);
        if let Some(entry) = rest.first_mut() {
            look_back(entry, earlier);
        }
    }
    entries
        .into_iter()
        .filter(|entry| entry.message.level <= Level::Doubt)
        .map(|entry| complaint(file, entry))
        .collect()
}

/// Reads each line, together with the lines that continue it.
fn read(lines: Vec<Line>) -> Vec<Entry> {
    let mut entries = Vec::new();
    let mut lines = lines.into_iter().filter(|line| line.is_prompt || !line.text.trim().is_empty()).peekable();
    while let Some(mut line) = lines.next() {
        if line.text.ends_with("=<") {
            while let Some(next) = lines.next_if(|next| next.text.starts_with(char::is_whitespace)) {
                if !next.text.trim_start().starts_with('>') && line.text.len() < LONGEST_ERROR {
                    line.text = format!("{} {}", line.text, next.text.trim());
                }
            }
        }
        let mut message = message::read(&line.text);
        if APT_FETCH.matches(&message.error) {
            message.error.push(':');
        }
        if PREFLIGHT.matches(&message.error) {
            message.level = Level::Fatal;
        }
        while message.level == Level::Fatal && message.error.len() < LONGEST_ERROR {
            let is_open = message.error.ends_with(':');
            let continues = |next: &Line| !next.is_prompt && (is_open || LIST_ITEM.matches(&next.text));
            let Some(next) = lines.next_if(continues) else { break };
            let joint = if is_open { " " } else { "; " };
            message.error = format!("{}{joint}{}", message.error, next.text.trim().trim_start_matches(['-', '*', ' ']));
            line.text = format!("{} {}", line.text, next.text.trim());
        }
        entries.push(Entry { line, message, place: None, was_killed: false });
    }
    entries
}

/// Some lines show that an earlier one was a program's last words.
fn look_back(entry: &mut Entry, earlier: &mut [Entry]) {
    let text = entry.line.text.trim();
    if AFTER_KUBEADMS_ERROR.matches(text) {
        kubeadm_gave_up(earlier);
        entry.message.level = Level::Info;
    } else if let Some(([unit, process], _)) = UNIT_EXITED.split(text) {
        unit_exited(earlier, unit, process == "Control");
        entry.message.level = Level::Fatal;
    } else if KILLED.matches(&entry.message.error) && was_killed(earlier) {
        entry.message.level = Level::Info;
    } else if entry.line.is_last_word && !since_prompt(earlier).any(|other| other.message.level == Level::Fatal) {
        entry.message.level = Level::Fatal;
    }
}

/// The latest entries of the same command, from the last one back.
fn since_prompt(earlier: &mut [Entry]) -> impl Iterator<Item = &mut Entry> {
    const REACH: usize = 100;
    earlier.iter_mut().rev().take_while(|entry| !entry.line.is_prompt).take(REACH)
}

fn kubeadm_gave_up(earlier: &mut [Entry]) {
    let is_progress = |entry: &Entry| entry.message.level == Level::Plain && PROGRESS.matches(&entry.line.text);
    if since_prompt(earlier).take_while(|entry| !is_progress(entry)).any(|entry| entry.message.level == Level::Fatal) {
        return;
    }
    let phase =
        since_prompt(earlier).find_map(|entry| PROGRESS.split(&entry.line.text).map(|([phase], _)| phase.to_owned()));
    if let Some(last) = since_prompt(earlier).next().filter(|last| KNOWN.worth(&last.message.error) != Worth::Routine) {
        last.message.level = Level::Fatal;
        last.line.program = Some("kubeadm".into());
        last.place = phase.map(|phase| format!("its phase {phase}"));
    }
}

fn unit_exited(earlier: &mut [Entry], unit: &str, in_a_control_process: bool) {
    let this_start = since_prompt(earlier).take_while(|entry| !UNIT_STARTED.matches(&entry.line.text));
    let mut spoken: Vec<&mut Entry> =
        this_start.filter(|entry| entry.line.program.as_deref() != Some("systemd")).collect();
    if !in_a_control_process && spoken.iter().any(|entry| entry.message.level == Level::Fatal) {
        return;
    }
    if let Some(last) = spoken.first_mut().filter(|last| last.message.level != Level::Info) {
        last.message.level = Level::Fatal;
        last.place = in_a_control_process.then(|| format!("a command of {unit}, such as its ExecStartPre"));
    }
}

/// Whoever reports a kill is not who was killed. That is the last known program that spoke, if it had not failed.
fn was_killed(earlier: &mut [Entry]) -> bool {
    let is_telling =
        |entry: &&mut Entry| entry.line.program.is_some() && KNOWN.worth(&entry.message.error) != Worth::Routine;
    let Some(last) = since_prompt(earlier).find(is_telling).filter(|last| last.message.level != Level::Fatal) else {
        return false;
    };
    last.message.level = Level::Fatal;
    last.was_killed = true;
    true
}

fn complaint(file: &str, entry: Entry) -> Complaint {
    let Entry { line, message, mut place, was_killed } = entry;
    let mut error = message.error.as_str();
    if let Some((phase, rest)) = PHASE.split::<2>(error) {
        place = Some(format!("its phase {}", phase.concat()));
        error = rest;
    }
    if let Some(([], rest)) = PREFLIGHT.split(error) {
        place = Some("its phase preflight".into());
        error = rest;
    }
    if let Some((before, _)) = error.split_once(PREFLIGHTS_ADVICE).filter(|(before, _)| !before.is_empty()) {
        error = before;
    }
    Complaint {
        level: message.level,
        worth: if was_killed { Worth::Specific } else { KNOWN.worth(error) },
        program: line.program,
        place,
        error: error.to_owned(),
        subject: message.subject,
        was_killed,
        time: line.time,
        line: line.text.trim().to_owned(),
        quote: format!("{file}: {:.600}", line.text.trim()),
    }
}
