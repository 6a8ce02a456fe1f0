//! Reads what a host says about itself.

use std::collections::{BTreeMap, BTreeSet};

use sha2::{Digest, Sha256};
use x509_parser::pem::Pem;

use super::{Error, Remote, TOP, decode, manifest, script, value};
use crate::{
    facts::{HostFacts, JobPhase, JobRecord, Lock, Removals, RestorePhase, Restoring, StaticPod, TrialRecord},
    model::{Journal, Manager, Parts, Program, Timings, Version, go_architecture},
};

impl Remote {
    pub async fn facts(&self) -> Result<HostFacts, Error> {
        let script =
            script!("facts", after "describe", after "runtime", after "programs", after "owner", after "parts");
        parse(&self.once(&script).await?).map_err(Error::Host)
    }

    /// Far quicker than all the facts, but with no image's ID.
    pub async fn manifests(&self) -> Result<BTreeMap<String, StaticPod>, Error> {
        parse(&self.once(&script!("manifest-facts", after "describe")).await?)
            .map(|facts| facts.manifests)
            .map_err(Error::Host)
    }

    pub async fn parts(&self) -> Result<Parts, Error> {
        parse(&self.once(&script!("part-facts", after "parts")).await?).map(|facts| facts.parts).map_err(Error::Host)
    }
}

pub fn split(text: &str) -> (&str, &str) {
    text.split_once(' ').unwrap_or((text, ""))
}

fn parse(text: &str) -> Result<HostFacts, String> {
    let mut facts = HostFacts::default();
    let mut made_from_manifest = BTreeMap::new();
    for line in text.lines() {
        let (key, rest) = split(line);
        let (first, second) = split(rest);
        match key {
            // An empty file is what a power cut leaves.
            "format" if !matches!(rest, "1" | "") => {
                return Err(format!("{TOP} was written by a newer upkeel (format {rest})"));
            }
            "hostname" => facts.hostname = rest.into(),
            "arch" => facts.arch = go_architecture(rest).into(),
            "os" => facts.os = rest.trim().into(),
            "kernel" => facts.kernel = rest.into(),
            "containerd" => facts.containerd = Version::find(rest),
            "timings" => facts.timings = Timings::parse(&decode(rest)),
            "removed" => facts.removals = Some(removals(&decode(rest))?),
            "missing" => facts.missing_tools.push(rest.into()),
            "identity" => facts.node_name = certificates(rest).first().and_then(node_name),
            "authority" => facts.authorities = fingerprints(rest),
            "path" | "version" | "package" | "read-only" => {
                let Some(program) = Program::ALL.into_iter().find(|program| program.name() == first) else { continue };
                let installed = facts.programs.entry(program).or_default();
                match key {
                    "path" => installed.path = second.into(),
                    "version" => installed.version = Version::find(second),
                    "read-only" => installed.read_only = true,
                    _ => {
                        let (manager, name) = split(second);
                        installed.manager = Manager::named(manager);
                        installed.package = installed.manager.map(|_| name.into());
                    }
                }
            }
            "running" => facts.running_kubelet = Version::find(rest),
            "part" => {
                let names = match first {
                    "mount" => &mut facts.parts.mounts,
                    "link" => &mut facts.parts.links,
                    "active" => &mut facts.parts.services,
                    "failed" => &mut facts.parts.failed_services,
                    _ => continue,
                };
                names.insert(second.into());
            }
            "runs-etcd" => facts.runs_etcd = true,
            "socket" => facts.runtime_socket = rest.into(),
            "runtime" => facts.images = Some(Default::default()),
            "image" => facts.images.get_or_insert_default().extend([(first.into(), second.into())]),
            "image-socket" if !rest.is_empty() && !is_same_socket(rest, &facts.runtime_socket) => {
                facts.image_service = Some(rest.into());
            }
            "container" => {
                let (image, origin) = split(second);
                facts.images_in_use.insert(image.into());
                if origin == "manifest" {
                    made_from_manifest.insert(first, image);
                }
            }
            "manifest" if !second.is_empty() => {
                let pod = manifest::parse(first, &decode(second))
                    .map_err(|why| format!("the {first} manifest is not a Pod: {why}"))?;
                facts.manifests.insert(first.into(), pod);
            }
            "backup" => facts.backups.extend(first.parse().ok().map(|taken| (second.to_owned(), taken))),
            "restore" => facts.restoring = Some(restoring(&decode(rest))),
            "trial" => facts.trial_record = Some(trial_record(first, &decode(second))?),
            "journal" => facts.journals.extend([(first.to_owned(), journal(&decode(second)))]),
            "job" => facts.jobs.push(job(first, second)),
            "generation" => {
                facts.generation = rest.parse().map_err(|_| format!("{TOP}/generation does not hold a number"))?
            }
            "lock" => facts.lock = read_lock(first, &decode(second)),
            _ => {}
        }
    }
    for (component, pod) in &mut facts.manifests {
        pod.image_id = made_from_manifest.get(component.as_str()).map(|image| image.to_string());
    }
    Ok(facts)
}

/// `/var/run` is a link to `/run`.
fn is_same_socket(one: &str, other: &str) -> bool {
    one.trim_start_matches("/var") == other.trim_start_matches("/var")
}

pub fn certificates(encoded: &str) -> Vec<Pem> {
    Pem::iter_from_buffer(decode(encoded).as_bytes()).map_while(Result::ok).collect()
}

