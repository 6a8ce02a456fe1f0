//! Each check, on a survey recorded from the six-node lab, with and without its fault.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{
    features::upgrade::{
        steps::{PatchEtcd, kubeadm::Kubeadm},
        tests::Request,
    },
    inventory::Inventory,
    model::{Severity::*, source::Source, *},
    plan::{Options, Plan},
    steps::Push,
};

pub struct Case {
    pub request: Request,
    pub survey: Value,
}

const MASTER: &str = "/inspection/hosts/master1/Ok";
const WORKER: &str = "/inspection/hosts/worker1/Ok";
const MEMBER: &str = "/inspection/etcd/master0/Ok";

impl Case {
    pub fn healthy() -> Self {
        let survey: Value = serde_json::from_str(include_str!("lab-survey.json")).unwrap();
        let hosts = "control_planes = ['master[0:2]']\nworkers = ['worker[0:2]']";
        let mut inventory = Inventory::parse(&Source::new("lab.toml", hosts)).unwrap();
        inventory.recipient = Some("age1".into());
        let mut request = Request::new(Options::new(inventory));
        let archive = request.hop.bundle.contents.archives[0].clone();
        let named = |name: &Value| Archive {
            images: vec![Image { name: name.as_str().unwrap().into(), ..archive.images[0].clone() }],
            ..archive.clone()
        };
        request.hop.bundle.contents.archives =
            survey["release"]["Ok"]["images"].as_array().unwrap().iter().map(named).collect();
        Self { request, survey }
    }

    /// Sets a value, adding its key if need be. A path that ends in `/-` appends.
    pub fn set(&mut self, base: &str, path: &str, value: Value) {
        let patch = json!([{"op": "add", "path": format!("{base}/{path}"), "value": value}]);
        json_patch::patch(&mut self.survey, &serde_json::from_value::<json_patch::Patch>(patch).unwrap()).unwrap();
    }

    fn get(&self, base: &str, path: &str) -> Value {
        self.survey.pointer(&format!("{base}/{path}")).unwrap().clone()
    }

    fn add_api_server_flag(&mut self, flag: &str) {
        self.set(MASTER, "manifest_files/1/pod/spec/containers/0/command/-", flag.into());
    }

    fn give_etcd_3_6(&mut self, flag: &str) {
        let container = "/inspection/renderings/master1/Ok/patched/etcd/spec/containers/0";
        self.set(container, "image", "registry.k8s.io/etcd:3.6.5-0".into());
        self.set(container, "command/-", flag.into());
    }

    pub fn aim_at(&mut self, version: &str) {
        self.request.hop.target = Some(version.parse().unwrap());
    }

    fn leave_one_host_on_cgroup_v1(&mut self) {
        self.aim_at("1.35.1");
        for (name, host) in self.survey["inspection"]["hosts"].as_object_mut().unwrap() {
            host["Ok"]["cgroup_v1"] = (name == "worker1").into();
        }
    }

    pub fn plan(&self) -> Plan {
        self.request.plan(&serde_json::from_value(self.survey.clone()).unwrap())
    }
}

type Fault = (&'static str, Severity, &'static str, fn(&mut Case));

fn budget(name: &str, never_allows: bool, pod: &str) -> Value {
    json!({"name": name, "never_allows": never_allows, "allowed": 0, "pods": [[pod, "worker1"]]})
}

const NODE: &str = "/cluster/Ok/nodes/worker1";

