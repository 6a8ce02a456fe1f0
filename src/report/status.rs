//! A survey as `upkeel status` shows it.

use serde::Serialize;

use super::table;
use crate::{
    facts::{JobPhase, JobRecord, Lock, Survey},
    model::{Host, Role, Version, text},
};

#[derive(Serialize)]
pub struct Status<'a> {
    hosts: Vec<Row<'a>>,
    lock: Option<&'a Lock>,
    /// Why the API could not be asked.
    api_error: Option<&'a String>,
    backups: Vec<Backup<'a>>,
    trial: Option<Trial<'a>>,
}

#[derive(Serialize)]
struct Trial<'a> {
    version: Version,
    /// A minor release, as in `1.32`.
    emulates: String,
    /// `None` for one that was begun by hand.
    since: Option<jiff::Timestamp>,
    hosts: Vec<&'a String>,
}

impl<'a> Trial<'a> {
    fn of(survey: &'a Survey) -> Option<Self> {
        let tried = || survey.reachable().filter(|(_, facts)| facts.trial().is_some());
        let emulated = tried().flat_map(|(_, facts)| facts.manifests.values()).find_map(|pod| pod.emulates)?;
        Some(Self {
            version: survey.trial()?,
            emulates: emulated.minor_release(),
            since: tried().filter_map(|(_, facts)| Some(facts.trial_record.as_ref()?.since)).min(),
            hosts: tried().map(|(host, _)| host).collect(),
        })
    }
}

#[derive(Serialize)]
struct Backup<'a> {
    name: &'a str,
    taken: jiff::Timestamp,
    hosts: Vec<&'a String>,
}

#[derive(Serialize)]
struct TakenOut<'a> {
    reason: &'a str,
    by: &'a str,
    since: jiff::Timestamp,
}

#[derive(Serialize)]
struct Row<'a> {
    host: &'a str,
    role: Role,
    node: Option<&'a String>,
    kubelet: Option<Version>,
    api_server: Option<Version>,
    /// The minor release that the API server says it emulates.
    emulates: Option<String>,
    ready: Option<bool>,
    cordoned: Option<bool>,
    out: Option<TakenOut<'a>>,
    /// When `host remove` took it out of the cluster.
    removed: Option<jiff::Timestamp>,
    problems: Vec<String>,
    /// Those that are running or ended badly.
    jobs: Vec<&'a JobRecord>,
    unfinished: Vec<String>,
}

