//! Minor upgrades that are tried first, with the new control plane emulating the old release.

use crate::harness::{
    client::Client,
    lab::{Lab, NEW, OLD, eventually, home, project, release},
    run::Signal,
    trial::{Hop, bystanders, manifests, resources},
    writer::{Connection, Writer},
};

const NEXT: &str = "v1.34.3";
const API_SERVER: &str = "/etc/kubernetes/manifests/kube-apiserver.yaml";

impl Hop<'_> {
    /// Trial, rollback, trial and finish, with a client of the API and a client of the service at work throughout.
    /// `first` may begin each of the four commands and cut it short.
    fn there_and_back_and_there(&self, first: impl Fn(&str)) {
        let lab = self.lab;
        let (served, untouched, before) = (resources(lab, 0), bystanders(lab), manifests(lab));
        assert!(served.iter().filter(|resource| !resource.ends_with("null")).count() > 40, "{served:?}");
        let assert_as_the_old_release = || {
            for master in 0..lab.masters.len() {
                let now = resources(lab, master);
                assert_eq!(Vec::from_iter(now.symmetric_difference(&served)), [""; 0]);
            }
            assert_eq!(bystanders(lab), untouched);
        };
        let (writer, client) = (Writer::start(Connection::New), Client::start());

        first("trial");
        let run = self.start(&["--trial", "--skip-rehearsal"]).end().exits(0);
        run.says("Not tried: ").says("upkeel rollback -i lab.toml");
        self.assert_on_trial();
        assert_as_the_old_release();

        first("rollback");
        self.rollback().end().exits(0).has(&["stage=probe-end", "outcome=ok"]).lacks(&["step=drain"]);
        lab.assert_at(self.from);
        assert_eq!(manifests(lab), before);
        assert_as_the_old_release();

        first("second trial");
        self.start(&["--trial"]).end().exits(0).was_rehearsed_and_probed();
        self.assert_on_trial();

        first("finish");
        self.start(&[]).end().exits(0).lacks(&["check=hand-edits", "message=emulated-version"]);
        self.assert_finished();
        assert_ne!(resources(lab, 0), served, "the comparison cannot tell the two releases apart");
        let (sent, failed) = client.stop();
        println!("{} of {sent} requests to the service failed", failed.len());
        writer.assert_nothing_lost(lab);
        assert_eq!(failed, [""; 0]);
    }
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn from_1_32_with_each_command_killed() {
    let lab = Lab::quick(OLD, 3, 1);
    let hop = Hop { lab: &lab, from: OLD, to: NEW, bundle: release() };
    hop.there_and_back_and_there(|command| {
        let run = match command {
            "trial" => {
                hop.start(&["--trial", "--skip-rehearsal"]).until(&["activity=waiting for the new kube-apiserver"])
            }
            "rollback" => hop.rollback().until(&["host=master1", "line=waiting for the previous kube-apiserver"]),
            "finish" => {
                hop.start(&[]).until(&["host=master1", "step=kubeadm-node", "activity=stopping kube-apiserver"])
            }
            _ => return,
        };
        let killed = run.signal(Signal::KILL).end();
        if command == "finish" {
            killed.says("point of no return").has(&["step=backup", "outcome=ok"]).has(&["step=rehearse", "outcome=ok"]);
            // Two API servers still emulate, and kube-proxy must not be newer than they are.
            assert!(lab.kubectl("-n kube-system get ds kube-proxy -o wide").contains(OLD));
        }
    });
}