const FAULTS: &[Fault] = &[
    ("replicas", Warning, "default/db-0 has no other replica", |case| {
        case.set(NODE, "singletons", json!(["default/db-0"]))
    }),
    ("replicas", Warning, "only ready replica", |case| case.set(NODE, "last_replicas", json!(["default/db-0"]))),
    ("capacity", Warning, "counts against", |case| case.set(NODE, "cordoned", true.into())),
    ("capacity", Blocker, "no room", |case| {
        case.set(NODE, "evictable", json!({"millicores": 1, "bytes": 0, "pods": 0}))
    }),
    ("capacity", Blocker, "max_unavailable is 1", |case| {
        for node in ["worker0", "worker1"] {
            case.set(&format!("/cluster/Ok/nodes/{node}"), "cordoned", true.into());
        }
    }),
    ("selectors", Warning, "matches no pod", |case| {
        case.set("/cluster/Ok", "idle_selectors", json!([{"setting": "leave", "text": "a=b", "is_a_name": false}]))
    }),
    ("selectors", Blocker, "matches no pod", |case| {
        case.set("/cluster/Ok", "idle_selectors", json!([{"setting": "leave", "text": "a/b", "is_a_name": true}]))
    }),
    ("old-packages", Blocker, "in no repository", |case| {
        case.set("/hosts/worker1/Ok/programs/kubelet", "manager", "dnf".into());
        case.set("/inspection", "irreplaceable", json!({"worker1": "it is in no repository"}));
    }),
    ("capacity", Blocker, "is not known", |case| case.set(NODE, "unreadable_amounts", json!(["a/p requests cpu x"]))),
    ("host-fit", Warning, "CRI-O v1.32.1", |case| case.set(WORKER, "crio", "1.32.1".into())),
    ("runtime", Blocker, "no podman", |case| {
        case.set("/hosts/worker1/Ok", "runtime_socket", "/var/run/crio/crio.sock".into());
        case.set("/hosts/worker1/Ok", "missing_tools/-", "podman".into());
    }),
    ("packages", Blocker, "read-only", |case| case.set("/hosts/worker1/Ok", "programs/kubelet/read_only", true.into())),
    ("hand-edits", Handled, "--audit-log-maxage=9", |case| case.add_api_server_flag("--audit-log-maxage=9")),
    ("hand-edits", Blocker, "no patch can carry", |case| case.add_api_server_flag("stray")),
    ("hand-edits", Unknown, "could not render", |case| {
        case.set("/inspection/renderings", "master1", json!({"Err": "no"}))
    }),
    ("object-edits", Handled, "bring back RoleBinding kube-public/anonymous", |case| {
        let binding = json!({"kind": "RoleBinding", "metadata": {"namespace": "kube-public", "name": "anonymous"}});
        let object = json!({"phase": "bootstrap-token", "old": binding, "new": binding, "live": null});
        case.set("/inspection", "objects", json!({"Ok": [object]}));
    }),
    ("object-edits", Blocker, "runs mirror/coredns:1", |case| {
        let running = |image| json!({"spec": {"template": {"spec": {"containers": [{"name": "a", "image": image}]}}}});
        let [old, new, live] = ["k8s/coredns:1", "k8s/coredns:2", "mirror/coredns:1"].map(running);
        case.set("/inspection", "objects", json!({"Ok": [{"phase": "coredns", "old": old, "new": new, "live": live}]}));
    }),
    ("object-edits", Unknown, "could not be compared", |case| case.set("/inspection", "objects", json!({"Err": "no"}))),
    ("coredns", Blocker, "CoreDNSMigration fails: no", |case| {
        case.set("/inspection", "coredns_refusals", json!({"CoreDNSMigration": "no"}))
    }),
    ("newly-applied", Warning, "maxPods: 7", |case| {
        case.set(WORKER, "kubelet_config_file", "/var/lib/kubelet/config.yaml".into());
        case.set("/inspection/settings/Ok", "kubelet/maxPods", 7.into());
    }),
    ("newly-applied", Warning, "kube-apiserver does not run with yet: --profiling=false", |case| {
        let arguments = json!([{"name": "profiling", "value": "false"}]);
        case.set("/inspection/settings/Ok", "cluster/apiServer/extraArgs", arguments);
        for rendering in ["current", "target", "patched"] {
            let path = format!("{rendering}/kube-apiserver/spec/containers/0/command/-");
            case.set("/inspection/renderings/master1/Ok", &path, "--profiling=false".into());
        }
    }),
    ("kubelet-settings", Warning, "which your kubelet patches do not reach", |case| {
        case.set(WORKER, "kubelet_config_file", "/etc/kubernetes/kubelet-config.yaml".into());
        case.request.hop.patched_kubelet_settings.insert("maxPods".into());
    }),
    ("certificates", Handled, "would shorten", |case| {
        case.set(MASTER, "certificates/1/not_after", 4_900_000_000u64.into())
    }),
    ("flags", Blocker, "does not have the flag --feature-gates", |case| {
        let path = "patched/etcd/spec/containers/0/command/-";
        case.set("/inspection/renderings/master1/Ok", path, "--feature-gates=InitialCorruptCheck=true".into());
    }),
    ("flags", Blocker, "refuses --experimental-initial-corrupt-check beside", |case| {
        case.give_etcd_3_6("--feature-gates=InitialCorruptCheck=true")
    }),
    ("flags", Blocker, "refuses --experimental-watch-progress-notify-interval beside", |case| {
        case.give_etcd_3_6("--watch-progress-notify-interval=5s")
    }),
    ("flags", Blocker, "the gates of kube-proxy together: A needs B", |case| {
        case.set("/inspection/settings/Ok", "proxy/featureGates", json!({"A": true, "B": false}));
        case.set("/inspection/refusals/Ok", "together A=true,B=false", "A needs B".into());
    }),
    ("object-edits", Blocker, "ignores a patch for kubeproxydaemonset before 1.37", |case| {
        case.request.hop.bundle.patches.0.insert("kubeproxydaemonset.yaml".into(), "{}".into());
    }),
    ("host-fit", Warning, "it has SELinux", |case| {
        case.aim_at("1.37.1");
        case.set(WORKER, "selinux", true.into());
    }),
    ("release", Warning, "have never run 1.36", |case| case.aim_at("1.36.1")),
    ("etcd", Warning, "will be at v3.5.27, from which the step to v3.6.5 has had faults", |case| {
        case.set("/release/Ok", "images/0", "registry.k8s.io/etcd:3.6.5-0".into());
        case.request.options.inventory.sources.pull = true;
    }),
    ("flags", Warning, "ipvs", |case| {
        case.aim_at("1.35.1");
        case.set("/inspection/settings/Ok", "proxy/mode", "ipvs".into());
    }),
    ("kubelet-settings", Handled, "maxPods", |case| case.set(WORKER, "kubelet_config/maxPods", 7.into())),
    ("kubelet-settings", Unknown, "ConfigMaps", |case| case.set("/inspection", "settings", json!({"Err": "no"}))),
    ("manifest-defaults", Handled, "etcd.yaml", |case| {
        let image = case.get("/inspection/renderings/master1/Ok", "patched/etcd/spec/containers/0/image");
        case.set(MASTER, "manifest_files/0/pod/spec/containers/0/image", image);
        case.set(MASTER, "manifest_files/0/pod/spec/dnsPolicy", "ClusterFirst".into());
    }),
    ("manifest-folder", Blocker, "etcd.bak", |case| {
        case.set(MASTER, "manifest_files/-", case.get(MASTER, "manifest_files/0"));
        case.set(MASTER, "manifest_files/4/name", "etcd.bak".into());
    }),
    ("manifest-folder", Blocker, "immutable", |case| case.set(MASTER, "manifest_files/0/replaceable", false.into())),
    ("manifest-folder", Blocker, "watches /srv", |case| {
        case.set(MASTER, "kubelet_config/staticPodPath", "/srv".into())
    }),
    ("addons", Handled, "kube-proxy", |case| case.set("/cluster/Ok", "addons", json!({"coredns": "coredns:v1.11.3"}))),
    ("addons", Blocker, "cannot skip addon/coredns", |case| {
        case.aim_at("1.31.4");
        case.request.options.inventory.kubeadm.skip_phases.push("addon/coredns".into());
    }),
    ("coredns", Blocker, "v1.6.2-100", |case| case.set("/cluster/Ok", "addons/coredns", "coredns:v1.6.2-100".into())),
    ("coredns", Blocker, "is newer", |case| case.set("/cluster/Ok", "addons/coredns", "coredns:v1.99.0".into())),
    ("virtual-nodes", Handled, "ghost", |case| {
        case.set("/cluster/Ok", "virtual_nodes/ghost", json!({"kubelet": "v1.20.0"}))
    }),
    ("etcd", Blocker, "master2 does not answer", |case| case.set("/inspection/etcd", "master2", json!({"Err": "no"}))),
    ("etcd", Blocker, "ghost is on no control plane", |case| case.set(MEMBER, "members/9", "ghost".into())),
    ("etcd", Blocker, "learner", |case| case.set(MEMBER, "learners/-", "master2".into())),
    ("etcd", Blocker, "no leader", |case| case.set(MEMBER, "has_leader", false.into())),
    ("etcd", Blocker, "NOSPACE", |case| case.set(MEMBER, "alarms/-", "NOSPACE".into())),
    ("etcd", Blocker, "of its quota", |case| case.set(MEMBER, "size", 2_000_000_000.into())),
    ("etcd", Blocker, "to v3.6.5 is not safe", |case| {
        case.set("/release/Ok", "images/0", "registry.k8s.io/etcd:3.6.5-0".into())
    }),
    ("etcd", Warning, "two members", |case| case.set(MEMBER, "members", json!({"1": "a", "2": "b"}))),
    ("certificates", Blocker, "expired", |case| case.set(MASTER, "certificates/1/not_after", 5.into())),
    ("certificates", Blocker, "not valid before", |case| case.set(WORKER, "now", 5.into())),
    ("certificates", Warning, "ca.crt expires", |case| {
        case.set(MASTER, "certificates/0/not_after", (case.get(MASTER, "now").as_i64().unwrap() + 7 * 86400).into());
    }),
    ("certificates", Unknown, "could not be inspected", |case| {
        case.set("/inspection/hosts", "worker1", json!({"Err": "no"}))
    }),
    ("clock", Blocker, "s behind", |case| case.set(WORKER, "clock_offset_ms", (-700_000_000).into())),
    ("clock", Warning, "s ahead", |case| case.set(WORKER, "clock_offset_ms", 20_000.into())),
    ("disk", Blocker, "1 MiB free", |case| case.set(WORKER, "disks/images/free", (1 << 20).into())),
    ("disk", Blocker, "deletes images", |case| {
        case.set(WORKER, "disks/images", json!({"mount": "/data", "size": 100u64 << 30, "free": 10u64 << 30}));
        case.set(WORKER, "kubelet_config/imageGCHighThresholdPercent", 85.into());
    }),
    ("flags", Blocker, "--gone, which /etc/default/kubelet", |case| {
        case.set(WORKER, "kubelet_flags/-", json!(["--gone=1", "/etc/default/kubelet"]));
        case.set("/inspection/refusals/Ok", "--gone=", "unknown flag".into());
    }),
    ("flags", Blocker, "the kube-proxy ConfigMap", |case| {
        case.set("/inspection/settings/Ok", "proxy/featureGates", json!({"Old": true}));
        case.set("/inspection/refusals/Ok", "--feature-gates=Old=true", "unrecognized".into());
    }),
    ("flags", Blocker, "--cloud-provider", |case| case.add_api_server_flag("--cloud-provider=external")),
    ("flags", Unknown, "could not be asked", |case| case.set("/inspection", "refusals", json!({"Err": "no"}))),
    ("host-fit", Blocker, "swap is on", |case| {
        case.set(WORKER, "swap", true.into());
        case.set(WORKER, "kubelet_config/failSwapOn", true.into());
    }),
    ("host-fit", Blocker, "SystemdCgroup = true", |case| case.set(WORKER, "systemd_cgroups", true.into())),
    ("host-fit", Blocker, "CRI plugin", |case| case.set(WORKER, "no_cri", true.into())),
    ("host-fit", Blocker, "cgroup v1, which the kubelet", |case| case.leave_one_host_on_cgroup_v1()),
    ("host-fit", Blocker, "SystemVerification check", |case| {
        case.leave_one_host_on_cgroup_v1();
        case.set(WORKER, "kubelet_config/failCgroupV1", false.into());
    }),
    ("host-fit", Warning, "containerd v1.6.20 is too old", |case| case.aim_at("1.35.1")),
    ("release", Blocker, "a bad release", |case| case.aim_at("1.35.0")),
    ("release", Blocker, "newer than this upkeel knows", |case| case.aim_at("1.99.0")),
    ("removed-apis", Blocker, "a.io/v1beta1 things", |case| {
        case.set(
            "/inspection/deprecated_apis/master2/Ok",
            "-",
            json!({"api": "a.io/v1beta1 things", "removed_in": "v1.33.0"}),
        );
    }),
    ("removed-apis", Unknown, "metrics", |case| {
        case.set("/inspection/deprecated_apis", "master2", json!({"Err": "no"}))
    }),
    ("budgets", Blocker, "never allows a/p", |case| {
        case.set("/inspection/budgets/Ok", "-", budget("a/b", true, "a/p"))
    }),
    ("budgets", Warning, "at present", |case| case.set("/inspection/budgets/Ok", "-", budget("a/b", false, "a/p"))),
    ("budgets", Blocker, "two budgets", |case| {
        case.set("/inspection/budgets", "Ok", json!([budget("a/b", false, "a/p"), budget("a/c", false, "a/p")]));
    }),
    ("budgets", Warning, "every other Node is tainted", |case| {
        case.set("/inspection/budgets", "Ok", json!([budget("a/b", false, "a/p")]));
        ["worker0", "worker2"]
            .iter()
            .for_each(|node| case.set("/cluster/Ok/nodes", &format!("{node}/cordoned"), true.into()));
    }),
    ("health-job", Blocker, "denied", |case| case.set("/inspection/admission", "Ok", "denied".into())),
    ("health-job", Blocker, "every Node has a taint", |case| {
        case.request
            .options
            .selected
            .clone()
            .iter()
            .for_each(|node| case.set("/cluster/Ok/nodes", &format!("{node}/taints/-"), "gpu".into()));
    }),
    ("node-name", Blocker, "call itself other", |case| case.set("/hosts/worker1/Ok", "hostname", "Other".into())),
    ("floating-address", Blocker, "10.77.0.1,", |case| case.set(MASTER, "dialled", "10.77.0.1".into())),
    ("images", Blocker, "pause:3.6", |case| case.set(WORKER, "sandbox_image", "registry.k8s.io/pause:3.6".into())),
    ("manifests", Warning, "helm", |case| {
        case.set("/cluster/Ok", "unapplied/-", json!({"object": "x", "conflict": "helm"}))
    }),
    ("daemons", Warning, "the DaemonSet a/agent is not ready here already", |case| {
        case.set(NODE, "unready_daemons", json!(["a/agent"]))
    }),
    ("daemons", Warning, "the addon coredns is not ready already", |case| {
        case.set("/cluster/Ok", "unready_addons", json!(["coredns"]))
    }),
    ("resume", Handled, "did part", |case| {
        case.set("/hosts/master0/Ok", "journals/upgrade-v1.33.4", json!({"begun": ["a/b"], "done": []}))
    }),
];

