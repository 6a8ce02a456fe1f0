//! What stands in the way of a change of settings, and what it does to each host.

use super::{
    Facts, difference,
    documents::Kind,
    fixed,
    gather::Obstacle,
    host_change::{API_SERVER, HostChange},
};
use crate::{
    action::Effect,
    facts::{COMPONENTS, Survey},
    model::{Answer, Program, Version, text},
    plan::{Check, Options, Review, checks::etcd_hazards},
};

const ENCRYPTION: &str = "--encryption-provider-config";

pub fn all() -> Vec<Check<Facts>> {
    let checks = [
        Check::firm("settled", settled),
        Check::firm("config", documents).of_the_arguments(),
        Check::firm("config", hosts),
        Check::allowable("config-edits", edits),
        Check::allowable("config-files", files),
        Check::allowable("encryption-order", encryption),
        Check::allowable("certificates", certificate),
        Check::allowable("etcd", etcd).passing(),
    ];
    checks.into_iter().map(Check::with_api).collect()
}

/// The one version that the ConfigMap, the control planes and their kubeadm are at, or why there is none.
pub fn settled_version(options: &Options, survey: &Survey) -> Answer<Version> {
    let configured = survey.cluster.as_ref()?.configured.ok_or("kubeadm-config names no version")?;
    if let Some(tried) = survey.trial() {
        return Err(format!("{tried} is on trial"));
    }
    for (host, facts) in survey.reachable() {
        let moves_versions =
            |work: &&String| ["upgrade-", "trial-", "rollback"].iter().any(|name| work.starts_with(name));
        if let Some(work) = facts.journals.keys().find(moves_versions) {
            return Err(format!("{work} is unfinished on {host}"));
        }
    }
    for host in options.inventory.control_planes() {
        let Some(facts) = survey.host(&host.name) else { continue };
        let mut running = COMPONENTS.iter().filter_map(|name| facts.manifests.get(*name)?.version());
        if let Some(other) = running.find(|version| *version != configured) {
            return Err(format!("{} runs {other}, and kubeadm-config says {configured}", host.name));
        }
        if facts.installed(Program::Kubeadm).is_none_or(|own| own.minors_ahead_of(configured) != 0) {
            return Err(format!("{} has no kubeadm of {}", host.name, configured.minor_release()));
        }
    }
    Ok(configured)
}

fn settled(review: &mut Review<Facts>) {
    if let Err(why) = settled_version(review.state.options, review.state.survey) {
        review.block(None, why, "finish the upgrade or roll it back first; `upkeel status` shows where it stands");
    }
}

fn documents(review: &mut Review<Facts>) {
    if let Err(Obstacle::Refused(mistakes)) = review.facts {
        for (message, fix) in mistakes {
            review.block(None, message, *fix);
        }
    }
    for (host, own) in selected(review) {
        for (component, file) in &own.manifests {
            let mut flags = fixed::changed_flags(&file.before, &file.after);
            flags.retain(|flag| fixed::is_fixed_flag(component, flag));
            if !flags.is_empty() {
                let message = format!("{component}'s {} cannot be changed in place", text::list(flags, 10));
                review.block(host, message, "leave that in extraArgs as the host has it");
            }
        }
    }
}

fn selected<'a>(review: &Review<'a, Facts>) -> Vec<(&'a String, &'a HostChange)> {
    let Ok(change) = review.facts else { return vec![] };
    review.state.selected().filter_map(|host| Some((&host.name, change.on(&host.name)?))).collect()
}

fn hosts(review: &mut Review<Facts>) {
    let change = match review.facts {
        Ok(change) => change,
        Err(Obstacle::Unknown(why)) => {
            return review.unknown(None, format!("the change could not be worked out: {why}"));
        }
        Err(_) => return,
    };
    for host in review.state.selected() {
        if let Some(Err(why)) = change.hosts.get(&host.name) {
            review.block(
                host,
                format!("its change could not be worked out: {why}"),
                "put that right, or leave it out with --exclude",
            );
        }
    }
    for (host, own) in selected(review) {
        for sentence in &own.overridden {
            review.warn(host, sentence, "remove that, if the document's value is to hold on this host too");
        }
        if own.is_empty() {
            continue;
        }
        let restarted = own.restarts_in_words();
        let drain = match &own.drained_for[..] {
            [] => "It is not drained".into(),
            names => format!("It is drained first, for {}", text::list(names, 10)),
        };
        let message = format!("its settings change:\n{}", difference::on_host(own).join("\n"));
        review.handle(host, message, format!("upkeel restarts {restarted}. {drain}"));
    }
    if change.texts.contains_key(&Kind::Proxy) {
        let lines = difference::of_settings(change.present.get(Kind::Proxy), change.wanted.get(Kind::Proxy));
        let message = format!("kube-proxy's settings change:\n{}", lines.join("\n"));
        review.handle(None, message, "upkeel restarts kube-proxy on each Node");
    }
}

fn edits(review: &mut Review<Facts>) {
    for (host, own) in selected(review) {
        for conflict in &own.conflicts {
            let message = format!("{conflict} was edited by hand, and the document changes it too");
            review.block(host, message, "make the two agree; allowing this keeps the hand edit");
        }
        if let Some(file) = &own.unreached {
            let read = if file.is_empty() { "no configuration file" } else { file };
            let message = format!("its kubelet reads {read}, which the KubeletConfiguration does not reach");
            review.block(host, message, "make the same change where that kubelet is set up, and allow this");
        }
    }
}

fn files(review: &mut Review<Facts>) {
    for (host, own) in selected(review) {
        for path in &own.missing_files {
            let message = format!("the new settings need {path}, which it does not have");
            review.about(path).block(host, message, "put it there first, as with a playbook's `copy` step");
        }
        for flag in &own.unmounted {
            let message = format!("{flag} names a file that is in none of the pod's mounts");
            review.about(crate::facts::flag_name(flag)).block(
                host,
                message,
                "add its folder to that component's extraVolumes",
            );
        }
    }
}

/// While the API servers differ, one may store what another cannot read, and so may one that is then put back.
fn encryption(review: &mut Review<Facts>) {
    let changes_it = |(_, own): &(&String, &HostChange)| {
        let file = own.manifests.get(API_SERVER);
        file.is_some_and(|file| fixed::changed_flags(&file.before, &file.after).iter().any(|flag| flag == ENCRYPTION))
    };
    if selected(review).iter().any(changes_it) {
        let message = format!("{ENCRYPTION} changes, so one API server may store Secrets that another cannot read");
        let fix = "see that the old and the new setup each read all that the other writes, as when `identity` is the first \
                   provider of a new file, and then allow this";
        review.block(None, message, fix);
    }
}

fn certificate(review: &mut Review<Facts>) {
    for (host, own) in selected(review) {
        if own.certificate.as_ref().is_some_and(|certificate| certificate.ends_sooner) {
            let message = "its API server's new certificate would end sooner than the present one, in a year";
            review.block(host, message, "upgrade to 1.31 or later first, whose kubeadm can keep its end");
        }
    }
}

fn etcd(review: &mut Review<Facts>) {
    let disrupted = review.hosts_with(|action| action.spec().effect == Effect::Disrupts);
    if disrupted.iter().any(|(host, _)| host.is_control_plane()) {
        etcd_hazards(review);
    }
}
