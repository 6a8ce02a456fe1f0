//! Spares a large fleet one `ssh -G` for each host. Hosts that the same blocks of the configuration apply to get the
//! same settings, apart from their names. ssh is asked about a few of each kind, and only if the first one's answer
//! foretells the next one's are the others' made from it.

use std::{collections::HashMap, ffi::OsString, sync::Arc};

use parking_lot::Mutex;
use sha1::{Digest, Sha1};
use tokio::sync::OnceCell;
use wildmatch::WildMatch;

use super::{Error, config::run_ssh};

/// What a host is to ssh: the name on the command line, and the address that an option gives it.
#[derive(Clone)]
pub struct Naming {
    pub name: String,
    pub address: Option<String>,
}

#[derive(Default)]
pub struct Answers {
    /// `None` if the configuration can tell hosts apart in a way that is not followed here.
    patterns: OnceCell<Option<Vec<WildMatch>>>,
    kinds: Mutex<HashMap<Kind, Arc<tokio::sync::Mutex<Known>>>>,
}

/// The options, whether the hosts have an address, and which patterns match their name and their address.
type Kind = (Vec<OsString>, bool, Vec<usize>, Vec<usize>);

#[derive(Default)]
enum Known {
    #[default]
    Nothing,
    One(Naming, String),
    /// A host and its answer, and the numbers of the lines that vary.
    Alike(Naming, String, Vec<usize>),
    Unlike,
}

impl Answers {
    /// What `ssh -G` prints for the host. `options` are all but the one for its address.
    pub async fn printed(&self, options: &[OsString], host: &Naming) -> Result<String, Error> {
        let all = host.options(options);
        let ask = || async { Ok(run_ssh(&all, &host.name).await?.0) };
        let Some(patterns) = self.patterns.get_or_try_init(|| patterns(&all, &host.name)).await? else {
            return ask().await;
        };
        let matching = |name: &str| -> Vec<usize> {
            let spellings = [name.to_owned(), name.to_lowercase()];
            let all = patterns.iter().flat_map(|pattern| spellings.iter().map(|name| pattern.matches(name)));
            all.enumerate().filter(|(_, matches)| *matches).map(|(index, _)| index).collect()
        };
        let kind = (options.to_vec(), host.address.is_some(), matching(&host.name), matching(host.dialled()));
        let known = self.kinds.lock().entry(kind).or_default().clone();
        let mut known = known.lock().await;
        match &*known {
            Known::Nothing => {
                let text = ask().await?;
                *known = Known::One(host.clone(), text.clone());
                Ok(text)
            }
            Known::One(first, _) if first.name == host.name => ask().await,
            Known::One(first, said) => {
                let text = ask().await?;
                let pairs = said.lines().zip(text.lines()).enumerate();
                let varying: Vec<usize> =
                    pairs.filter(|(_, (one, other))| one != other).map(|(index, _)| index).collect();
                let is_foretold =
                    foretell(first, said, &varying, host) == text && value(said, "canonicalizehostname") == "false";
                *known = if is_foretold { Known::Alike(first.clone(), said.clone(), varying) } else { Known::Unlike };
                Ok(text)
            }
            Known::Alike(first, said, varying) => {
                let text = foretell(first, said, varying, host);
                // A block may go by the HostName that an earlier one has given.
                let is_alike = matching(value(&text, "hostname")) == matching(value(said, "hostname"));
                drop(known);
                if is_alike { Ok(text) } else { ask().await }
            }
            Known::Unlike => {
                drop(known);
                ask().await
            }
        }
    }
}

impl Naming {
    fn dialled(&self) -> &str {
        self.address.as_ref().unwrap_or(&self.name)
    }

    pub fn options(&self, others: &[OsString]) -> Vec<OsString> {
        let own = self.address.iter().map(|address| format!("-oHostName={}", address.replace('%', "%%")).into());
        own.chain(others.iter().cloned()).collect()
    }
}

fn value<'a>(printed: &'a str, key: &str) -> &'a str {
    printed.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')).unwrap_or_default()
}