#[test]
fn the_healthy_lab_gets_no_finding_and_no_remedy() {
    let plan = Case::healthy().plan();
    assert_eq!(plan.findings, []);
    let (calls, pushes) = (plan.inputs::<Kubeadm>(), plan.inputs::<Push>());
    assert!(!calls.is_empty() && !pushes.is_empty());
    assert!(calls.iter().all(|(_, call)| !call.options.force && call.options.skip_phases.is_empty()));
    assert!(pushes.iter().all(|(_, push)| push.patches.0.is_empty()));
}

#[test]
fn each_fault_is_found() {
    for (check, severity, says, fault) in FAULTS {
        let mut case = Case::healthy();
        fault(&mut case);
        let found = |case: &Case| {
            case.plan().findings.into_iter().find(|finding| finding.check == *check && finding.message.contains(says))
        };
        let finding =
            found(&case).unwrap_or_else(|| panic!("{check} does not say {says:?}: {:#?}", case.plan().findings));
        let blocks = matches!(severity, Blocker | Unknown);
        assert_eq!((finding.severity, finding.blocks), (*severity, blocks), "{finding:?}");
        let firm = super::all().iter().any(|known| known.name == *check && !known.may_allow);
        assert_eq!(finding.allow.is_some(), blocks && !firm, "{finding:?}");
        if let Some(narrow) = &finding.allow {
            case.request.options.allow.0 = vec![format!("{check}=something-else").parse().unwrap()];
            assert!(found(&case).unwrap().blocks, "{check} is allowed by another name");
            case.request.options.allow.0 = vec![narrow.parse().unwrap()];
            assert!(narrow.contains('=') && !found(&case).unwrap().blocks, "--allow {narrow}");
        }
        case.request.options.allow.0 = vec![check.parse().unwrap()];
        assert_eq!(found(&case).is_some_and(|finding| finding.blocks), blocks && firm, "{check} with --allow");
    }
}

