//! Logs in, with whichever methods both the host and the configuration allow.

use std::{collections::HashMap, path::PathBuf, time::Duration};

use russh::{
    MethodKind,
    client::{AuthResult, Handle, KeyboardInteractiveAuthResponse as Reply},
    keys::{self, Algorithm, HashAlg, PrivateKey, PrivateKeyWithHashAlg, agent::client::AgentClient},
};

use super::{
    Dialer, Error,
    config::Target,
    host_key::KeyCheck,
    identities::{Identities, Identity, Signer, identities},
    secrets::{Kind, Turn},
};
use crate::model::{clock, text};

/// Long enough to touch a hardware key or answer an agent's question.
pub const ANSWER_TIME: Duration = Duration::from_secs(60);
const MOST_QUESTIONS: usize = 10;

/// Keys whose passphrase has been given. Decrypting one is slow on purpose.
pub type Unlocked = tokio::sync::Mutex<HashMap<PathBuf, Result<PrivateKey, String>>>;

struct Login<'a> {
    handle: &'a mut Handle<KeyCheck>,
    target: &'a Target,
    dialer: &'a Dialer,
    /// What the host would accept next.
    offered: Vec<MethodKind>,
    done: bool,
    setbacks: Vec<String>,
    has_hardware_key: bool,
}

pub enum Ending {
    LoggedIn,
    /// The host would take a method that only the system's ssh has. With `or_password`, it would take a password instead.
    NeedsSsh {
        or_password: bool,
    },
}

/// `failure_of_ssh` is how the system's ssh has fared, if the login has been left to it already.
pub async fn log_in(
    handle: &mut Handle<KeyCheck>,
    target: &Target,
    dialer: &Dialer,
    failure_of_ssh: Option<&Error>,
) -> Result<Ending, Error> {
    let setbacks = failure_of_ssh.iter().map(ToString::to_string).collect();
    let mut login =
        Login { handle, target, dialer, offered: vec![], done: false, setbacks, has_hardware_key: target.pkcs11 };
    let first = answer(login.handle.authenticate_none(&target.user)).await?;
    login.note(first);
    let mut untried = target.methods.clone();
    while !login.done
        && let Some(next) = untried.iter().position(|method| login.offered.contains(method))
    {
        let method = untried.remove(next);
        match method {
            MethodKind::PublicKey => login.keys().await,
            MethodKind::Password => login.password().await,
            MethodKind::KeyboardInteractive => login.questions().await,
            _ => Ok(()),
        }
        .map_err(|error| match error {
            Error::Lost => {
                Error::Connect(format!("{}: it hung up during the login; see its MaxAuthTries", target.address))
            }
            other => other,
        })?;
        let is_foreign = match method {
            MethodKind::PublicKey => login.has_hardware_key && login.offered.contains(&method),
            _ => matches!(method, MethodKind::GssapiWithMic | MethodKind::HostBased),
        };
        if is_foreign && !login.done && failure_of_ssh.is_none() {
            let is_typed =
                |method: &MethodKind| matches!(method, MethodKind::Password | MethodKind::KeyboardInteractive);
            let or_password = untried.iter().any(|method| is_typed(method) && login.offered.contains(method));
            return Ok(Ending::NeedsSsh { or_password });
        }
    }
    if login.done {
        return Ok(Ending::LoggedIn);
    }
    let mut why = login.setbacks;
    why.push(format!("it offers {}", text::list(login.offered.iter().map(<&str>::from), 9)));
    why.dedup();
    Err(Error::Auth(format!("{}@{} refused the login: {}", target.user, target.address, why.join("; "))))
}

async fn answer<T, E>(request: impl Future<Output = Result<T, E>>) -> Result<T, Error> {
    let silent = || Error::Silent(format!("the login: no answer in {}", clock::show(ANSWER_TIME)));
    clock::within(ANSWER_TIME, request).await.ok_or_else(silent)?.map_err(|_| Error::Lost)
}

impl<'a> Login<'a> {
    /// Whether the host accepted that, as the whole login or as one part of it.
    fn note(&mut self, result: AuthResult) -> bool {
        match result {
            AuthResult::Success => self.done = true,
            AuthResult::Failure { remaining_methods, partial_success } => {
                self.offered = remaining_methods.to_vec();
                return partial_success;
            }
        }
        true
    }