/// The bundle has the image for etcd's patch step too.
fn hop_to_next(lab: &Lab) -> Hop<'_> {
    lab.control(&["build", NEXT]);
    lab.shell(&format!("cp -rs $LAB/release/{NEXT} next; ln -s $LAB/parts/newer/etcd.tar next/images/patch.tar"));
    Hop { lab, from: NEW, to: NEXT, bundle: "next".into() }
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn from_1_33_there_and_back_and_there() {
    hop_to_next(&Lab::at(NEW, 3, 1)).there_and_back_and_there(|_| ());
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_half_made_trial_is_rolled_back() {
    let lab = Lab::quick(NEW, 3, 1);
    let (hop, before) = (hop_to_next(&lab), manifests(&lab));
    let moment = ["host=master1", "activity=waiting for the new kube-apiserver"];
    hop.start(&["--trial", "--skip-rehearsal"]).until(&moment).signal(Signal::KILL).end();
    hop.rollback().end().exits(0).lacks(&["host=master2", "step=revert"]);
    lab.assert_at(NEW);
    assert_eq!(manifests(&lab), before);
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn an_api_server_that_dies_after_ten_seconds_is_put_back() {
    let lab = Lab::at(NEW, 1, 0);
    let (hop, before) = (hop_to_next(&lab), manifests(&lab));
    let killer = "while :; do for pid in $(pgrep -O 10 -f \"^kube-apiserver .*emulated-version\"); do kill -KILL $pid; done; sleep 0.5; done";
    lab.on("master0", &format!("cat >/root/killer <<'END'\n{killer}\nEND\nsystemd-run -u killer sh /root/killer"));
    let run = hop.start(&["--trial", "--skip-rehearsal"]).end().exits(1);
    run.says("the new kube-apiserver keeps crashing").says("the previous kube-apiserver is back, and is serving");
    assert_eq!(manifests(&lab), before);
    assert!(lab.kubectl("get --raw /version").contains(NEW));
}

/// Edits the API server's manifest with sed, and waits until the pod that the API shows is the edited one, and ready.
fn edit_api_server(lab: &Lab, script: &str) {
    let pod = "-n kube-system get pod kube-apiserver-master0 -o jsonpath={.spec.containers[0].command}";
    let before = lab.kubectl(pod);
    lab.on("master0", &format!("sed -i '{script}' {API_SERVER}"));
    eventually(|| if lab.kubectl(pod) == before { Err("the pod is as it was".into()) } else { Ok(()) });
    lab.wait_for_control_plane();
}

/// A sed script that gives the API server one more flag.
fn adding(flag: &str) -> String {
    format!(r"s/\( *- \)kube-apiserver$/&\n\1{flag}/m")
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn an_edited_cluster_lives_through_its_trial_and_is_restored_to_the_end_of_it() {
    let lab = Lab::fresh(1, 0);
    let hop = Hop { lab: &lab, from: OLD, to: NEW, bundle: release() };
    let trial = |to: &str| lab.start_agreed(&["upgrade", "--trial", "--to", to]).end().exits(3);
    assert!(!trial("v1.32.9").says("patch upgrade, which needs no trial").next().unwrap().contains("--trial"));
    trial(NEXT).says("is 2 hops");

    // 1.33 has dropped the second flag, and upkeel has no table that says so.
    edit_api_server(&lab, &["--feature-gates=MaxUnavailableStatefulSet=true", "--cloud-config="].map(adding).join(";"));
    let before = lab.fingerprint();
    hop.start(&["--trial"]).end().exits(3).has(&["check=alpha", "message=MaxUnavailableStatefulSet"]);
    let refused = hop.start(&["--trial", "--allow", "alpha", "--skip-rehearsal"]).end().exits(3);
    refused.has(&["check=flags", "message=unknown flag: --cloud-config"]).says("Blocked before any change");
    assert_eq!(lab.fingerprint(), before);
    edit_api_server(&lab, "/MaxUnavailableStatefulSet/d; s/cloud-config=/event-ttl=2h/");
    hop.start(&["--trial"]).end().exits(0).was_rehearsed_and_probed();
    hop.start(&["--trial"]).end().exits(0).says("already; nothing was changed");
    lab.upkeel(&["status"]).exits(0).says("v1.33.4 as 1.32").says("Trial: v1.33.4 runs as 1.32 on master0");
    lab.start_agreed(&["upgrade", "--to", OLD]).end().exits(3).says("v1.33.4 is on trial");

    lab.start_playbook(&project("playbooks/rolling-reboot.toml"), &[]).end().exits(0);
    lab.start_agreed(&["certs", "renew"]).end().exits(0);
    hop.assert_on_trial();
    let asked = lab.start_at_terminal(&["rollback"]).asked(1).answer("n").end();
    asked.exits(130).says("no API server has run without the emulation");

    // The backup that finishes the trial has what the trial's days have brought.
    edit_api_server(&lab, &adding("--request-timeout=70s"));
    lab.apply(WIDGETS);
    lab.apply(&widget("kept", 1));
    lab.kubectl("create configmap edited --from-literal=a=1");
    let run = lab.start_at_terminal(&["upgrade", "--to", NEW, "--bundle", &release(), "--skip-rehearsal"]);
    let run = run.asked(1).answer("y").end().exits(0).says("This is the point of no return");
    let run = run.has(&["check=hand-edits", "message=--event-ttl=2h"]).lacks(&["message=--emulated-version"]);
    hop.assert_finished();
    assert!(run.recorded("report.html").contains("<td>trial</td>"));

    lab.apply(&(widget("kept", 2) + &widget("lost", 1)));
    lab.kubectl("label configmap edited b=2");
    reissue_kubelet_client(&lab);
    hop.rollback().end().exits(3).says("data cannot be kept");
    lab.start_agreed(&["rollback", "--restore-etcd"])
        .end()
        .exits(0)
        .has(&["message=these custom resources are lost: Widget.lab.example default/lost"])
        .has(&["message=the changes to these custom resources are lost: Widget.lab.example default/kept"])
        .has(&["message=the changes to these objects are lost", "message=ConfigMap default/edited"])
        .has(&["message=apiserver-kubelet-client.crt", "fix=upkeel puts back the backup's"])
        .has(&["stage=probe-end", "outcome=ok"]);
    lab.assert_at(OLD);
    assert_eq!(lab.kubectl("get widgets -o jsonpath={..name}={..size}"), "kept=1");
    lab.kubectl("-n kube-system logs --tail=1 etcd-master0");
    lab.on("master0", "pgrep -af '^kube-apiserver ' | grep event-ttl=2h | grep request-timeout=70s | grep -v emulated");
}

const WIDGETS: &str = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.lab.example},
  spec: {group: lab.example, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true,
    storage: true, schema: {openAPIV3Schema: {type: object, properties: {size: {type: integer}}}}}]}}";

