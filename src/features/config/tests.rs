use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{
    Apply, Facts, certificate, difference,
    documents::{Documents, Kind},
    fixed,
    gather::{Reconfiguration, texts},
    host_change::{HostChange, Rewritten},
    kubeadm::unknown_in,
    kubelet,
    manifests::{Named, Renderings, newly_named},
    record::Record,
    settings,
};
use crate::{
    bundle::Patches,
    facts::{Certificate, Manifests, command},
    host::yaml,
    model::{Version, source::Source, text},
    plan::{Options, Plan},
    run::checked_plan,
    simulation::SimulatedFleet,
};

const KUBELET: &str = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n";

fn documents(cluster: &str, kubelet: &str, proxy: &str) -> Documents {
    Documents(Kind::ALL.into_iter().zip([cluster, kubelet, proxy].map(yaml)).collect())
}

#[test]
fn a_file_reads_the_same_however_it_was_saved_and_a_mistake_is_named() {
    let read = |text: &str| Documents::parse(&Source::new("f", text)).map_err(|error| error.to_string());
    let clean = read(KUBELET).unwrap();
    assert_eq!(read(&format!("\u{feff}# ours\n---\n{KUBELET}---\n").replace('\n', "\r\n")), Ok(clean.clone()));
    assert_eq!(read(&clean.text().unwrap()), Ok(clean));
    for (text, said) in [
        ("# nothing\n".to_owned(), "no document"),
        ("maxPods: 1".into(), "has no kind"),
        ("kind: InitConfiguration".into(), "InitConfiguration, which cannot be applied"),
        ("kind: KubeletConfiguration".into(), "apiVersion of kubelet.config.k8s.io"),
        (format!("{KUBELET}---\n{KUBELET}"), "more than one"),
        (format!("{KUBELET}maxPods: 1\nmaxPods: 2\n"), "f:4"),
        (format!("{KUBELET}logging:\n\u{a0}\u{a0}format: json\n"), "f:4: this line has"),
    ] {
        let error = read(&text).unwrap_err();
        assert!(error.contains(said), "{error}");
    }
}

#[test]
fn a_kubelets_own_settings_stay_and_the_others_follow_the_document() {
    let old = yaml(
        "{maxPods: 1, clusterDNS: [a], gone: 1, evictionHard: {x: 1}, late: 1, blank: 0s, featureGates: {A: true}}",
    );
    let new = yaml("{maxPods: 2, clusterDNS: [b], added: 1, evictionHard: {x: 2}, late: 1, blank: 0s}");
    let live =
        yaml("{maxPods: 1, clusterDNS: [own], gone: 1, evictionHard: {x: 1, y: 9}, mine: 1, featureGates: {A: true}}");
    let merged = settings::merge(&[&old, &new], &new, &live);
    let expected = yaml("{maxPods: 2, clusterDNS: [own], added: 1, evictionHard: {x: 2, y: 9}, mine: 1, late: 1}");
    assert_eq!((&merged.settings, &merged.kept[..]), (&expected, &["clusterDNS".to_owned()][..]));
    assert_eq!(settings::merge(&[&old, &new], &new, &expected).settings, expected);

    let mut as_before = live;
    as_before["late"] = 1.into();
    assert_eq!(settings::merge(&[&old, &new], &old, &expected).settings, as_before);
}

fn pod(words: &str) -> Value {
    yaml(&format!("{{spec: {{containers: [{{name: c, command: [c, {words}]}}]}}}}"))
}

#[test]
fn a_manifest_gets_the_change_from_whichever_version_it_is_at_and_keeps_its_edits() {
    let of = |words| Manifests::from([("c".into(), pod(words))]);
    let renderings = Renderings {
        earlier: vec![of("--a=1, --late=1"), of("--a=2, --tried=1, --late=1")],
        wanted: of("--a=3, --late=1"),
        bare: of("--a=0"),
    };
    let merge = |live| {
        let (next, conflicts) = renderings.merge("c", &pod(live));
        (command(&next)[1..].join(" "), conflicts.len())
    };
    assert_eq!(merge("--own, x, --a=1"), ("--own=x --a=3 --late=1".into(), 0));
    assert_eq!(merge("--a=2, --tried=1, --late=9"), ("--a=3 --late=9".into(), 0));
    assert_eq!(merge("--a=9, --late=1"), ("--a=9 --late=1".into(), 1));
}

