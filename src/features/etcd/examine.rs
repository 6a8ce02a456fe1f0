//! What a host has kept from before an upgrade.

use std::time::Duration;

use futures::{StreamExt, stream};
use serde_json::Value;

use crate::{
    cluster::Cluster,
    facts::{Records, Reissued, RestorePoint, Survey},
    host::{Error, Fleet, Remote, bounded, certificates, decode, feature_script, fingerprints, manifest, split},
    model::{Program, Version},
    survey::HOSTS_AT_ONCE,
};

/// Long enough to hash a full-sized snapshot on a slow disk.
const EXAMINING_TIME: Duration = Duration::from_secs(600);

/// Examines one backup on every host, and what has happened in the cluster since.
pub async fn restore_point(fleet: &Fleet, cluster: &Cluster, survey: &Survey, name: String) -> RestorePoint {
    let examine =
        async |remote: &Remote| (remote.name().to_owned(), bounded(EXAMINING_TIME, remote.examine(&name)).await);
    let remotes = stream::iter(survey.reachable().filter_map(|(host, _)| fleet.get(host)));
    let hosts = remotes.map(&examine).buffer_unordered(HOSTS_AT_ONCE).collect().await;
    let mut point = RestorePoint {
        name,
        now: jiff::Timestamp::now(),
        hosts,
        since: None,
        altered: vec![],
        etcd_version: cluster.etcd_version().await,
    };
    if let Some((_, taken)) =
        survey.backups().into_iter().find(|(name, _)| **name == point.name && survey.cluster.is_ok())
    {
        let revision = point.backups().filter_map(|(_, backup)| backup.revision).min();
        let (since, altered) =
            tokio::join!(cluster.written_since(taken, revision), cluster.edited_since(point.objects(), taken));
        point.since = since.ok();
        point.altered = altered;
    }
    point
}

impl Remote {
    /// Reads and verifies the backup and the kept programs of this name.
    pub async fn examine(&self, name: &str) -> Result<Records, Error> {
        parse(&self.call(&feature_script!("etcd/examine", after "describe", after "programs").arg(name)).await?)
            .map_err(Error::Host)
    }
}

fn parse(text: &str) -> Result<Records, String> {
    let mut records = Records::default();
    for line in text.lines() {
        let (key, rest) = split(line);
        let (first, second) = split(rest);
        let program = Program::ALL.into_iter().find(|program| program.name() == first);
        match (key, &mut records.backup, &mut records.kept) {
            ("backup" | "kept", ..) if rest != "1" => {
                return Err(format!("its record has the format {rest:?}, and this upkeel reads 1"));
            }
            ("backup", backup, _) => *backup = Some(Default::default()),
            ("kept", _, kept) => *kept = Some(Default::default()),
            ("edited", ..) => records.edited.extend([rest.to_owned()]),
            ("snapshot", Some(backup), _) => backup.snapshot = second.parse().ok().map(|size| (first.into(), size)),
            ("status", Some(backup), _) => {
                let status: Value = serde_json::from_str(&decode(rest)).unwrap_or_default();
                backup.revision = status.get("revision").and_then(Value::as_u64);
            }
            ("credential", Some(backup), _) => backup.reissued.extend(reissued(first, second)),
            ("damaged", Some(backup), _) => backup.damaged = true,
            ("authority", Some(backup), _) => backup.authorities = fingerprints(rest),
            ("changed", Some(backup), _) => backup.changed.extend([rest.to_owned()]),
            ("manifest", Some(backup), _) => {
                let pod = manifest::parse(first, &decode(second));
                backup
                    .manifests
                    .insert(first.into(), pod.map_err(|why| format!("the backup's {first}.yaml is damaged: {why}"))?);
            }
            ("image", Some(backup), _) => {
                if let Some(pod) = backup.manifests.get_mut(first) {
                    pod.image_id = Some(split(second).0.into());
                }
            }
            ("objects", Some(backup), _) => {
                let list: Value = serde_json::from_str(&decode(rest)).unwrap_or_default();
                backup.objects =
                    list.get("items").and_then(Value::as_array).ok_or("the backup's objects.json is damaged")?.clone();
            }
            ("version", _, Some(kept)) => kept.programs.extend(program.map(|program| (program, Version::find(second)))),
            ("package", _, Some(kept)) => kept.packages.extend(program),
            ("configuration", _, Some(kept)) => kept.configuration_differs = true,
            _ => {}
        }
    }
    Ok(records)
}

/// `both` is the backup's certificate and the present one. `None` if they stand for the same user and groups.
fn reissued(both: &str, files: &str) -> Option<Reissued> {
    let read = |encoded: &str| {
        let pem = certificates(encoded).into_iter().next()?;
        let certificate = pem.parse_x509().ok()?;
        Some((certificate.subject().to_string(), certificate.validity.not_after.timestamp()))
    };
    let (earlier, present) = both.split_once(',')?;
    let ((before, ends), (now, _)) = (read(earlier)?, read(present)?);
    let ends = jiff::Timestamp::from_second(ends).ok()?;
    (before != now).then(|| Reissued { files: files.split(' ').map(String::from).collect(), before, now, ends })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_that_cannot_be_trusted_is_an_error() {
        for text in ["backup 2", "kept ", "backup 1\nobjects e30=", "backup 1\nmanifest etcd W10="] {
            assert!(parse(text).is_err(), "{text}");
        }
        let records = parse("snapshot a 1\nkept 1\nversion kubelet\nversion kubeadm v1.32.3 \n").unwrap();
        let kept = records.kept.unwrap();
        assert!(records.backup.is_none() && kept.programs[&Program::Kubelet].is_none());
        assert_eq!(kept.version(Program::Kubeadm), Some(Version::new(1, 32, 3)));
    }
}
