//! Whether the new kubelet will start on the host as it is: swap, cgroups and the runtime.

use serde_json::Value;

use super::Review;
use crate::{
    facts::{HostInspection, KUBEADMS_KUBELET_CONFIG},
    features::upgrade::{edits::kubelet::effective, gates, releases::RELEASES},
    model::{Host, Severity, text},
};

/// A setting of the kubelet's configuration after the upgrade, unless a patch sets it. `shared` is the ConfigMap's.
pub fn next_setting<'a>(host: &'a HostInspection, shared: &'a Value, name: &str) -> Option<&'a Value> {
    effective(&host.kubelet_config, if host.reads_kubeadms_file() { shared } else { &Value::Null }, name)
}

pub fn check(review: &mut Review) {
    let inspected = review.inspected();
    kubelet(review, &inspected);
    system_verification(review, &inspected);
    selinux(review, &inspected);
}

/// Only pods that run show this, so no rehearsal can.
fn selinux(review: &mut Review, inspected: &[(&Host, &HostInspection)]) {
    let needs = review.needs();
    let since = RELEASES.selinux_mount;
    let Some(inspection) = needs.survey.inspection.as_ref().filter(|_| needs.hop.target >= Some(since)) else { return };
    let sets = gates::sets(&gates::settings(inspection));
    for (host, _) in inspected.iter().filter(|(host, inspection)| inspection.selinux && needs.kubelet(host)) {
        let own = sets.get(&(Some(&host.name), "kubelet")).or(sets.get(&(None, "kubelet")));
        let is_old = needs.survey.node(&host.name).is_some_and(|node| node.kubelet < Some(since));
        if is_old && !own.is_some_and(|set| set.turns_off("SELinuxMount")) {
            let message = format!(
                "it has SELinux, and from {} pods with different labels cannot share a volume on one Node",
                since.minor_release()
            );
            let fix = "find such pods with the controller manager's selinux-warning-controller, and give them seLinuxChangePolicy: Recursive";
            review.warn(host, message, fix);
        }
    }
}

/// kubeadm's preflight refuses cgroup v1 by itself, whatever the kubelet has been told.
fn system_verification(review: &mut Review, inspected: &[(&Host, &HostInspection)]) {
    let needs = review.needs();
    let Some(target) = needs.hop.target.filter(|target| *target >= RELEASES.cgroup_v1_refused) else { return };
    let options = needs.kubeadm_options();
    let covers_it = |name: &String| name.eq_ignore_ascii_case("SystemVerification") || name.eq_ignore_ascii_case("all");
    if options.ignore_preflight_errors.iter().any(covers_it)
        || options.skip_phases.iter().any(|phase| phase == "preflight")
    {
        return;
    }
    for (host, inspection) in inspected {
        if inspection.cgroup_v1 && needs.kubeadm(host) {
            let message = format!("it uses cgroup v1, so the SystemVerification check of kubeadm {target} will fail");
            review.block(host, message, "boot it with cgroup v2, or pass --allow SystemVerification");
        }
    }
}

fn kubelet(review: &mut Review, inspected: &[(&Host, &HostInspection)]) {
    let needs = review.needs();
    let (Some(settings), Some(target)) = (review.settings(), needs.hop.target) else { return };
    for (host, inspection) in inspected.iter().filter(|(host, _)| needs.kubelet(host)) {
        let setting = |flag: &str, name: &str| {
            let configured =
                next_setting(inspection, &settings.kubelet, name).map(|value| value.to_string().replace('"', ""));
            inspection.kubelet_flag(flag).map(str::to_owned).or(configured)
        };
        // What a patch sets is the admin's own answer.
        let refuses = |flag: &str, name: &str| {
            let is_patched = inspection.reads_kubeadms_file() && needs.hop.patched_kubelet_settings.contains(name);
            !is_patched && setting(flag, name).as_deref() != Some("false")
        };
        let place = match inspection.kubelet_config_file.as_str() {
            "" | KUBEADMS_KUBELET_CONFIG => String::new(),
            file => format!(" in {file}"),
        };
        if inspection.swap && refuses("--fail-swap-on", "failSwapOn") {
            let message = "swap is on, and the kubelet will refuse to start";
            let fix = format!("turn swap off, or set failSwapOn: false{place}");
            review.block(host, message, fix);
        }
        if inspection.cgroup_v1 && target >= RELEASES.cgroup_v1_refused && refuses("--fail-cgroupv1", "failCgroupV1") {
            let fix = format!(
                "boot it with cgroup v2, or set failCgroupV1: false{place} and pass --allow SystemVerification"
            );
            review.block(host, format!("it uses cgroup v1, which the kubelet of {target} refuses"), fix);
        }
        if inspection.no_cri {
            let fix = "take cri out of disabled_plugins in its configuration; `ctr plugins ls` shows its state";
            review.block(host, "containerd's CRI plugin is not running, so the kubelet cannot start", fix);
        }
        if !inspection.missing_network_plugins.is_empty() {
            let message = format!(
                "the pods' network needs the CNI program {}, which containerd cannot find, so no pod can start or be removed",
                text::list(&inspection.missing_network_plugins, 5)
            );
            review.block(host, message, "install it again in the bin_dir that containerd's configuration names");
        }
        if let Some(crio) = inspection.crio.filter(|crio| target.minors_ahead_of(*crio) > 0) {
            let message = format!("CRI-O {crio} is made for an older Kubernetes than {target}");
            review.warn(host, message, "upgrade it in a hook after the drain");
        }
        let driver = setting("--cgroup-driver", "cgroupDriver").unwrap_or_else(|| "cgroupfs".into());
        // From 2.0 containerd tells the kubelet which driver to use.
        let present = needs.survey.host(&host.name).and_then(|facts| facts.containerd);
        let wanted =
            needs.options.inventory.containerd.filter(|wanted| needs.upkeep.runtime(host) || present == Some(*wanted));
        if let Some(containerd) = wanted.or(inspection.containerd).filter(|version| version.major < 2) {
            let shared = settings.kubelet.get("cgroupDriver").and_then(Value::as_str).unwrap_or("cgroupfs");
            if let Some(systemd) = inspection.systemd_cgroups.filter(|systemd| *systemd != (driver == "systemd")) {
                let message = format!(
                    "containerd has SystemdCgroup = {systemd}, and the kubelet will have cgroupDriver {driver} (the ConfigMap says {shared})"
                );
                review.block(host, message, "make the two agree");
            }
            if target >= RELEASES.containerd_1_deprecated {
                let severity =
                    if target >= RELEASES.containerd_1_refused { Severity::Blocker } else { Severity::Warning };
                let message = format!("containerd {containerd} is too old for {target}");
                let fix = "upgrade to containerd 2, as with containerd = \"VERSION\" under [runtime]";
                review.report(severity, host, message, fix);
            }
        }
    }
}