/// The patterns in every file that ssh says it reads.
async fn patterns(options: &[OsString], name: &str) -> Result<Option<Vec<WildMatch>>, Error> {
    let (_, log) = run_ssh(&[options, &["-v".into()]].concat(), name).await?;
    let mut patterns = Vec::new();
    for (_, file) in log.lines().filter_map(|line| line.split_once("Reading configuration data ")) {
        let Ok(text) = std::fs::read_to_string(file.trim_end()) else { return Ok(None) };
        for line in text.lines() {
            let mut words = line.split([' ', '\t', '=', ',', '"']).filter(|word| !word.is_empty());
            match words.next().map(str::to_lowercase).as_deref() {
                Some("match") if line.to_lowercase().contains("exec") => return Ok(None),
                Some("include") if line.contains('%') => return Ok(None),
                // A word that is no pattern only tells more hosts apart than need be.
                Some("host" | "match") => {
                    for word in words.map(|word| word.trim_start_matches('!')) {
                        patterns.extend([WildMatch::new(word), WildMatch::new(&word.to_lowercase())]);
                    }
                }
                _ => {}
            }
        }
    }
    Ok(Some(patterns))
}

/// `said` with `host` in the place of `first`, in the lines that vary.
fn foretell(first: &Naming, said: &str, varying: &[usize], host: &Naming) -> String {
    let lower = |naming: &Naming| naming.dialled().to_lowercase();
    let mut changes = vec![(lower(first), lower(host)), (first.name.clone(), host.name.clone())];
    let hostname = value(said, "hostname");
    let renamed = replace(hostname, &changes);
    // `%C`, without the jump host that newer releases add, and with it.
    for jump in ["", value(said, "proxyjump")] {
        let own = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let hash = |name: &str| {
            hex::encode(Sha1::digest([&own, name, value(said, "port"), value(said, "user"), jump].concat()))
        };
        changes.push((hash(hostname), hash(&renamed)));
    }
    let line = |(index, line): (usize, &str)| match line.split_once(' ').filter(|_| varying.contains(&index)) {
        Some(("host", _)) => format!("host {}\n", host.name),
        Some((key, rest)) => format!("{key} {}\n", replace(rest, &changes)),
        None => format!("{line}\n"),
    };
    said.lines().enumerate().map(line).collect()
}

/// Makes all the changes in one pass, with the longest first, so that none undoes another.
fn replace(text: &str, changes: &[(String, String)]) -> String {
    let mut result = String::new();
    let mut rest = text.chars();
    loop {
        let fitting = changes.iter().filter_map(|(from, to)| Some((rest.as_str().strip_prefix(from)?, to)));
        if let Some((after, to)) = fitting.min_by_key(|(after, _)| after.len()) {
            result.push_str(to);
            rest = after.chars();
        } else if let Some(letter) = rest.next() {
            result.push(letter);
        } else {
            return result;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Holds each answer to the real ssh's, and says how many kinds of host it took to be alike.
    async fn kinds_under(configuration: &str) -> usize {
        let folder = tempfile::tempdir().unwrap();
        let (file, included) = (folder.path().join("config"), folder.path().join("more"));
        std::fs::write(&included, "Host w1?\n  Port 2201\n").unwrap();
        std::fs::write(&file, format!("Include {}\n{configuration}", included.display())).unwrap();
        let (options, answers) = (["-F".into(), file.into()], Answers::default());
        let named = ["w1", "w2", "w3", "W4", "w10", "w11", "w12", "gpu1", "h", "10.0.0.7"].map(|name| (name, None));
        let addressed =
            [("a", "10.0.0.1"), ("b", "10.0.0.11"), ("c", "10.0.1.1"), ("d", "fe80::1%eth0"), ("e", "10.0.0.2")];
        for (name, address) in named.into_iter().chain(addressed.map(|(name, address)| (name, Some(address.into())))) {
            let host = Naming { name: name.into(), address };
            let real = run_ssh(&host.options(&options), name).await.unwrap().0;
            assert_eq!(answers.printed(&options, &host).await.unwrap(), real, "{name} under {configuration}");
        }
        let kinds = answers.kinds.lock();
        kinds.values().filter(|known| matches!(*known.try_lock().unwrap(), Known::Alike(..))).count()
    }

    #[tokio::test]
    async fn every_host_gets_what_ssh_itself_would_print() {
        let followed = [
            "",
            "Host * !gpu1\n  User ops\n  ControlPath /run/w1/%C\n  IdentityFile /keys/w1/%h\n",
            "Host w*\n  HostName %h.example\n  ControlPath /run/%r@%h:%p\nMatch host w3.example\n  Port 2203\n",
            "Match final all\n  User ops\nHost 10.0.1.*\n  Port 2202\n",
            "Host w2\n  HostName 10.9.9.9\nMatch originalhost w3,gpu*\n  ProxyJump bastion\n",
        ];
        for configuration in followed {
            assert!(kinds_under(configuration).await >= 2, "{configuration}");
        }
        assert_eq!(kinds_under("Match exec \"test %n = w3\"\n  Port 2204\n").await, 0);
    }
}
