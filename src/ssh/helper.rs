//! A program that carries a connection on its input and output, and may ask things at the terminal.

use std::{ffi::OsStr, process::Stdio, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::{ChildStderr, Command},
};
use tokio_util::sync::CancellationToken;

use super::Tunnel;
use crate::model::{clock, text};

/// It stays in the terminal's foreground, where it may read. Ctrl-C must leave it running, for an orderly stop.
const DEAF: &str = "trap '' INT QUIT HUP; exec";
const LINES_KEPT: usize = 4;
/// How long a program that has closed its output has to say why.
const LAST_WORDS: Duration = Duration::from_secs(2);

pub struct Helper {
    said: Arc<Mutex<Vec<String>>>,
    ended: CancellationToken,
    /// Cancelled once what it prints is no longer for the person at the terminal.
    hushed: CancellationToken,
}

impl Helper {
    /// With `is_shown`, its error output reaches the terminal until `hush`, since a question may be among it.
    pub fn of_line(line: &str, is_shown: bool) -> std::io::Result<(Self, Tunnel)> {
        Self::start(super::command("sh").arg("-c").arg(format!("{DEAF} {line}")), is_shown)
    }

    pub fn of_words(words: impl IntoIterator<Item: AsRef<OsStr>>, is_shown: bool) -> std::io::Result<(Self, Tunnel)> {
        Self::start(super::command("sh").args(["-c", &format!("{DEAF} \"$@\""), "sh"]).args(words), is_shown)
    }

    /// The program ends by itself when its input is closed.
    fn start(command: &mut Command, is_shown: bool) -> std::io::Result<(Self, Tunnel)> {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let (Some(input), Some(output), Some(errors)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(std::io::ErrorKind::BrokenPipe.into());
        };
        let helper = Self { said: Arc::default(), ended: CancellationToken::new(), hushed: CancellationToken::new() };
        if !is_shown {
            helper.hush();
        }
        let listening = tokio::spawn(listen(errors, helper.said.clone(), helper.hushed.clone()));
        let ended = helper.ended.clone();
        tokio::spawn(async move {
            let _ = child.wait().await;
            clock::within(LAST_WORDS, listening).await;
            ended.cancel();
        });
        Ok((helper, Box::new(tokio::io::join(output, input))))
    }

    pub fn hush(&self) {
        self.hushed.cancel();
    }

    pub fn has_ended(&self) -> bool {
        self.ended.is_cancelled()
    }

    /// The end of its error output, on one line. The person whom it asked something is shown those words too.
    pub async fn last_words(&self) -> Option<String> {
        clock::within(LAST_WORDS, self.ended.cancelled()).await;
        self.hush();
        Some(text::last_lines(&self.said.lock().concat(), LINES_KEPT).join("; ")).filter(|said| !said.is_empty())
    }
}

async fn listen(errors: ChildStderr, said: Arc<Mutex<Vec<String>>>, hushed: CancellationToken) {
    const PIECES_KEPT: usize = 16;
    let mut errors = BufReader::new(errors);
    let mut terminal = tokio::io::stderr();
    while let Ok(bytes @ [_, ..]) = errors.fill_buf().await {
        let (count, piece) = (bytes.len(), String::from_utf8_lossy(bytes).replace('\r', ""));
        errors.consume(count);
        if !hushed.is_cancelled() {
            let plain = piece.replace(|letter: char| letter.is_control() && letter != '\n', " ");
            let _ = terminal.write_all(plain.as_bytes()).await;
            let _ = terminal.flush().await;
        }
        let mut said = said.lock();
        said.push(piece);
        if said.len() > PIECES_KEPT {
            said.remove(0);
        }
    }
}
