//! What `upkeel check` shows.

use std::collections::BTreeMap;

use jiff::civil::Date;

use super::{brief, plan, table};
use crate::{
    model::{Version, text},
    plan::standing::{EtcdState, Standing},
};

const UNKNOWN: &str = "unknown";

/// One cluster in full, or a row for each of several.
pub fn render(all: &[Standing], today: Date) -> String {
    if let [only] = all {
        return in_full(only, today);
    }
    let date = |date: Option<Date>| date.map_or(UNKNOWN.into(), |date| date.to_string());
    let row = |one: &Standing| {
        [
            one.cluster.clone(),
            one.version.map_or(UNKNOWN.into(), String::from),
            date(one.end_of_life),
            one.advice.route.first().cloned().unwrap_or("-".into()),
            date(one.certificate.as_ref().map(|first| first.ends)),
            format!("{} of {}", one.etcd.working, one.etcd.members),
            blockers(one).unwrap_or("-".into()),
        ]
    };
    table(["CLUSTER", "VERSION", "END OF LIFE", "NEXT", "CERTIFICATES END", "ETCD", "BLOCKED BY"], all.iter().map(row))
}

fn blockers(standing: &Standing) -> Option<String> {
    let blocking = standing.findings.iter().filter(|finding| finding.blocks);
    let checks: std::collections::BTreeSet<&String> = blocking.map(|finding| &finding.check).collect();
    (!checks.is_empty()).then(|| text::list(checks, 5))
}

fn in_full(standing: &Standing, today: Date) -> String {
    let Standing { cluster, advice, etcd, .. } = standing;
    let verdict = match blockers(standing) {
        Some(checks) => format!("Any upgrade of {cluster} would be blocked. See below for: {checks}."),
        None => format!("Nothing blocks {cluster} as it stands. `upkeel plan` also checks a target."),
    };
    let next = match advice.route.split_first() {
        None => format!("None: {}.", advice.why),
        Some((next, [])) => format!("--to {next}: {}.", advice.why),
        Some((next, rest)) => format!("--to {next}, and then {}: {}.", rest.join(", "), advice.why),
    };
    let certificate = standing.certificate.as_ref().map_or(UNKNOWN.into(), |first| {
        format!("The first ends on {}, {}: {} on {}.", first.ends, from(today, first.ends), first.path, first.host)
    });
    let lines = [
        ("Verdict", verdict),
        ("API servers", versions(&standing.api_servers)),
        ("Kubelets", versions(&standing.kubelets)),
        ("Support", support(standing, today)),
        ("Next version", next),
        ("Certificates", certificate),
        ("etcd", members(etcd)),
    ];
    let head = lines.iter().map(|(head, said)| format!("{:14}{said}\n", format!("{head}:"))).collect();
    let mut parts = vec![head, brief::add_ons(&standing.add_ons), plan::findings(&standing.findings)];
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}

fn versions(counts: &BTreeMap<Version, usize>) -> String {
    let each: Vec<String> = counts.iter().map(|(version, count)| format!("{count} at {version}")).collect();
    if each.is_empty() { UNKNOWN.into() } else { each.join(", ") }
}

fn support(standing: &Standing, today: Date) -> String {
    let as_of = format!("upkeel's dates are of {}, {}.", standing.support_as_of, from(today, standing.support_as_of));
    match standing.end_of_life {
        Some(end) if end < today => format!("It ended on {end}, {}. {as_of}", from(today, end)),
        Some(end) => format!("It ends on {end}, {}. {as_of}", from(today, end)),
        None => format!("Its end is not known. {as_of}"),
    }
}

fn members(etcd: &EtcdState) -> String {
    let Some(version) = etcd.version else { return UNKNOWN.into() };
    let members = text::count(etcd.members, "member");
    format!(
        "{} of {members} working, at {}, with {} MiB.",
        etcd.working,
        version.number(),
        etcd.bytes.div_ceil(1 << 20)
    )
}

fn from(today: Date, date: Date) -> String {
    let days = (date - today).get_days();
    let span = text::count(days.unsigned_abs() as usize, "day");
    match days {
        0 => "today".into(),
        1.. => format!("in {span}"),
        _ => format!("{span} ago"),
    }
}