#[test]
fn near_misses_are_not_reported() {
    let mut case = Case::healthy();
    case.set(WORKER, "swap", true.into());
    case.set(WORKER, "clock_offset_ms", 20_000.into());
    case.set(WORKER, "clock_error_ms", 19_000.into());
    case.set("/hosts/worker1/Ok", "hostname", "other".into());
    case.set(WORKER, "kubelet_flags/-", json!(["--hostname-override=worker1", "/etc/default/kubelet"]));
    case.set(MASTER, "manifest_files/0/pod/spec/dnsPolicy", "ClusterFirst".into());
    case.set(
        MASTER,
        "manifest_files/-",
        json!({"name": "vip.yaml", "sha256": "", "replaceable": false, "pod": {"metadata": {"name": "kube-vip"}}}),
    );
    case.set("/inspection/deprecated_apis/master2/Ok", "-", json!({"api": "later", "removed_in": "v1.34.0"}));
    assert_eq!(case.plan().findings, []);
}

#[test]
fn a_narrow_override_leaves_the_checks_other_findings_alone() {
    let mut case = Case::healthy();
    case.set("/inspection/budgets", "Ok", json!([budget("a/one", true, "a/p"), budget("a/two", true, "a/q")]));
    case.set("/release/Ok", "images/0", "registry.k8s.io/etcd:3.6.5-0".into());
    case.set(MEMBER, "alarms/-", "NOSPACE".into());
    case.request.options.allow.0 = ["budgets=a/one", "etcd=floor", "images"].map(|value| value.parse().unwrap()).into();
    let plan = case.plan();
    let left: Vec<&str> = plan.findings.iter().filter_map(|finding| finding.allow.as_deref()).collect();
    assert_eq!(left, ["etcd=alarm", "budgets=a/two"]);
    assert!(crate::report::plan::render(&plan).contains("or, to go on in spite of it: --allow budgets=a/two"));
}

