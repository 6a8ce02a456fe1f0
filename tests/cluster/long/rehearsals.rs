//! Rehearsals: what they find, what they let pass, and that they touch nothing.

use serde_json::Value;

use crate::harness::{
    lab::{Lab, NEW, OLD, eventually, release},
    run::{Ended, Run, Signal},
};

const KUBEADM_RUNS: [&str; 2] = ["step=rehearse", "activity=waiting for the copy's new kube-apiserver"];

fn rehearse(lab: &Lab) -> Ended {
    lab.upkeel(&["rehearse", "--to", NEW, "--bundle", &release(), "--output", "json"])
}

/// Each pair is a severity and something that a finding of the rehearsal says.
#[track_caller]
fn assert_finds(run: &Ended, expected: &[(&str, &str)]) {
    let plan: Value = serde_json::from_str(&run.stdout).unwrap();
    let findings = plan["findings"].as_array().unwrap().iter().filter(|finding| finding["check"] == "rehearsal");
    let findings: Vec<&Value> = findings.collect();
    for (severity, words) in expected {
        let fits = |finding: &&Value| finding["severity"] == *severity && finding.to_string().contains(words);
        assert!(findings.iter().any(fits), "no {severity} says {words:?}: {findings:#?}");
    }
}

/// Every object's identity and content, and each host's files and processes.
fn state(lab: &Lab) -> Vec<String> {
    let kinds = "nodes,pods,deployments,daemonsets,services,configmaps,secrets,clusterroles,clusterrolebindings,\
        validatingwebhookconfigurations,apiservices";
    let fields = "{.metadata.uid}{.metadata.annotations}{.spec}{.data}{.rules}{.subjects}{.webhooks}";
    let objects = lab
        .on("master0", &format!(r#"kubectl get -A {kinds} -o jsonpath='{{range .items[*]}}{fields}{{"\n"}}{{end}}'"#));
    objects.lines().map(String::from).chain(lab.fingerprint()).collect()
}

#[track_caller]
fn assert_as_before(lab: &Lab, before: &[String]) {
    let now = state(lab);
    let lacking = |one: &[String], other: &[String]| -> Vec<String> {
        one.iter().filter(|line| !other.contains(line)).cloned().collect()
    };
    assert_eq!(lacking(before, &now), lacking(&now, before));
}

/// The copy's processes have a network of their own, in which no link leads anywhere.
fn assert_sealed(lab: &Lab) {
    let script = r"for pid in $(pgrep '^(kube|etcd)'); do
            grep -q upkeel-job /proc/$pid/cgroup || continue
            nsenter -t $pid -n ip -o link | sed 's/^[0-9]*: \([^:]*\):.*/\1/' | xargs
        done";
    // For a moment of the restart, only etcd runs.
    let links = eventually(|| {
        let links = lab.try_on("master0", script)?;
        if links.lines().count() >= 2 { Ok(links) } else { Err(links) }
    });
    let is_an_unused_tunnel = |name: &&str| name.ends_with("@NONE");
    for line in links.lines() {
        assert_eq!(
            line.split(' ').filter(|name| !is_an_unused_tunnel(name)).collect::<Vec<_>>(),
            ["lo", "upkeel-copy"]
        );
    }
}

fn start_in_an_upgrade(lab: &Lab) -> Run {
    lab.start_rehearsed_upgrade(&release(), &[]).until(&KUBEADM_RUNS)
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_healthy_cluster_passes_and_no_ending_leaves_a_trace() {
    let audit =
        "apiServer: {extraArgs: {audit-log-path: /var/log/audit/api.log, audit-policy-file: /var/log/audit/policy},
        extraVolumes: [{name: audit, hostPath: /var/log/audit, mountPath: /var/log/audit}]}";
    let prepare = r#"$LAB_TOOL exec master0 sh -c 'mkdir -p /var/log/audit; printf "%s\n" "apiVersion: audit.k8s.io/v1" "kind: Policy" \
        "rules: [{level: Metadata, verbs: [create, update, patch]}]" >/var/log/audit/policy'"#;
    let lab = Lab::custom(OLD, 1, prepare, &audit.replace('\n', " "));
    lab.encrypt_a_secret();
    lab.add_extensions();
    let (before, asked) = (state(&lab), lab.admission_requests());

    let run = rehearse(&lab).exits(0);
    assert_finds(
        &run,
        &[
            ("handled", "not rehearsed: the webhooks guard.example.com, outside.example.com"),
            ("handled", "lab.example.com/v1"),
            ("handled", "DaemonSet kube-system/kube-proxy"),
        ],
    );
    assert!(!run.stdout.contains("could not be rehearsed"), "{}", run.stdout);
    lab.wait_until_the_copy_has_gone();
    assert_as_before(&lab, &before);
    assert_eq!(lab.admission_requests(), asked);
    // Only the new API server creates a ServiceCIDR.
    let audited = lab.on("master0", "grep -oh -e admitted -e servicecidrs /var/log/audit/api* | sort -u");
    assert_eq!(audited, "admitted");

    // After this change the rehearsal no longer counts.
    lab.kubectl("label node worker0 rack=2");

    let before = state(&lab);
    let run = start_in_an_upgrade(&lab);
    assert_sealed(&lab);
    run.signal(Signal::KILL).end();
    lab.wait_until_the_copy_has_gone();
    assert_as_before(&lab, &before);

    let files =
        "find /etc/kubernetes /var/lib/kubelet/*.yaml /var/lib/kubelet/*.env -type f -exec sha256sum {} + | sort";
    let settings = "-n kube-system get cm/kubeadm-config ds/kube-proxy -o jsonpath={..data}{..template}";
    let before = (lab.on("master0", files), lab.kubectl(settings));
    let run = start_in_an_upgrade(&lab);
    run.signal(Signal::KILL).end();
    lab.control(&["reset", "master0"]);
    lab.wait_for_control_plane();
    lab.wait_until_the_copy_has_gone();
    assert_eq!((lab.on("master0", files), lab.kubectl(settings)), before);

    // A rehearsal counts for an upgrade from another laptop.
    lab.wait_on("master0", "kubectl get --raw /apis/lab.example.com/v1 && kubectl create configmap again");
    lab.kubectl("wait --for=condition=Ready pods -A --all --timeout=5m");
    rehearse(&lab).exits(0);
    assert!(!lab.on("master0", "ctr -n k8s.io containers ls; ctr -n k8s.io snapshots ls").contains("upkeel"));
    lab.upgrade_to(NEW).exits(0).has(&["step=rehearse", "outcome=skipped"]).lacks(&["check=probe"]);
    lab.assert_upgraded();
    lab.assert_the_secret_is_readable();
}

/// Faults that the copy's upgrade gets past, so that one rehearsal shows them all.
const LATER_FAULTS: &str = r#"
pause=registry.k8s.io/pause:3.10
ctr -n k8s.io images tag $pause shop.example/retired:7
kubectl cordon worker0
kubectl create deployment retired --image=shop.example/retired:7
kubectl rollout status deployment retired
kubectl uncordon worker0

kubectl label node worker0 disk=ssd
kubectl create deployment picky --image=$pause --dry-run=client -o json | sed 's/"containers"/"nodeSelector": {"disk": "ssd"}, &/' | kubectl create -f -
kubectl create deployment homebody --image=$pause --dry-run=client -o json |
  sed 's/"containers"/"nodeSelector": {"kubernetes.io\/hostname": "worker0"}, &/' | kubectl create -f -

kubectl create namespace policy
kubectl -n policy create deployment judge --image=$pause --port=443
kubectl -n policy expose deployment judge
kubectl wait -A --for=condition=Available deployments --all --timeout=3m
kubectl label node worker0 disk-
kubectl create -f - <<END
---
{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: judge}, webhooks: [{
  name: judge.example.com, admissionReviewVersions: [v1], sideEffects: None, timeoutSeconds: 1,
  clientConfig: {service: {namespace: policy, name: judge}}, objectSelector: {matchLabels: {app: judge}},
  rules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}]}
END

release='{"name": "ancient", "manifest": "---\napiVersion: policy/v1beta1\nkind: PodSecurityPolicy\nmetadata:\n  name: a\n"}'
kubectl create secret generic sh.helm.release.v1.ancient.v3 --type=helm.sh/release.v1 --from-literal=release="$(printf %s "$release" | gzip | base64 -w0)"
kubectl label secret sh.helm.release.v1.ancient.v3 owner=helm name=ancient status=deployed
"#;

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn faults_are_named_before_any_change() {
    let lab = Lab::fresh(1, 1);
    lab.on("master0", &format!("set -e{LATER_FAULTS}"));
    assert_finds(
        &rehearse(&lab).exits(3),
        &[
            ("warning", "only master0 has the image shop.example/retired:7"),
            ("blocker", "default/picky can never start again"),
            ("warning", "default/homebody is down until this Node returns"),
            ("blocker", "judge.example.com fails closed"),
            ("warning", "default/ancient names policy/v1beta1 PodSecurityPolicy"),
        ],
    );
    lab.kubectl("delete mutatingwebhookconfiguration/judge deployment/picky deployment/retired");
    lab.kubectl("wait --for=delete pods -l app=picky");
    lab.kubectl("wait --for=delete pods -l app=retired");

    let edit = |script: &str| {
        lab.on(
            "master0",
            &format!("kubectl -n kube-system get cm kubeadm-config -o yaml | sed '{script}' | kubectl replace -f -"),
        )
    };
    edit("s/scheduler: {}/scheduler: {extraArgs: [{name: config, value: \\/etc\\/profiles.yaml}]}/");
    assert_finds(&rehearse(&lab).exits(3), &[("blocker", "kube-scheduler failed"), ("blocker", "/etc/profiles.yaml")]);
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn five_hops_are_rehearsed_in_one_copy() {
    const HOPS: [&str; 5] = ["v1.30.3", "v1.31.4", OLD, NEW, "v1.34.3"];
    let lab = Lab::at("v1.29.4", 1, 1);
    lab.control(&[&["build"], &HOPS[..]].concat());
    lab.shell(&format!(
        "for hop in {}; do cp -rs $LAB/release/$hop .; done; ln -s $LAB/parts/newer/etcd.tar v1.34.3/images/patch.tar",
        HOPS.join(" ")
    ));
    let before = state(&lab);
    let bundles = HOPS.iter().flat_map(|hop| ["--bundle", hop]);
    let arguments: Vec<&str> = ["rehearse", "--to", "v1.34.3", "--output", "json"].into_iter().chain(bundles).collect();
    let run = lab.upkeel(&arguments).exits(0);
    assert!(!run.stdout.contains("could not be rehearsed"), "{}", run.stdout);
    let log = run.recorded("steps/master0/rehearse.log");
    for hop in HOPS {
        assert!(log.lines().any(|line| line.contains("SUCCESS!") && line.contains(hop)), "{hop}: {log}");
    }
    lab.wait_until_the_copy_has_gone();
    assert_as_before(&lab, &before);
}
