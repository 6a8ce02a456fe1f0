//! Finds the prefix that some other tool has put before each line of a program's output, such as a host's name.

use std::collections::BTreeSet;

use regex::Regex;

use super::{
    knowledge::KNOWN,
    message,
    pattern::{Pattern, pattern},
};

/// What ends a prefix, and then what only stands at the start of a program's own line.
static WRAPPED: Pattern = pattern!(
    r#"^(.{1,120}?(?:[:\]|>)] +|\t))\s*(?:[IWEF]\d{4} \d\d:|\[(?:ERROR|WARNING) [\w-]+\]|\[(?:upgrade|preflight|certs|kubelet|etcd|addons)[\w/-]*\] |(?:error: )?error execution phase|\{"level"|[EW]: |Err:\d|Reading (?:package|state) |The following packages |Last metadata |Problem(?: \d+)?: )"#
);
static DIGITS: Pattern = pattern!(r"\d+");
/// One line that looks so is more likely a program's own error, quoting another's.
const FEWEST_LINES: usize = 2;
const MOST_PREFIXES: usize = 20;

/// Matches each prefix that several lines have, whatever its numbers.
pub fn prefixes<'a>(lines: impl Iterator<Item = &'a str> + Clone) -> Option<Regex> {
    let mut shapes = BTreeSet::new();
    for line in lines.clone() {
        let Some(([prefix], _)) = WRAPPED.split(line) else { continue };
        if shapes.len() < MOST_PREFIXES
            && !KNOWN.is_fatal(line)
            && KNOWN.signer(prefix).is_none()
            && !message::has_a_format(line)
        {
            shapes.insert(DIGITS.replace_in(&regex::escape(prefix.trim_end()), r"\d+"));
        }
    }
    let is_repeated = |shape: &String| {
        let start = Regex::new(&format!("^{shape}"));
        start.is_ok_and(|start| lines.clone().filter(|line| start.is_match(line)).nth(FEWEST_LINES - 1).is_some())
    };
    let repeated: Vec<String> = shapes.into_iter().filter(is_repeated).collect();
    repeated.first()?;
    Regex::new(&format!(r"^(?:{})(?:\s|$)", repeated.join("|"))).ok()
}