#[test]
fn only_the_certificates_that_renewal_would_not_shorten_are_renewed() {
    let sole_renewals = |case: &Case| -> BTreeMap<String, Vec<String>> {
        let plan = case.plan();
        let calls = plan.inputs::<Kubeadm>().into_iter();
        calls.filter_map(|(host, call)| Some((host.into(), call.sole_renewals.clone()?))).collect()
    };
    let mut case = Case::healthy();
    assert!(sole_renewals(&case).is_empty());
    case.set(MASTER, "certificates/1/not_after", 4_900_000_000u64.into());
    let renewals = sole_renewals(&case);
    assert_eq!(Vec::from_iter(renewals.keys()), ["master1"]);
    let renews = |name: &str| renewals["master1"].iter().any(|renewed| renewed == name);
    assert!(renews("etcd-peer") && renews("admin.conf") && !renews("apiserver") && !renews("kubelet.conf"));

    case.request.options.inventory.kubeadm.renew_certificates = Some(true);
    assert!(sole_renewals(&case).is_empty());
    case.request.options.inventory.kubeadm.renew_certificates = Some(false);
    let renewals = sole_renewals(&case);
    assert!(renewals.len() == 3 && renewals.values().all(Vec::is_empty));

    // A cluster that issues certificates for 200 years renews that one too.
    case.request.options.inventory.kubeadm.renew_certificates = None;
    case.set("/inspection/settings/Ok", "cluster/certificateValidityPeriod", "1752000h0m0s".into());
    assert!(sole_renewals(&case).is_empty());
}