pub fn fingerprints(encoded: &str) -> BTreeSet<String> {
    certificates(encoded).iter().map(|pem| hex::encode(Sha256::digest(&pem.contents))).collect()
}

fn restoring(text: &str) -> Restoring {
    let phase = serde_json::from_value(value(text, "phase").into()).unwrap_or(RestorePhase::Begun);
    Restoring { work: value(text, "work").into(), backup: value(text, "backup").into(), phase }
}

/// `stamp` is the one that the API server's manifest has now.
fn trial_record(stamp: &str, text: &str) -> Result<TrialRecord, String> {
    let read = || {
        Some(TrialRecord {
            version: value(text, "version").parse().ok()?,
            from: value(text, "from").parse().ok()?,
            since: value(text, "since").parse().ok()?,
            untouched: value(text, "stamp") == stamp,
            defaults: value(text, "defaults").parse().ok(),
        })
    };
    let record = read().filter(|_| value(text, "format") == "1");
    record.ok_or_else(|| format!("{TOP}/trial/record is damaged, or was written by a newer upkeel"))
}

fn removals(text: &str) -> Result<Removals, String> {
    let list = serde_json::from_str::<Removals>(text).ok().filter(|list| list.format == Removals::FORMAT);
    list.ok_or_else(|| format!("{TOP}/removed is damaged, or was written by a newer upkeel"))
}

fn node_name(pem: &Pem) -> Option<String> {
    let certificate = pem.parse_x509().ok()?;
    let name = certificate.subject().iter_common_name().next()?.as_str().ok()?;
    name.strip_prefix("system:node:").map(str::to_owned)
}

fn journal(text: &str) -> Journal {
    let mut journal = Journal::default();
    for line in text.lines() {
        match line.splitn(3, ' ').collect::<Vec<_>>()[..] {
            ["begun", _boot, key] => journal.begin(key),
            ["done", _boot, key] => journal.finish(key),
            ["note", _boot, json] => journal.note = serde_json::from_str(json).ok().or(journal.note),
            _ => {}
        }
    }
    journal
}

fn job(id: &str, rest: &str) -> JobRecord {
    let (phase, meta) = split(rest);
    let meta = decode(meta);
    JobRecord {
        id: id.into(),
        step: value(&meta, "step").into(),
        run: value(&meta, "run").into(),
        generation: value(&meta, "generation").parse().unwrap_or(0),
        locked: value(&meta, "generation") != "0",
        timeout_seconds: value(&meta, "timeout").parse::<u32>().unwrap_or(600).into(),
        grace_seconds: value(&meta, "grace").parse::<u32>().unwrap_or(30).into(),
        trouble: match (value(&meta, "outcome"), value(&meta, "status")) {
            ("", _) if phase == "lost" && value(&meta, "rebooted") == "yes" => {
                Some("was lost when the host went down".into())
            }
            ("", _) if phase == "lost" => Some("was stopped on the host, and left no result".into()),
            ("", _) | ("exited", "0") => None,
            ("exited", status) => Some(match value(&meta, "note") {
                "" => format!("exited with status {status}"),
                note => format!("failed: {note}"),
            }),
            ("timed_out", _) => Some(format!("timed out: {}", value(&meta, "note"))),
            _ => Some(format!("was cancelled: {}", value(&meta, "note"))),
        },
        phase: match phase {
            "running" => JobPhase::Running,
            "finished" => JobPhase::Finished,
            _ => JobPhase::Lost,
        },
    }
}

pub fn read_lock(silent: &str, text: &str) -> Option<Lock> {
    Some(Lock {
        run: value(text, "run").into(),
        generation: value(text, "generation").parse().ok()?,
        holder: value(text, "holder").into(),
        started: value(text, "started").into(),
        // A clock that was set back makes the age negative.
        silent_seconds: silent.parse::<i64>().ok().map(i64::unsigned_abs),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_step_begun_again_is_unfinished_again() {
        let journal = journal("begun b my stage/a\ndone b my stage/a\nbegun b s/b\ndone b s/b\nbegun c s/b\nbeg");
        assert_eq!(journal.unfinished().collect::<Vec<_>>(), ["s/b"]);
        assert!(journal.began_stage("my stage") && !journal.began_stage("my"));
    }

    #[test]
    fn the_trial_that_a_release_recorded_is_read() {
        for text in crate::fake::recorded("trial/record") {
            let record = trial_record(value(&text, "stamp"), &text).unwrap();
            assert_eq!([record.from, record.version].map(String::from), ["v1.32.3", "v1.33.4"]);
            assert!(record.untouched && record.defaults.is_some());
        }
    }

    #[test]
    fn a_newer_folder_is_refused() {
        assert!(parse("format 2").unwrap_err().contains("newer upkeel"));
        // That is `{"format":2}`.
        assert!(parse("removed eyJmb3JtYXQiOjJ9").unwrap_err().contains("newer upkeel"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn noise_never_gives_a_host_an_identity(text in "((identity|job|lock|path|image) \\PC{0,30}\n){1,8}") {
            prop_assert_eq!(parse(&text).unwrap().node_name, None);
        }

        #[test]
        fn a_manifest_that_is_noise_is_refused_by_name(noise in "\\PC{1,30}") {
            let refusal = parse(&format!("manifest etcd {noise}")).unwrap_err();
            prop_assert!(refusal.contains("the etcd manifest is not a Pod"));
        }
    }
}
