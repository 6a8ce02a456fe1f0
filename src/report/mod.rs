//! Events and results go in; text or JSON comes out. Nothing else prints or prompts.

mod brief;
pub mod bundle;
pub mod html;
mod lines;
mod live;
pub mod markdown;
pub mod plan;
pub mod standing;
pub mod status;
mod table;
mod verdict;
pub mod watch;

use std::{
    io::{IsTerminal, Write},
    time::Instant,
};

pub use lines::{diagnosis, headline};
use parking_lot::Mutex;
use serde::Serialize;
pub use table::table;

use crate::model::Event;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

/// A host's text with whatever could steer a terminal made visible instead.
pub fn clean(text: &str) -> String {
    let mut cleaned = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\n' | '\t' => cleaned.push(c),
            '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => cleaned.extend(c.escape_unicode()),
            _ if c.is_control() => cleaned.extend(c.escape_default()),
            _ => cleaned.push(c),
        }
    }
    cleaned
}

// A closed pipe or terminal must not end an upgrade, so failures to write are let go.
fn to_stdout(text: &str) {
    let _ = writeln!(std::io::stdout().lock(), "{text}");
}

fn to_stderr(text: &str) {
    let _ = writeln!(std::io::stderr().lock(), "{text}");
}

pub fn error(message: &str) {
    to_stderr(&format!("{} {}", console::style("error:").for_stderr().red().bold(), clean(message)));
}

/// An event with its time, as JSON has it.
#[derive(Serialize)]
pub struct Stamped<'a> {
    time: String,
    #[serde(flatten)]
    event: &'a Event,
}

impl<'a> Stamped<'a> {
    pub fn at(time: jiff::Timestamp, event: &'a Event) -> Self {
        Self { time: format!("{time:.3}"), event }
    }

    pub fn now(event: &'a Event) -> Self {
        Self::at(jiff::Timestamp::now(), event)
    }
}

/// An event as one line of JSON, stamped with the time.
pub fn json_line(event: &Event) -> String {
    serde_json::to_string(&Stamped::now(event)).unwrap_or_default()
}

pub struct Reporter {
    pub format: Format,
    /// For `exec`, whose output is its result.
    output_is_result: bool,
    started: Instant,
    live: Option<Mutex<live::Live>>,
    questions: tokio::sync::Mutex<()>,
}

impl Reporter {
    pub fn new(format: Format, output_is_result: bool) -> Self {
        let terminal = std::io::stderr().is_terminal() && std::env::var_os("TERM").is_some_and(|term| term != "dumb");
        let live = (terminal && format == Format::Text).then(Mutex::default);
        Self { format, output_is_result, started: Instant::now(), live, questions: Default::default() }
    }

    pub fn can_ask() -> bool {
        std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
    }

    fn with_live<T>(&self, change: impl FnOnce(&mut live::Live) -> T) -> Option<T> {
        self.live.as_ref().map(|live| change(&mut live.lock()))
    }

    fn above_progress(&self, print: impl Fn()) {
        self.with_live(|live| live.suspend(&print)).unwrap_or_else(print);
    }

    /// A command's result, as text.
    pub fn result(&self, text: &str) {
        self.above_progress(|| to_stdout(&clean(text.trim_end_matches('\n'))));
    }

    pub fn json(&self, value: &impl Serialize) {
        to_stdout(&serde_json::to_string_pretty(value).unwrap_or_default());
    }

    /// Words for the person, not for a script.
    pub fn remark(&self, text: &str) {
        self.above_progress(|| to_stderr(&clean(text.trim_end_matches('\n'))));
    }

    pub fn event(&self, event: &Event) {
        if self.format == Format::Json {
            return to_stdout(&json_line(event));
        }
        self.progress(event);
    }

    /// An event as text, whatever the form of the results.
    pub fn progress(&self, event: &Event) {
        self.with_live(|live| live.update(event));
        match event {
            _ if self.with_live(|live| live.covers(event)) == Some(true) => {}
            Event::StepOutput { host, line, .. } if self.output_is_result => self.result(&format!("{host}: {line}")),
            Event::RunFinished { .. } if !self.output_is_result => self.result(&lines::summary(event)),
            _ if self.output_is_result && lines::is_routine(event) => {}
            _ => {
                let Some(text) = lines::describe(event, self.live.is_some()) else { return };
                let seconds = self.started.elapsed().as_secs();
                let stamp = console::style(format!("[{:>2}:{:02}]", seconds / 60, seconds % 60)).for_stderr().dim();
                self.above_progress(|| to_stderr(&format!("{stamp} {text}")));
            }
        }
    }

    /// Asks a yes-or-no question, if there is a terminal to ask it on.
    pub async fn confirm(&self, question: &str) -> Option<bool> {
        let answer = self.ask(&format!("{question} [y/N]"), || std::io::stdin().lines().next()?.ok()).await?;
        Some(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
    }

    pub async fn secret(&self, question: &str) -> Option<String> {
        self.ask(question, || rpassword::read_password().ok()).await
    }

    /// Keeps the progress and other questions off the terminal, until the result is dropped.
    pub async fn take_terminal(&self) -> Option<impl Send + '_> {
        struct Asking<'a>(&'a Reporter);
        impl Drop for Asking<'_> {
            fn drop(&mut self) {
                self.0.with_live(|live| live.show(true));
            }
        }
        if !Self::can_ask() {
            return None;
        }
        let turn = self.questions.lock().await;
        self.with_live(|live| live.show(false));
        Some((Asking(self), turn))
    }

    async fn ask(&self, question: &str, read: fn() -> Option<String>) -> Option<String> {
        let _terminal = self.take_terminal().await?;
        let _ = write!(std::io::stderr(), "{} ", clean(question));
        let (sender, answer) = tokio::sync::oneshot::channel();
        // A plain thread, which cannot hold up the exit if the question is never answered.
        std::thread::spawn(move || sender.send(read()));
        Some(answer.await.ok().flatten().unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hosts_text_cannot_steer_the_terminal() {
        assert_eq!(clean("a\x1b]0;x\x07\r\u{9b}\u{202e}é\n"), "a\\u{1b}]0;x\\u{7}\\r\\u{9b}\\u{202e}é\n");
    }
}