#[test]
fn a_new_flags_file_is_looked_for_on_the_host_unless_it_is_written() {
    let mut after = pod(
        "--old=/p/old, --policy=/p/a, --audit-log-path=/log, '--tls-sni-cert-key=/p/c,/p/k:x', --stray=/etc/b, --url=https://x/y",
    );
    after["spec"]["containers"][0]["volumeMounts"] = yaml("[{name: p, mountPath: /p}]");
    after["spec"]["volumes"] = yaml("[{name: p, hostPath: {path: /srv}}, {name: f, hostPath: {path: /f, type: File}}]");
    let mut before = after.clone();
    before["spec"]["containers"][0]["command"] = yaml("[c, --old=/p/old]");
    before["spec"]["volumes"].as_array_mut().unwrap().pop();
    let needed = ["/f", "/srv/a", "/srv/c", "/srv/k"].map(String::from).to_vec();
    assert_eq!(newly_named(&before, &after), Named { needed, unmounted: vec!["--stray=/etc/b".into()] });
}

#[test]
fn what_is_fixed_is_refused_as_a_field_and_as_a_flag() {
    let present = documents("{networking: {podSubnet: a}, etcd: {local: {dataDir: a}}}", "{}", "{mode: ''}");
    let refused = |cluster, kubelet, proxy| fixed::fields(&present, &documents(cluster, kubelet, proxy));
    let same = "{networking: {podSubnet: a}, etcd: {local: {dataDir: a, extraArgs: [x]}}, apiServer: {certSANs: [x]}}";
    assert_eq!(refused(same, "{maxPods: 1}", "{mode: nftables}"), [""; 0]);
    let all = refused("{etcd: {local: {dataDir: b}}, later: 1}", "{cgroupDriver: systemd}", "{mode: ipvs}").join("\n");
    for field in ["networking.podSubnet", "etcd.local.dataDir", "later", "cgroupDriver", "mode"] {
        assert!(all.contains(&format!("'s {field} cannot")), "{all}");
    }
    let is_fixed = |(component, flag)| fixed::is_fixed_flag(component, flag);
    let flags =
        [("etcd", "--peer-trusted-ca-file"), ("etcd", "--initial-cluster"), ("kube-apiserver", "--bind-address")];
    assert!(flags.into_iter().all(is_fixed));
    assert!(![("etcd", "--listen-metrics-urls"), ("kube-scheduler", "--bind-address")].into_iter().any(is_fixed));
}

#[test]
fn a_node_is_drained_only_for_what_its_pods_would_miss_or_not_survive() {
    let drains = |after, pods| kubelet::needing_a_drain(&yaml("{maxPods: 100}"), &yaml(after), pods).join(" ");
    assert_eq!([drains("{maxPods: 200, serializeImagePulls: false}", 99), drains("{maxPods: 50}", 9)], ["", ""]);
    assert_eq!(drains("{maxPods: 50}", 40), "maxPods");
    assert_eq!(drains("{kubeReserved: {cpu: 1, memory: 1}, clusterDNS: [a]}", 0), "clusterDNS kubeReserved");
}

#[test]
fn a_certificate_keeps_its_own_names_and_its_long_life() {
    let names = ["by-hand", "old", "in-use", "fd00::1"].map(String::from).to_vec();
    let live = Certificate { path: String::new(), not_before: 0, not_after: 1_000_000_000, names };
    let with = |names: &str| yaml(&format!("{{apiServer: {{certSANs: [{names}]}}}}"));
    let reissue =
        |earlier, wanted| certificate::reissue(&live, 0, &[&with(earlier)], &with(wanted), &["in-use".into()].into());
    assert!(reissue("old", "OLD, 'fd00:0::1'").is_none());
    let made = reissue("old, in-use", "new").unwrap().configuration;
    assert_eq!(made["apiServer"]["certSANs"], yaml("[by-hand, 'fd00::1', in-use, new]"));
    assert_eq!(made["certificateValidityPeriod"], "1000000000s");
}