fn widget(name: &str, size: u32) -> String {
    format!("---\n{{apiVersion: lab.example/v1, kind: Widget, metadata: {{name: {name}}}, size: {size}}}\n")
}

/// As a later kubeadm does: the certificate loses its group, and a new binding makes up for that.
fn reissue_kubelet_client(lab: &Lab) {
    let user = "kube-apiserver-kubelet-client";
    lab.kubectl(&format!("create clusterrolebinding {user} --clusterrole=system:kubelet-api-admin --user={user}"));
    lab.shell(&format!(
        "cd $LAB/nodes/master0/rootfs/etc/kubernetes/pki
        openssl req -new -key apiserver-kubelet-client.key -subj /CN={user} -addext extendedKeyUsage=clientAuth |
            openssl x509 -req -copy_extensions copy -CA ca.crt -CAkey ca.key -out apiserver-kubelet-client.crt"
    ));
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn one_start_without_the_emulation_is_found_after_the_flag_is_back() {
    for (from, to) in [(OLD, NEW), (NEW, NEXT)] {
        let lab = Lab::at(from, 1, 0);
        lab.control(&["build", to]);
        let hop = Hop { lab: &lab, from, to, bundle: format!("{}/release/{to}", home().display()) };
        hop.start(&["--trial", "--skip-rehearsal"]).end().exits(0);
        lab.on("master0", &format!("cp {API_SERVER} /root/tried.yaml"));
        edit_api_server(&lab, "/emulated-version/d");
        let blocked = hop.rollback().end().exits(3).has(&["check=way-back", "message=without the emulation"]);
        assert!(blocked.next().unwrap().ends_with("--restore-etcd"));

        lab.on("master0", &format!("cp /root/tried.yaml {API_SERVER}"));
        lab.wait_on("master0", "pgrep -f '^kube-apiserver .*emulated-version'");
        lab.wait_for_control_plane();
        hop.assert_on_trial();
        let blocked = hop.rollback().end().exits(3).has(&["check=emulation", "message=an API server has written"]);
        lab.follow(&blocked).exits(0);
        lab.assert_at(from);
    }
}