impl<'a> Status<'a> {
    pub fn new(hosts: &[&'a Host], survey: &'a Survey) -> Self {
        let servers = survey.cluster.iter().flat_map(|cluster| cluster.api_servers.values().flatten());
        let newest = servers.map(|server| server.emulates.unwrap_or(server.version)).max();
        let hosts = hosts.iter().map(|host| Row::new(host, survey, newest)).collect();
        let holders = |name| {
            survey.reachable().filter(|(_, facts)| facts.backups.contains_key(name)).map(|(host, _)| host).collect()
        };
        let backups =
            survey.backups().into_iter().map(|(name, taken)| Backup { name, taken, hosts: holders(name) }).collect();
        Self { hosts, lock: survey.lock(), api_error: survey.cluster.as_ref().err(), backups, trial: Trial::of(survey) }
    }

    /// Whether the API answered, and every host that is meant to.
    pub fn is_complete(&self, survey: &Survey) -> bool {
        self.api_error.is_none()
            && self
                .hosts
                .iter()
                .all(|row| survey.host(row.host).is_some() || row.out.is_some() || row.removed.is_some())
    }

    pub fn render(&self) -> String {
        let version = |version: Option<Version>| version.map_or("-".into(), String::from);
        let cells = |row: &Row| {
            let ready = row.ready.map(|ready| if ready { "Ready" } else { "NotReady" }.to_owned());
            let state = ready.into_iter().chain(row.cordoned.filter(|&cordoned| cordoned).map(|_| "cordoned".into()));
            let state = state.chain(row.out.as_ref().map(|_| "out".into()));
            let state = state.chain(row.removed.map(|time| format!("removed at {time:.0}")));
            let node = row.node.cloned().unwrap_or("-".into());
            let state = state.chain(row.problems.iter().cloned()).collect::<Vec<_>>().join("; ");
            let mut server = version(row.api_server);
            server.extend(row.emulates.iter().map(|old| format!(" as {old}")));
            [row.host.into(), row.role.name().into(), node, version(row.kubelet), server, state]
        };
        let mut lines =
            vec![table(["HOST", "ROLE", "NODE", "KUBELET", "API SERVER", "STATE"], self.hosts.iter().map(cells))];
        lines.extend(self.api_error.map(|why| format!("The API could not be asked: {why}")));
        lines.push(self.lock.map_or("Lock: free".into(), |lock| {
            let life =
                lock.silent_seconds.map_or("its holder is gone".into(), |silent| format!("last heard {silent}s ago"));
            format!("Lock: held by {} since {}; {life}", lock.holder, lock.started)
        }));
        if let Some(Trial { version, emulates, since, hosts }) = &self.trial {
            let since = since.map(|time| format!(", since {time}")).unwrap_or_default();
            lines.push(format!(
                "Trial: {version} runs as {emulates} on {}{since}. `upkeel upgrade` finishes it, and `upkeel rollback` undoes it",
                text::list(hosts, 5)
            ));
        }
        for Backup { name, taken, hosts } in &self.backups {
            lines.push(format!("Backup: {name}, taken {taken}, on {}", text::list(hosts, 5)));
        }
        for row in &self.hosts {
            if let Some(TakenOut { reason, by, since }) = &row.out {
                lines.push(format!("Out: {}: {reason} (by {by}, since {since:.0})", row.host));
            }
            for job in &row.jobs {
                let state = match job.phase {
                    JobPhase::Running => "is running",
                    JobPhase::Lost => job.trouble.as_deref().unwrap_or("was lost"),
                    JobPhase::Finished => job.trouble.as_deref().unwrap_or("finished"),
                };
                lines.push(format!("Job: {}: {} {state}", row.host, job.step));
            }
            lines.extend(row.unfinished.iter().map(|what| format!("Unfinished: {}: {what}", row.host)));
        }
        lines.join("\n")
    }
}

impl<'a> Row<'a> {
    fn new(host: &'a Host, survey: &'a Survey, newest: Option<Version>) -> Self {
        let removal = survey.removal(&host.name);
        let facts = survey.host(&host.name).filter(|_| removal.is_none());
        let (node_name, node) = survey.node_of(&host.name).unzip();
        let server = survey.cluster.as_ref().ok().and_then(|cluster| cluster.api_servers.get(&host.name));
        let silence =
            survey.hosts.get(&host.name).and_then(|answer| answer.as_ref().err()).filter(|_| removal.is_none());
        let mut problems = Vec::from_iter(silence.map(|why| format!("{}{}", why.message, why.stranded.describe())));
        let trouble = server.and_then(|server| server.as_ref().map_or_else(Some, |server| server.unready.as_ref()));
        problems.extend(trouble.map(|why| format!("API server: {why}")));
        let unready = node.iter().flat_map(|node| &node.components).filter(|(_, pod)| !pod.ready);
        problems.extend(unready.map(|(name, _)| format!("{name} is not ready")));
        let kubelet = node.and_then(|node| node.kubelet).or(facts.and_then(|facts| facts.running_kubelet));
        let api_server = server.and_then(|server| Some(server.as_ref().ok()?.version));
        let mut unfinished = Vec::new();
        for (work, journal) in facts.iter().flat_map(|facts| &facts.journals) {
            let at = journal.unfinished().next().map_or("between steps".into(), |key| format!("at {key}"));
            unfinished.push(format!("{work} is {at}"));
        }
        unfinished.extend(
            facts.and_then(|facts| facts.restoring.as_ref()).map(|record| format!("a restore of {}", record.backup)),
        );
        for (what, version) in [("API server", api_server), ("kubelet", kubelet)] {
            let behind = newest.filter(|newest| version.is_some_and(|version| version < *newest));
            unfinished.extend(behind.map(|newest| format!("its {what} is behind {newest}")));
        }
        unfinished
            .extend(node.filter(|node| node.drained_by_us).map(|_| "upkeel drained it and has not put it back".into()));
        unfinished.extend(removal.and(node).map(|_| "its Node is left, which `upkeel host remove` deletes".into()));
        let jobs = facts.iter().flat_map(|facts| &facts.jobs);
        Self {
            host: &host.name,
            role: host.role,
            node: facts.and_then(|facts| facts.node_name.as_ref()).or(node_name),
            kubelet,
            api_server,
            emulates: server.and_then(|server| server.as_ref().ok()?.emulates).map(Version::minor_release),
            ready: node.map(|node| node.ready),
            cordoned: node.map(|node| node.cordoned),
            out: node.and_then(|node| node.out()).map(|out| TakenOut {
                reason: &out.reason,
                by: &out.by,
                since: out.since,
            }),
            removed: removal.map(|removal| removal.when),
            problems,
            jobs: jobs.filter(|job| job.phase != JobPhase::Finished || job.trouble.is_some()).collect(),
            unfinished,
        }
    }
}