#[test]
fn an_unknown_field_is_read_from_either_form_of_kubeadms_warning() {
    let plain = r#"W0104 x.go:1] error unmarshaling configuration schema.GroupVersionKind{Kind:"KubeletConfiguration"}: strict decoding error: unknown field "a", unknown field "b.c""#;
    let expected = BTreeSet::from(["a", "b.c"].map(|field| format!("KubeletConfiguration's {field}")));
    assert_eq!([unknown_in(plain), unknown_in(&plain.replace('"', "\\\""))], [expected.clone(), expected]);
}

#[test]
fn a_config_map_gets_only_the_change() {
    let stored = documents("{}", "{unknown: 1, syncFrequency: 1m, maxPods: 1}", "{}");
    let completed = |pods| documents("{}", &format!("{{filled: 1, syncFrequency: 1m0s, maxPods: {pods}}}"), "{}");
    let written = texts(&stored, &completed(1), &completed(2)).unwrap();
    assert_eq!(
        Vec::from_iter(written.values().map(|text| yaml(text))),
        [yaml("{unknown: 1, syncFrequency: 1m, maxPods: 2}")]
    );
}

#[test]
fn the_way_back_outlasts_a_run_that_wrote_only_some_config_maps() {
    let [old, half, new] =
        [("1", "1"), ("2", "1"), ("2", "2")].map(|(cluster, kubelet)| documents(cluster, kubelet, "0"));
    let first = Record::next(None, &old, &old, &new);
    assert_eq!(Vec::from_iter(first.before.0.values()), [1, 1]);
    assert_eq!(Record::next(Some(&first), &half, &half, &new).before, first.before);
}

#[test]
fn no_variables_value_is_shown() {
    let mut after = pod("--a=2");
    after["spec"]["containers"][0]["env"] = yaml("[{name: PROXY, value: hunter2}]");
    let file = Rewritten { path: String::new(), sha256: String::new(), before: pod("--a=1"), after };
    let lines = difference::on_host(&HostChange { manifests: [("c".into(), file)].into(), ..HostChange::default() });
    assert_eq!(lines, ["c", "  - --a=1", "  + --a=2", "  + env, whose value is not shown"]);
}

/// A change of the kubelets' and kube-proxy's settings, and of the scheduler's. w2 must be drained for it.
fn change(fleet: &SimulatedFleet) -> Reconfiguration {
    let [present, wanted] = ["{a: 1}", "{a: 2}"].map(|all| documents(all, all, all));
    let file = || Rewritten { path: "/f".into(), sha256: String::new(), before: pod("--a=1"), after: pod("--a=2") };
    let own = |host: &crate::model::Host| HostChange {
        manifests: BTreeMap::from_iter(host.is_control_plane().then(|| ("kube-scheduler".into(), file()))),
        kubelet: Some(file()),
        drained_for: Vec::from_iter((host.name == "w2").then(|| "clusterDNS".into())),
        ..HostChange::default()
    };
    let map = |kind: Kind| {
        let mut map = kind.map();
        map["data"] = serde_json::json!({kind.key(): "a: 1"});
        (kind, map)
    };
    Reconfiguration {
        version: Version::new(1, 32, 3),
        maps: Kind::ALL.map(map).into(),
        texts: texts(&present, &present, &wanted).unwrap(),
        earlier_record: None,
        record: Record::next(None, &present, &present, &wanted),
        hosts: fleet.options().inventory.hosts.iter().map(|host| (host.name.clone(), Ok(own(host)))).collect(),
        saved: Some("/saved".into()),
        present,
        wanted,
    }
}

fn plan(fleet: &SimulatedFleet, options: &Options, change: Reconfiguration) -> Plan {
    let apply = Apply { documents: Documents::default(), patches: Patches::default(), rehearses: true };
    checked_plan(&apply, options, &fleet.survey(), &Facts::Ok(change))
}