    async fn keys(&mut self) -> Result<(), Error> {
        let mut agent = match &self.target.agent {
            Some(socket) => AgentClient::connect_uds(socket).await.ok(),
            None => None,
        };
        let held = match &mut agent {
            Some(agent) => agent.request_identities().await.unwrap_or_default(),
            None => vec![],
        };
        let Identities { usable, unusable, has_hardware_key } = identities(self.target, held);
        self.has_hardware_key |= has_hardware_key;
        let Target { user, algorithms, .. } = self.target;
        let mut tried = 0;
        for Identity { signer, public, certificate } in usable {
            let secret = match signer {
                Signer::Agent => None,
                Signer::File(secret) => Some(*secret),
                Signer::Locked(path) => match self.unlock(path).await {
                    Ok(secret) => Some(secret),
                    Err(why) => {
                        self.setbacks.push(why);
                        continue;
                    }
                },
            };
            let Some(public) = secret.as_ref().map(|secret| secret.public_key().clone()).or(public) else { continue };
            let mut kinds = vec![public.algorithm()];
            if public.algorithm().is_rsa() {
                let best = self.handle.best_supported_rsa_hash().await.ok().flatten();
                // A host that knows the longer hash knows the shorter. One that knows neither may still take SHA-1.
                let hashes = [best.unwrap_or(Some(HashAlg::Sha256)), Some(HashAlg::Sha256), None];
                kinds = hashes.map(|hash| Algorithm::Rsa { hash }).into();
            }
            let kind = kinds.into_iter().find(|kind| algorithms.allows_user(kind, certificate.is_some()));
            let hash = match kind.filter(|_| algorithms.is_long_enough(&public)) {
                Some(Algorithm::Rsa { hash }) => hash,
                Some(_) => None,
                None => {
                    let kind = public.algorithm();
                    self.setbacks
                        .push(format!("PubkeyAcceptedAlgorithms or RequiredRSASize rules out a key of {kind}"));
                    continue;
                }
            };
            let key = secret.map(|secret| PrivateKeyWithHashAlg::new(secret.into(), hash));
            let result = match (key, certificate, &mut agent) {
                (Some(key), None, _) => answer(self.handle.authenticate_publickey(user, key)).await,
                (Some(key), Some(cert), _) => answer(self.handle.authenticate_openssh_cert(user, key, cert)).await,
                (None, None, Some(agent)) => {
                    answer(self.handle.authenticate_publickey_with(user, public, hash, agent)).await
                }
                (None, Some(cert), Some(agent)) => {
                    answer(self.handle.authenticate_certificate_with(user, cert, hash, agent)).await
                }
                (None, _, None) => continue,
            };
            tried += 1;
            match result {
                // An agent may decline to sign.
                Err(Error::Lost) if !self.handle.is_closed() => {}
                result => {
                    self.note(result?);
                }
            }
            if self.done || !self.offered.contains(&MethodKind::PublicKey) {
                return Ok(());
            }
        }
        self.setbacks.insert(0, format!("it accepted no key ({tried} tried)"));
        self.setbacks.extend(unusable);
        Ok(())
    }

    async fn unlock(&self, path: PathBuf) -> Result<PrivateKey, String> {
        let mut unlocked = self.dialer.unlocked.lock().await;
        if let Some(known) = unlocked.get(&path) {
            return known.clone();
        }
        let name = path.display().to_string();
        let mut turn = self.dialer.secrets.turn(Kind::Passphrase, &name, self.target.batch).await;
        let key = loop {
            let Some(passphrase) = turn.next().await else {
                break Err(format!("{name} has a passphrase and is not in your agent: {}", turn.why()));
            };
            if let Ok(key) = keys::load_secret_key(&path, Some(&passphrase)) {
                break Ok(key);
            }
        };
        unlocked.entry(path).or_insert(key).clone()
    }

    /// A jump host has a password of its own. The fleet's is never offered to it.
    async fn password_turn(&self) -> Turn<'a> {
        let Target { user, address, batch, is_jump, .. } = self.target;
        match is_jump {
            true => self.dialer.secrets.turn(Kind::Jump, &format!("{user}@{address}"), *batch).await,
            false => self.dialer.secrets.turn(Kind::Login, user, *batch).await,
        }
    }

    async fn password(&mut self) -> Result<(), Error> {
        let mut turn = self.password_turn().await;
        while let Some(password) = turn.next().await {
            let result = answer(self.handle.authenticate_password(&self.target.user, password)).await?;
            if self.note(result) {
                turn.accepted();
                return Ok(());
            }
        }
        self.setbacks.push(turn.why());
        Ok(())
    }

    /// Keyboard-interactive. A password is remembered; anything else, such as a one-time code, is asked each time.
    async fn questions(&mut self) -> Result<(), Error> {
        let target = self.target;
        let mut turn = None;
        loop {
            let mut reply = answer(self.handle.authenticate_keyboard_interactive_start(&target.user, None)).await?;
            let mut gave_password = false;
            for _ in 0..MOST_QUESTIONS {
                let Reply::InfoRequest { instructions, prompts, .. } = &reply else { break };
                let mut answers = Vec::new();
                for prompt in prompts {
                    let words = prompt.prompt.to_lowercase();
                    let question = format!("{instructions} {}", prompt.prompt);
                    let lasting = !["one-time", "otp", "new"].iter().any(|word| words.contains(word));
                    answers.push(if words.contains("password") && lasting && !gave_password {
                        gave_password = true;
                        let turn = match &mut turn {
                            Some(turn) => turn,
                            none => none.insert(self.password_turn().await),
                        };
                        turn.next().await.ok_or_else(|| turn.why())
                    } else {
                        let question = format!("({}@{}) {}", target.user, target.address, question.trim());
                        let typed = if target.batch { None } else { self.dialer.prompter.secret(&question).await };
                        typed.ok_or_else(|| format!("it asks {:?}, which needs a terminal", prompt.prompt))
                    });
                }
                // An exchange cannot be left half way, and a made-up answer would count against the account.
                let refused = |why| Error::Auth(format!("{}@{} refused the login: {why}", target.user, target.address));
                let answers = answers.into_iter().collect::<Result<_, _>>().map_err(refused)?;
                reply = answer(self.handle.authenticate_keyboard_interactive_respond(answers)).await?;
            }
            let accepted = self.note(match reply {
                Reply::Success => AuthResult::Success,
                Reply::Failure { remaining_methods, partial_success } => {
                    AuthResult::Failure { remaining_methods, partial_success }
                }
                Reply::InfoRequest { .. } => return Err(Error::Auth(format!("{} asks without end", target.address))),
            });
            if accepted {
                if let Some(turn) = turn {
                    turn.accepted();
                }
                return Ok(());
            }
            if !gave_password {
                return Ok(());
            }
        }
    }
}
