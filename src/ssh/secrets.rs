//! Passwords and passphrases: asked for once, kept in memory, and tried with care.
//!
//! Until one has worked, only one host at a time may try it. A typing mistake would otherwise fail on the whole fleet at
//! once, and lock the account.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

use super::Prompter;

const PROMPTS: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Login,
    Jump,
    Sudo,
    Passphrase,
}

/// The variables that hold secrets, which no child process is given.
pub const VARIABLES: [&str; 5] = [
    "UPKEEL_SSH_PASSWORD",
    "UPKEEL_JUMP_PASSWORD",
    "UPKEEL_SUDO_PASSWORD",
    "UPKEEL_KEY_PASSPHRASE",
    "UPKEEL_MIRROR_LOGIN",
];

impl Kind {
    fn words(self) -> (&'static str, &'static str) {
        let [login, jump, sudo, passphrase, _] = VARIABLES;
        match self {
            Self::Login => (login, "SSH password"),
            Self::Jump => (jump, "SSH password"),
            Self::Sudo => (sudo, "sudo password"),
            Self::Passphrase => (passphrase, "passphrase"),
        }
    }
}

#[derive(Clone, Default)]
enum Slot {
    #[default]
    Unasked,
    Untested(String),
    Proven(String),
    Refused,
    Withheld,
}

pub struct Secrets {
    prompter: Arc<dyn Prompter>,
    slots: Mutex<HashMap<String, Arc<tokio::sync::Mutex<Slot>>>>,
}

/// One host's turn with a secret.
pub struct Turn<'a> {
    prompter: Option<&'a dyn Prompter>,
    variable: &'static str,
    what: String,
    /// Held while the secret is unproven.
    slot: Option<OwnedMutexGuard<Slot>>,
    tries: usize,
}

impl Secrets {
    pub fn new(prompter: Arc<dyn Prompter>) -> Self {
        Self { prompter, slots: Mutex::default() }
    }

    /// `whose` is a user or a key file. In `batch` mode nobody is asked.
    pub async fn turn(&self, kind: Kind, whose: &str, batch: bool) -> Turn<'_> {
        let (variable, noun) = kind.words();
        let what = format!("{noun} for {whose}");
        let slot = self.slots.lock().entry(what.clone()).or_default().clone();
        let prompter = (!batch).then_some(&*self.prompter);
        Turn { prompter, variable, what, slot: Some(slot.lock_owned().await), tries: 0 }
    }
}

impl Turn<'_> {
    /// The next one to try. Calling this again says that the last was refused.
    pub async fn next(&mut self) -> Option<String> {
        let mut slot = self.slot.take()?;
        let given = std::env::var(self.variable).ok();
        self.tries += 1;
        let next = match (slot.clone(), self.tries) {
            (Slot::Proven(secret), _) => return Some(secret),
            (known @ (Slot::Untested(_) | Slot::Refused | Slot::Withheld), 1) => known,
            (_, tries) if tries > if given.is_some() { 1 } else { PROMPTS } => Slot::Refused,
            (_, tries) => {
                let again = if tries > 1 { "That was refused. " } else { "" };
                let secret = match (given, self.prompter) {
                    (None, Some(prompter)) => prompter.secret(&format!("{again}Enter the {}:", self.what)).await,
                    (given, _) => given,
                };
                secret
                    .filter(|secret| !secret.is_empty() && !secret.contains('\n'))
                    .map_or(Slot::Withheld, Slot::Untested)
            }
        };
        *slot = next.clone();
        self.slot = Some(slot);
        if let Slot::Untested(secret) = next { Some(secret) } else { None }
    }

    pub fn accepted(mut self) {
        if let Some(slot) = &mut self.slot
            && let Slot::Untested(secret) = &**slot
        {
            **slot = Slot::Proven(secret.clone());
        }
    }

    /// Says that the last was refused, and that this host will hear no other.
    pub fn refuse(&mut self) {
        self.tries += 1;
        if let Some(slot) = &mut self.slot {
            **slot = Slot::Refused;
        }
    }

    /// Why `next` has no more.
    pub fn why(&self) -> String {
        match self.slot.as_deref() {
            Some(Slot::Withheld) => format!("it needs the {}; run in a terminal, or set {}", self.what, self.variable),
            Some(_) if self.tries == 1 => format!("the {} was refused elsewhere, and is not tried again", self.what),
            _ => format!("the {} was refused", self.what),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Typist(Mutex<Vec<&'static str>>);

    #[async_trait::async_trait]
    impl Prompter for Typist {
        async fn confirm(&self, _: &str) -> Option<bool> {
            None
        }
        async fn secret(&self, _: &str) -> Option<String> {
            Some(self.0.lock().remove(0).into())
        }
        async fn lend_terminal<'a>(&'a self) -> Option<Box<dyn Send + 'a>> {
            None
        }
        fn notice(&self, _: String) {}
    }

    /// What each of five hosts was offered.
    async fn offers(typed: &[&'static str]) -> Vec<String> {
        let secrets = Secrets::new(Arc::new(Typist(Mutex::new(typed.to_vec()))));
        let host = async |_| {
            let mut turn = secrets.turn(Kind::Sudo, "ops", false).await;
            let mut offered = String::new();
            while let Some(secret) = turn.next().await {
                tokio::task::yield_now().await;
                offered.push_str(&secret);
                if secret == "R" {
                    turn.accepted();
                    break;
                }
            }
            offered
        };
        futures::future::join_all((0..5).map(host)).await
    }

    #[tokio::test]
    async fn a_mistyped_password_reaches_one_host_only() {
        assert_eq!(offers(&["x", "R"]).await, ["xR", "R", "R", "R", "R"]);
        assert_eq!(offers(&["x", "y", "z"]).await, ["xyz", "", "", "", ""]);
    }
}
