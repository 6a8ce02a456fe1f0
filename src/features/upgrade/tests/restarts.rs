//! Which control planes restart once, and which hosts are drained.

use serde_json::json;

use crate::{
    features::upgrade::{checks::tests::Case, steps::kubeadm::Kubeadm},
    model::{Severity, source::Source, text},
    plan::Plan,
    playbook::{Playbook, Purpose},
};

const HOST: &str = "/inspection/hosts/master1/Ok";
const ONE_PASS: &str = "gate, drain, kubeadm-node, kubelet, uncordon, ready, health";

fn planned(change: impl FnOnce(&mut Case)) -> Plan {
    let mut case = Case::healthy();
    change(&mut case);
    case.plan()
}

fn with_playbook(text: &str) -> Plan {
    let source = Source::new("own.toml", &format!("extends = 'upgrade'\n{text}"));
    planned(|case| case.request.hop.playbook = Playbook::parse(&source, Purpose::Upgrade).unwrap())
}

fn steps(plan: &Plan, stage: &str) -> String {
    let own = plan.steps().filter(|(task, step)| task.host == "master1" && step.stage == stage);
    text::list(own.map(|(_, step)| &step.name), 99)
}

fn kubeadm(plan: &Plan) -> &Kubeadm {
    plan.inputs().into_iter().find(|(host, _)| *host == "master1").unwrap().1
}

fn said(plan: &Plan, check: &str) -> Vec<(Severity, String)> {
    let own = plan.findings.iter().filter(|finding| finding.check == check);
    own.map(|finding| (finding.severity, finding.message.clone())).collect()
}

fn assert_kubeadm_swaps(plan: &Plan, why: &str) {
    assert!(kubeadm(plan).restart.is_none() && steps(plan, "control-plane-kubelets").contains("kubelet"));
    assert!(said(plan, "restarts").iter().any(|(_, message)| message.contains(why)), "{:?}", plan.findings);
}

#[test]
fn a_control_plane_gets_its_kubelet_in_its_one_restart_and_points_it_at_its_own_api_server() {
    let plan = planned(|_| {});
    assert_eq!([steps(&plan, "control-planes"), steps(&plan, "control-plane-kubelets")], [ONE_PASS, ""]);
    let restart = kubeadm(&plan).restart.as_ref().unwrap();
    assert_eq!(restart.components(), ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"]);
    assert_eq!(restart.pointing, Some(("https://10.77.0.1:6443".into(), "https://10.77.0.11:6443".into())));
    assert!(restart.ahead.certificates == ["all"] && !plan.is_blocked());
}

#[test]
fn a_kubelet_that_could_meet_an_older_api_server_waits_for_a_second_pass() {
    let talking_to = |url: &str| planned(|case| case.set(HOST, "kubelet_server", url.into()));
    for own in ["https://127.0.0.1:6443", "https://10.77.0.11:6443"] {
        assert_eq!(kubeadm(&talking_to(own)).restart.as_ref().unwrap().pointing, None);
    }
    for other in ["https://127.0.0.1:8443", "https://proxy.example.com:6443"] {
        let plan = talking_to(other);
        assert_kubeadm_swaps(&plan, "its own API server");
        assert!(!plan.is_blocked(), "{:?}", plan.findings);
    }
    let gates = json!({"ControlPlaneKubeletLocalMode": false});
    assert_kubeadm_swaps(
        &planned(|case| case.set("/inspection/settings/Ok/cluster", "featureGates", gates)),
        "its own",
    );
}

#[test]
fn hooks_keep_their_places_unless_one_must_come_between_kubeadm_and_the_kubelet() {
    let hook = |place: &str| {
        format!("[[hook]]\n{place}\nname = '{}'\nrun = 'x'\n", place.replace(" = '", "-").replace('\'', ""))
    };
    let places = ["before = 'drain'", "before = 'kubeadm-node'", "after = 'kubelet'", "after = 'health'"];
    assert_eq!(
        steps(&with_playbook(&places.map(hook).concat()), "control-planes"),
        "gate, before-kubeadm-node, before-drain, drain, kubeadm-node, kubelet, after-kubelet, uncordon, ready, health, after-health"
    );
    for place in ["before = 'kubelet'", "after = 'kubeadm-node'"] {
        assert_kubeadm_swaps(&with_playbook(&hook(place)), "comes after kubeadm");
    }
}

#[test]
fn work_that_was_begun_in_two_passes_goes_on_in_two() {
    let journal = json!({"upgrade-v1.33.4": {"begun": ["control-plane-kubelets/drain"], "done": []}});
    let plan = planned(|case| case.set("/hosts/master1/Ok", "journals", journal));
    assert_eq!(steps(&plan, "control-planes"), "gate, kubeadm-node, health");
}

#[test]
fn only_a_patch_release_goes_without_drains() {
    let plan = |version: &str, no_drain: bool| {
        planned(|case| {
            case.aim_at(version);
            case.request.options.no_drain = no_drain;
        })
    };
    let drains = |plan: &Plan| plan.steps().filter(|(_, step)| step.name == "drain").count();
    let (usual, without) = (plan("1.32.9", false), plan("1.32.9", true));
    assert_eq!([drains(&usual), drains(&without)], [6, 0]);
    assert!(said(&usual, "no-drain")[0].1.contains("--no-drain would save 6 drains"));
    assert_eq!(said(&without, "no-drain"), [(Severity::Handled, "no host is drained".into())]);
    assert_eq!(said(&plan("1.33.4", true), "no-drain")[0].0, Severity::Blocker);
    assert_eq!(said(&plan("1.33.4", false), "no-drain"), []);
}