#[test]
fn an_etcd_that_is_newer_than_kubeadms_is_not_said_to_change_and_gets_its_certificates() {
    let mut case = Case::healthy();
    for host in ["master0", "master1", "master2"] {
        case.set(&format!("/hosts/{host}/Ok"), "manifests/etcd/image", "registry.k8s.io/etcd:3.5.30-0".into());
    }
    let plan = case.plan();
    let said = serde_json::to_string(&(&plan.changes, &plan.brief)).unwrap();
    assert!(
        said.contains("kube-apiserver.yaml") && !said.contains("etcd.yaml") && !said.contains("etcd:3.5."),
        "{said}"
    );
    let calls = plan.inputs::<Kubeadm>();
    let (_, call) = calls.iter().find(|(host, _)| *host == "master1").unwrap();
    assert!(call.sole_renewals.as_ref().unwrap().contains(&"etcd-peer".into()));
}

#[test]
fn etcds_feature_gates_are_not_held_against_the_kubelets() {
    let mut case = Case::healthy();
    let gate = "--feature-gates=InitialCorruptCheck=true";
    case.set("/inspection/renderings/master1/Ok", "patched/etcd/spec/containers/0/command/-", gate.into());
    case.set("/inspection/refusals/Ok", gate, "unrecognized".into());
    assert!(case.plan().findings.iter().all(|finding| !finding.message.contains("refuses a gate")));
}

