//! One control plane and one worker, just as kubeadm makes them: a trial, a rehearsal that finds a fault, and a crash.

use crate::harness::{
    chapter::{Bookmark, judged},
    lab::{Lab, NEW, OLD, USUAL_SYNC, attempt, release},
    run::{upkeel, with_kubeadms_swap},
    trial::{Hop, bystanders, manifests, resources},
};

const BOOTED: Bookmark = Bookmark { name: "stock", masters: 1, workers: 1, make: || Lab::with_sync(1, 1, USUAL_SYNC) };

/// A policy that refuses what the new API server must create in order to start.
const NO_SERVICE_RANGES: &str = "---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: ranges}, webhooks: [{
  name: ranges.example.com, admissionReviewVersions: [v1], sideEffects: None, timeoutSeconds: 1,
  clientConfig: {service: {namespace: default, name: uninstalled}},
  rules: [{apiGroups: [networking.k8s.io], apiVersions: ['*'], operations: [CREATE], resources: [servicecidrs, ipaddresses]}]}]}";

/// The copy leaves out the first webhook, since it may fail. So the real cluster is asked, whose policy refuses.
const NO_MIRROR_PODS: &str = r#"---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: optional}, webhooks: [{
  name: optional.example.com, admissionReviewVersions: [v1], sideEffects: None, failurePolicy: Ignore,
  clientConfig: {service: {namespace: default, name: uninstalled}}}]}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: no-scheduler}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}]},
  validations: [{expression: "object.spec.containers[0].name != 'kube-scheduler' || !('system:nodes' in request.userInfo.groups)"}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: no-scheduler},
  spec: {policyName: no-scheduler, validationActions: [Deny]}}"#;

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn ch1_a_trial_serves_the_old_release_and_its_rollback_loses_nothing() {
    let lab = BOOTED.open();
    let hop = Hop { lab: &lab, from: OLD, to: NEW, bundle: release() };
    let counts = judged(&lab, |judge| {
        let (served, untouched, before) = (resources(&lab, 0), bystanders(&lab), manifests(&lab));
        let picky = lab.add_a_controller_that_needs(OLD);
        let failed = judge.hears(hop.start(&["--trial"]).end().exits(1)).was_rehearsed_and_probed();
        let failed = failed.has(&[
            "check=controllers",
            "message=default/picky does not come back",
            "message=exits with status 1",
        ]);
        failed.assert_nothing_on_the_laptop_has("customer-42");
        failed.lacks(&["check=controllers", "message=coredns"]).has(&["line=restarting kube-system/coredns"]);
        lab.wait_on("master0", &format!("[ \"$(kubectl get pods -l app=picky -o name)\" = {picky} ]"));
        lab.kubectl("delete deployment picky");
        judge.hears(hop.start(&["--trial", "--skip-controllers"]).end().exits(0)).says("upkeel rollback -i lab.toml");
        hop.assert_on_trial();
        assert_eq!((&resources(&lab, 0), &bystanders(&lab)), (&served, &untouched));

        let last = hop.rollback().end().exits(0).has(&["stage=probe-end", "outcome=ok"]).lacks(&["step=drain"]);
        assert_eq!((resources(&lab, 0), bystanders(&lab), manifests(&lab)), (served, untouched, before));
        last.says("lab is back at v1.32.3")
    });
    assert_eq!(counts.failed_calls, [""; 0]);
    lab.leave_at(&BOOTED);
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn ch2_a_rehearsal_finds_a_fault_before_any_change() {
    let lab = BOOTED.open();
    judged(&lab, |_| {
        lab.apply(&format!("{NO_SERVICE_RANGES}\n{NO_MIRROR_PODS}"));
        let before = (lab.fingerprint(), lab.way_back());
        lab.assert_the_sealed_kubelet_is_harmless("worker0", || lab.start_rehearsed_upgrade(&release(), &[]));
        // No check knows that the kubelet of 1.33 then needs getsubids.
        lab.on("worker0", "useradd --system kubelet");
        let run = lab.upgrade_to(NEW).exits(3).lacks(&["step=backup"]).says("before any change");
        lab.wait_until_the_copy_has_gone();
        assert_eq!((lab.fingerprint(), lab.way_back()), before);
        lab.kubectl(&format!("delete -f {}/objects.yaml", lab.scratch.path().display()));
        lab.on("worker0", "userdel kubelet");
        run.has(&["check=rehearsal", "severity=blocker", "message=ranges.example.com"])
            .has(&["allow=rehearsal=mirror-pods", "message=no-scheduler"])
            .has(&["allow=rehearsal=kubelet@worker0", "message=getsubids"])
            .has(&["host=master0", "step=try-kubelet", "outcome=ok"])
    });
    lab.leave_at(&BOOTED);
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn ch3_an_api_server_that_crashes_is_put_back_and_the_cause_is_named() {
    let lab = BOOTED.open();
    judged(&lab, |_| {
        let manifest =
            || lab.on("master0", "cat /etc/kubernetes/manifests/* /etc/kubernetes/kubelet.conf; kubelet --version");
        let before = lab.on("master0", "cat /etc/kubernetes/manifests/kube-apiserver.yaml");
        let flag = r#"[{"op": "add", "path": "/spec/containers/0/command/-", "value": "--no-such-flag"}]"#;
        let bundle = lab.bundle_with(&[("patches/kube-apiserver+json.json", flag)]);
        let by_kubeadm = lab.write("two-passes.toml", &with_kubeadms_swap("grace = '6m'"));
        let swapped = lab.start_upgrade(&bundle, &["--playbook", &by_kubeadm]).end().exits(1).lacks(&["step=drain"]);
        swapped.has(&["check=restarts"]).says("the previous kube-apiserver was put back and is healthy");
        lab.wait_for_control_plane();
        assert_eq!(lab.on("master0", "cat /etc/kubernetes/manifests/kube-apiserver.yaml"), before);
        let before = manifest();

        let run =
            lab.start_upgrade(&bundle, &["--allow", "playbook"]).end().exits(1).lacks(&["host=worker0", "step=drain"]);
        assert_eq!(manifest(), before);
        assert!(lab.on("master0", "kubectl get --raw /version").contains(OLD));

        let kept = run.folder().join("evidence/master0/kept-pods").read_dir().unwrap();
        let kept: String = kept.map(|log| std::fs::read_to_string(log.unwrap().path()).unwrap()).collect();
        let time = |text: &str| text.parse::<jiff::Timestamp>().unwrap();
        let crashes = kept.lines().filter(|line| line.contains("unknown flag: --no-such-flag"));
        let crashed = crashes.map(|line| time(line.split(' ').next().unwrap())).min().unwrap();
        for (what, pattern) in
            [("shown", "line=has crashed: Error: unknown flag: --no-such-flag"), ("repaired", "outcome=failed")]
        {
            let after = time(run.events(&[pattern])[0]["time"].as_str().unwrap()).duration_since(crashed);
            println!("{what} {:.0}s after the crash", after.as_secs_f64());
        }
        let diagnosed = attempt(upkeel().arg("diagnose").arg(run.folder())).unwrap();
        assert!(diagnosed.contains("master0: cause: kube-apiserver does not know the flag"), "{diagnosed}");
        run.says("the previous control plane is back, and is serving")
            .has(&["event=diagnosis", "cause=kube-apiserver does not know the flag --no-such-flag"])
    });
}
