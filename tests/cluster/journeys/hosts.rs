//! Three control planes and a worker: the worker is taken out and replaced, the settings change, and master0 dies in an upgrade.

use crate::harness::{
    chapter::Bookmark,
    client::Client,
    history::History,
    lab::{Lab, NEW, OLD, eventually, home, release},
    run::Signal,
    settings::{AUDIT, MAX_PODS, PROXY_METRICS, longest_outage_during},
    writer::{Connection, Writer},
};

const BOOTED: Bookmark = Bookmark { name: "hosts", masters: 3, workers: 1, make: boot };
const CONFIGURED: Bookmark = Bookmark { name: "hosts-configured", make: configure, ..BOOTED };
const MOUNT: &str = "mkdir -p /srv/disk; mount --bind /var/lib/containerd /srv/disk";

fn boot() -> Lab {
    let lab = Lab::quick(OLD, 3, 1);
    lab.encrypt_a_secret();
    lab.kubectl("label node master0 worker0 rack=7");
    lab.kubectl("taint node master0 worker0 aged:PreferNoSchedule");
    lab.on("master1", "echo 'maxPods: 77' >>/var/lib/kubelet/config.yaml");
    lab
}

fn new_settings(lab: &Lab) -> String {
    lab.masters.iter().for_each(|host| lab.write_audit_policy(host));
    lab.edited_settings(&[AUDIT, MAX_PODS, PROXY_METRICS])
}

fn configure() -> Lab {
    let lab = BOOTED.open();
    lab.start_applying(&new_settings(&lab), &["--skip-rehearsal"]).end().exits(0);
    lab
}