#[test]
fn etcd_is_patched_first_if_it_must_be_and_an_image_can_be_had() {
    let patched = |case: &Case| {
        let plan = case.plan();
        let hosts = plan.steps().filter(|(_, step)| step.name == "patch-etcd").map(|(task, _)| &task.host);
        let floor = plan.findings.iter().any(|finding| finding.allow.as_deref() == Some("etcd=floor"));
        let image = plan.inputs::<PatchEtcd>().first().map(|(_, step)| step.image.clone()).unwrap_or_default();
        (text::list(hosts, 9), image, floor)
    };
    let all = "master0, master1, master2".to_owned();
    let image = |tag: &str| format!("registry.k8s.io/etcd:{tag}");
    let mut case = Case::healthy();
    case.set("/release/Ok", "images/0", image("3.6.5-0").into());
    assert_eq!(patched(&case), (String::new(), String::new(), true));
    case.request.options.inventory.sources.pull = true;
    assert_eq!(patched(&case), (all.clone(), image("3.5.27-0"), false));
    assert!(case.plan().pulls["master2"].contains(&image("3.5.27-0")));

    case.request.options.inventory.sources.pull = false;
    for tag in ["3.5.25-0", "3.5.30-0", "3.5.28-0", "3.6.5-0"] {
        let mut archive = case.request.hop.bundle.contents.archives[0].clone();
        archive.images[0].name = image(tag);
        case.request.hop.bundle.contents.archives.push(archive);
    }
    assert_eq!(patched(&case), (all, image("3.5.30-0"), false));
    let plan = case.plan();
    assert!(!plan.is_blocked(), "{:?}", plan.findings);
    let stage = plan.stages.iter().skip_while(|stage| stage.name != "backup").nth(1).unwrap();
    assert!(stage.name == "etcd-patch" && stage.tasks.iter().all(|task| task.exclusive));
    assert_eq!(text::list(stage.tasks[0].steps.iter().map(|step| &step.name), 9), "gate, patch-etcd, health");

    // A member that a limit leaves out holds the others back.
    case.request.options.selected.remove("master2");
    assert_eq!(patched(&case), ("master0, master1".into(), image("3.5.30-0"), true));
    case.request.options.allow.0 = vec!["etcd=floor".parse().unwrap()];
    assert_eq!(patched(&case), (String::new(), String::new(), false));
}