fn steps(plan: &Plan, host: &str) -> String {
    text::list(plan.steps().filter(|(task, _)| task.host == host).map(|(_, step)| &step.name), 99)
}

#[test]
fn control_planes_go_alone_then_a_canary_and_the_config_maps_follow_the_hosts() {
    let fleet = SimulatedFleet::new(3, 3);
    let plan = plan(&fleet, &fleet.options(), change(&fleet));
    let stages = text::list(plan.stages.iter().map(|stage| &stage.name), 99);
    let expected = "try-kubelets, rehearse, probe-start, backup, note, control-planes, probe-first, control-planes, workers, \
                    config-maps, kube-proxy, kube-proxy, spread, probe-end, finish, clean-up";
    assert_eq!((stages.as_str(), plan.stages_before_the_question()), (expected, 3));
    assert_eq!(
        steps(&plan, "m1"),
        "try-kubelet, fresh-snapshot, gate, configure, ready, health, restart-proxy, clean-up"
    );
    assert_eq!(steps(&plan, "w1"), "try-kubelet, gate, configure-kubelet, ready, restart-proxy, clean-up");
    assert_eq!(
        steps(&plan, "w2"),
        "try-kubelet, gate, drain, configure-kubelet, uncordon, ready, restart-proxy, clean-up"
    );
    assert!(plan.stages[7].tasks.iter().all(|task| task.exclusive));
    assert!([8, 10].iter().all(|rolling| plan.stages[*rolling].after_canary.is_some()));
    assert!(plan.way_back.unwrap().contains("config apply -i"));
}

#[test]
fn a_limit_holds_the_config_maps_back_and_keeps_the_record() {
    let fleet = SimulatedFleet::new(1, 2);
    let plan = plan(&fleet, &Options { selected: ["w1".into()].into(), ..fleet.options() }, change(&fleet));
    assert_eq!(steps(&plan, "w1"), "try-kubelet, gate, configure-kubelet, ready");
    assert!(plan.stages.iter().all(|stage| !["config-maps", "finish"].contains(&stage.name.as_str())));
    assert_eq!(plan.unfinished.len(), 3);
}

#[test]
fn a_host_that_was_cut_short_goes_first_and_is_seen_back_though_its_files_are_right() {
    let mut fleet = SimulatedFleet::new(3, 0);
    fleet.machine("m1").journals.entry("config-apply".into()).or_default().begin("control-planes/configure");
    let mut change = change(&fleet);
    change.earlier_record = Some(change.record.clone());
    change.hosts.insert("m1".into(), Ok(HostChange::default()));
    let plan = plan(&fleet, &fleet.options(), change);
    assert_eq!(steps(&plan, "m1"), "gate, configure-kubelet, ready, health, restart-proxy, clean-up");
    assert_eq!(plan.steps().find(|(_, step)| step.name == "gate").unwrap().0.host, "m1");
}

#[test]
fn new_encryption_and_an_unfinished_upgrade_block() {
    let mut fleet = SimulatedFleet::new(3, 0);
    let mut change = change(&fleet);
    let after = pod("--encryption-provider-config=x");
    let file = Rewritten { path: String::new(), sha256: String::new(), before: pod("--a=1"), after };
    change.hosts.get_mut("m1").unwrap().as_mut().unwrap().manifests.insert("kube-apiserver".into(), file);
    fleet.machine("m2").journals.entry("upgrade-v1.33.4".into()).or_default().begin("master0/kubeadm-apply");
    let findings = plan(&fleet, &fleet.options(), change).findings;
    let blocking: Vec<&String> =
        findings.iter().filter(|finding| finding.blocks).map(|finding| &finding.check).collect();
    assert_eq!(blocking, ["settled", "encryption-order"]);
}

#[test]
fn the_manual_lists_its_checks() {
    for check in super::checks::all() {
        let is_its_row =
            |row: &&str| row.split('|').nth(1).is_some_and(|cell| cell.contains(&format!("`{}`", check.name)));
        let row = include_str!("../../../docs/checks.md").lines().find(is_its_row);
        assert_eq!(row.map(|row| row.ends_with("| yes |")), Some(check.may_allow), "{}", check.name);
    }
}