#[track_caller]
fn assert_it_has_its_traits(lab: &Lab, host: &str) {
    let node = lab.get(&format!("node {host}"));
    assert_eq!(node["metadata"]["labels"]["rack"], "7");
    assert_eq!(node["spec"]["taints"], serde_json::json!([{"key": "aged", "effect": "PreferNoSchedule"}]));
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn ch1_a_worker_is_taken_out_brought_in_removed_and_joined_afresh() {
    let lab = BOOTED.open();
    lab.move_the_service_to_the_worker();
    let history = History::record();
    let service = Client::balanced(&history);
    lab.on("worker0", MOUNT);
    let take_out = || lab.start_agreed(&["host", "out", "worker0", "--reason", "a new $(disk)"]);
    take_out().until(&["step=drain", "line=evicting"]).signal(Signal::KILL).end();
    let out = take_out().end().exits(0);
    assert!(lab.is_cordoned("worker0") && lab.placement("web").values().all(|node| node != "worker0"));
    lab.upkeel(&["status"]).exits(0).says("Out: worker0: a new $(disk) (by alice@");

    let cycle = lab.playbook("cycle", "workers", &["uses = 'drain'", "uses = 'uncordon'"]);
    lab.start_playbook(&cycle, &[]).end().exits(0).has(&["check=out", "message=a new $(disk)"]);
    assert!(lab.is_cordoned("worker0"));
    lab.on("worker0", "umount /srv/disk");
    let early = lab.start_agreed(&["host", "in", "worker0", "--timeout", "bring-in=3s"]).end().exits(1);
    early.says("the mount /srv/disk").says("worker0 (at bring-in, cordoned)");
    lab.on("worker0", MOUNT);
    lab.start_as_told(&out.told(" in ")).end().exits(0).says("worker0 is back in service");
    assert_it_has_its_traits(&lab, "worker0");
    lab.assert_healthy();
    lab.assert_tidy();

    lab.start_agreed(&["host", "remove", "worker0", "--powered-off"]).end().exits(3).says("it is not powered off");
    let (sent, failed) = service.stop();
    assert!(sent > 20 && failed.is_empty(), "{failed:#?}");
    history.assert_budget_kept();
    lab.start_agreed(&["host", "remove", "worker0"]).end().exits(0);
    assert_eq!(lab.node_names(), "master0 master1 master2");
    lab.on("worker0", "test -s /etc/kubernetes/kubelet.conf && ! systemctl is-enabled kubelet && ! pgrep -x kubelet");
    lab.start_agreed(&["host", "remove", "worker0"]).end().exits(0).says("already; nothing was changed");

    let bundle = format!("{}/release/{OLD}", home().display());
    let join = || lab.start_agreed(&["host", "join", "worker0", "--bundle", &bundle]).end();
    join().exits(3).says("it is not blank");
    lab.control(&["blank", "worker0"]);
    lab.kubectl("-n kube-system create secret generic bystander");
    join().exits(0).says("worker0 has joined lab as a worker, with v1.32.3");
    assert_it_has_its_traits(&lab, "worker0");
    join().exits(0).says("already; nothing was changed");
    lab.kubectl("-n kube-system delete secret bystander");
    lab.upkeel(&["probe", "--limit", "worker0"]).exits(0);
    lab.assert_at(OLD);
    lab.leave_at(&BOOTED);
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn ch2_new_settings_roll_out_unnoticed_through_a_kill() {
    let lab = BOOTED.open();
    let file = new_settings(&lab);
    let (longest, applied) = longest_outage_during(|| {
        let run = lab.start_applying(&file, &[]).until(&["step=rehearse", "outcome=ok"]);
        run.until(&["host=master1", "activity=stopping kube-apiserver"]).signal(Signal::KILL).end();
        lab.start_applying(&file, &["--skip-rehearsal"]).end().exits(0)
    });
    // The bound is loose enough for a busy machine.
    assert!(longest <= 3.0);
    let applied = applied.lacks(&["host=master0", "step=configure"]).lacks(&["step=drain"]);
    applied.has(&["host=master1", "message=has its own maxPods"]).told(" apply ");
    assert!(lab.masters.iter().all(|host| lab.settings_in_use(host) == [true; 3]) && lab.proxy_has_new_port("worker0"));
    assert_eq!(Vec::from_iter(lab.hosts().map(|host| lab.max_pods(host))), ["150", "77", "150", "150"]);
    lab.assert_each_api_server_reads_the_secret();
    lab.start_applying(&file, &[]).end().exits(0).says("already; nothing was changed").lacks(&["event=step_started"]);
    lab.assert_healthy();
    lab.leave_at(&CONFIGURED);
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn ch3_master0_dies_in_an_upgrade_and_the_printed_commands_replace_it() {
    let lab = CONFIGURED.open();
    let writer = Writer::start(Connection::New);
    // It holds master1 back until master0 is dead.
    lab.inventory("rollout.gate = 'test $UPKEEL_HOST != master1 || test -e dead'");
    let run =
        lab.start_upgrade(&release(), &["--timeout", "gate=100s"]).until(&["host=master1", "activity=exited with"]);
    lab.control(&["power-off", "master0"]);
    lab.write("dead", "");
    let failed = run.end().exits(1).says("master0 is down").lacks(&["host=master1", "step=drain"]);
    let failed = failed.has(&["event=diagnosis", "cause=the Node master0 has gone down"]);
    // Only the edits that were made by hand are taken for such.
    let failed = failed.has(&["check=hand-edits", "message=encryption"]).lacks(&["check=hand-edits", "message=audit"]);
    let failed = failed.lacks(&["check=newly-applied"]).lacks(&["check=kubelet-settings", "message=150"]);
    let failed = failed.lacks(&["check=object-edits", "message=kube-proxy"]);
    let blocked = lab.start_upgrade(&release(), &[]).end().exits(3);
    assert_eq!((blocked.events(&["severity=blocker"]).len(), blocked.next()), (1, failed.next()), "{}", blocked.tail());

    let removed = lab.start_as_told(&failed.next().unwrap()).end().exits(0);
    assert_eq!(lab.member_names("master1"), ["master1", "master2"]);
    lab.upkeel(&["status"]).exits(0).says("removed at");
    lab.start_as_told(&removed.told(" upgrade ")).end().exits(0).says("lab is at v1.33.4");

    lab.control(&["blank", "master0"]);
    let join = || lab.start_as_told(&removed.told(" join "));
    let run = join().until(&["line=Announced new etcd member"]);
    let token = lab.shell(&format!("echo {} | base64 -d", lab.join_tokens()));
    assert_eq!(token.len(), 16);
    let stopped = run.interrupt(2).end().exits(130).says("the join is undone");
    assert_eq!((lab.member_names("master1").len(), lab.node_names().contains("master0")), (2, false));
    assert_eq!(lab.join_tokens(), "");
    stopped.assert_nothing_on_the_laptop_has(&token);
    lab.on("master0", &format!("! grep -rqs {token} /var/lib/upkeel /etc/kubernetes /run/upkeel* /var/log"));
    lab.on("master0", "test ! -e /etc/kubernetes/pki/ca.key");

    join().until(&["activity=running kubeadm join"]).signal(Signal::KILL).end();
    join().end().exits(0).says("master0 has joined lab as a control-plane, with v1.33.4");
    assert_eq!(lab.member_names("master0"), ["master0", "master1", "master2"]);
    lab.assert_each_api_server_reads_the_secret();
    assert_it_has_its_traits(&lab, "master0");
    assert_eq!(lab.max_pods("master0"), "77");
    assert_eq!(lab.join_tokens(), "");
    eventually(|| lab.try_on("master0", "kubectl -n kube-system rollout status daemonset kube-proxy"));
    assert_eq!(lab.settings_in_use("master0"), [true; 3]);
    lab.assert_at(NEW);
    writer.assert_nothing_lost(&lab);
}
