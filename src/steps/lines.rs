//! Cuts a command's output into lines, and acts on the typed ones that upkeel's own scripts print.

use std::collections::VecDeque;

use crate::engine::{Context, Progress};

const LONGEST_LINE: usize = 64 << 10;

/// The kind of an `upkeel[KIND]: text` line. `prelude/base.sh` has a function for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Doing,
    Notice,
    Cause,
    Leaves,
}

fn typed(line: &str) -> Option<(Kind, &str)> {
    let (kind, text) = line.strip_prefix("upkeel[")?.split_once("]: ")?;
    let kind = match kind {
        "doing" => Kind::Doing,
        "notice" => Kind::Notice,
        "cause" => Kind::Cause,
        "leaves" => Kind::Leaves,
        _ => return None,
    };
    Some((kind, text))
}

/// A line without its kind.
pub fn words(line: &str) -> &str {
    typed(line).map_or(line, |(_, text)| text)
}

pub struct Lines<'a> {
    context: &'a Context,
    partial: Vec<u8>,
    /// Sees every line that is not typed.
    observer: &'a (dyn Fn(&str) + Sync),
    /// Why the job says that it failed.
    pub cause: Option<String>,
    /// The state that the job says it has left the host in.
    pub leaves: Vec<String>,
}

impl<'a> Lines<'a> {
    pub fn new(context: &'a Context) -> Self {
        Self::observed(context, &|_| {})
    }

    pub fn observed(context: &'a Context, observer: &'a (dyn Fn(&str) + Sync)) -> Self {
        Self { context, partial: vec![], observer, cause: None, leaves: vec![] }
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            if byte == b'\n' || self.partial.len() == LONGEST_LINE {
                self.emit();
            }
            if byte != b'\n' {
                self.partial.push(byte);
            }
        }
    }

    pub fn flush(&mut self) {
        if !self.partial.is_empty() {
            self.emit();
        }
    }

    fn emit(&mut self) {
        let bytes = std::mem::take(&mut self.partial);
        let line = String::from_utf8_lossy(&bytes);
        let line = line.trim_end_matches('\r');
        let Some((kind, text)) = typed(line) else {
            self.context.output(line);
            return (self.observer)(line);
        };
        let shown = format!("upkeel: {text}");
        self.context.report(if kind == Kind::Notice { Progress::Notice(shown) } else { Progress::Output(shown) });
        match kind {
            Kind::Doing => self.context.activity(text),
            Kind::Notice => {}
            Kind::Cause => self.cause = Some(text.into()),
            Kind::Leaves => self.leaves.push(text.into()),
        }
    }
}

/// Passes on the start of a command's output as it comes, and of the rest only the end, once that is known.
pub struct Capped<'a> {
    lines: Lines<'a>,
    passed: usize,
    end: VecDeque<u8>,
    left_out: usize,
}

impl<'a> Capped<'a> {
    const START: usize = 1 << 20;
    const END: usize = 1 << 20;

    pub fn new(lines: Lines<'a>) -> Self {
        Self { lines, passed: 0, end: VecDeque::new(), left_out: 0 }
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        let (start, rest) = bytes.split_at(bytes.len().min(Self::START - self.passed));
        self.passed += start.len();
        self.lines.feed(start);
        self.end.extend(rest);
        let excess = self.end.len().saturating_sub(Self::END);
        self.end.drain(..excess);
        self.left_out += excess;
    }

    pub fn finish(mut self) {
        if self.left_out > 0 {
            self.lines.flush();
            let notice = format!("upkeel: {} bytes of output are left out here", self.left_out);
            self.lines.context.report(Progress::Notice(notice));
        }
        self.lines.feed(self.end.make_contiguous());
        self.lines.flush();
    }
}
