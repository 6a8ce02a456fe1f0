//! What crosses the laptop's link, counted on the network interface.

use crate::harness::{
    lab::{Lab, OLD, home},
    run::{Run, Signal},
};

const MIB: u64 = 1 << 20;

fn copy(lab: &Lab, hosts: &str) -> Run {
    let stage = format!(
        "[[stage]]\nname = 's'\nhosts = '{hosts}'\nstep = [{{ uses = 'copy', from = 'file', to = '/root/file' }}]"
    );
    lab.start_playbook(&lab.write("copy.toml", &stage), &[])
}

fn assert_copied(lab: &Lab, host: &str) {
    assert_eq!(lab.on(host, "sha256sum </root/file; rm /root/file"), lab.shell("sha256sum <file"));
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_transfer_is_compressed_and_goes_on_where_it_broke_off() {
    let lab = Lab::shared();
    lab.shell("seq 3000000 >file");
    let (sent, _) = lab.uplink(|| copy(&lab, "worker0").end().exits(0));
    assert!(sent < 9 * MIB, "{sent} bytes for 22 MiB of text");
    assert_copied(&lab, "worker0");

    lab.shell("head -c 24M /dev/urandom >file");
    let faults = [
        (":", 13),
        ("echo x | dd of=$(ls /var/lib/upkeel/stage/*.part) conv=notrunc", 38),
        // A host with no Python receives in another way.
        ("mv /usr/bin/python3 /root; ! command -v python3", 13),
    ];
    for (damage, most) in faults {
        lab.throttle(Some("40mbit"));
        let run = copy(&lab, "worker0");
        lab.wait_on("worker0", "find /var/lib/upkeel/stage -name '*.part' -size +12M | grep .");
        run.signal(Signal::KILL).end();
        lab.throttle(None);
        lab.on("worker0", &format!("test ! -e /root/file; {damage}"));
        lab.wait_on("master0", "[ -z \"$(ls /run/upkeel)\" ]");
        let (sent, _) = lab.uplink(|| copy(&lab, "worker0").end().exits(0));
        assert!(sent < most * MIB, "{sent} bytes");
        assert_copied(&lab, "worker0");
    }
    lab.on("worker0", "mv /root/python3 /usr/bin");
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn hosts_pass_a_file_on_or_fall_back_and_leave_no_access_behind() {
    let lab = Lab::shared();
    lab.inventory("rollout.relay = true");
    lab.shell("head -c 20M /dev/urandom >file");
    let keys = || {
        lab.on("master0", "cat /root/.ssh/* /home/ops/.ssh/*; ss -Hltn sport = :7422; find /run /var/lib/upkeel -maxdepth 1 -name '*relay' -o -name 'upkeel-keys*'")
    };
    let before = keys();
    let (sent, _) = lab.uplink(|| copy(&lab, "all").end().exits(0));
    assert!(sent < 26 * MIB, "{sent} bytes");
    lab.hosts().for_each(|host| assert_copied(&lab, host));
    assert_eq!(keys(), before);

    lab.on("master0", "nft 'add table ip wall; add chain ip wall in { type filter hook input priority 0; }; add rule ip wall in tcp dport 7422 reject'");
    let run = copy(&lab, "all").end();
    lab.on("master0", "nft delete table ip wall");
    run.exits(0).has(&["host=worker0", "line=falling back on this machine"]);
    lab.hosts().for_each(|host| assert_copied(&lab, host));

    // With the laptop gone the relay runs only its one command, and then stops by itself.
    let steps = "{ uses = 'copy', from = 'file', to = '/root/file', timeout = '12s' }, { run = 'true' }, { uses = 'local', command = '[ $UPKEEL_HOST = master0 ] || kill -KILL $PPID' }";
    lab.start_playbook(
        &lab.write("dies.toml", &format!("[[stage]]\nname = 's'\nhosts = 'all'\nstep = [{steps}]")),
        &[],
    )
    .end();
    lab.on(
        "master0",
        "grep -q '^restrict,command=' /run/upkeel-relay/authorized_keys; ss -Hltn sport = :7422 | grep .",
    );
    lab.on("master0", "! SSH_ORIGINAL_COMMAND='../format 0 1' sh /run/upkeel-relay/serve");
    lab.wait_on("master0", "[ ! -e /run/upkeel-relay ] && [ -z \"$(ss -Hltn sport = :7422)\" ]");
    lab.start_playbook(&lab.write("dies.toml", "[[stage]]\nname = 's'\nhosts = 'all'\nstep = [{ run = 'true' }]"), &[])
        .end()
        .exits(0);
    lab.hosts().for_each(|host| assert_copied(&lab, host));
    lab.assert_tidy();
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_layer_that_the_host_has_is_not_sent() {
    let lab = Lab::shared();
    // The new name needs every layer of an image that the hosts run. A stale kubectl gives `push` something to do.
    let old = format!("{}/release/{OLD}", home().display());
    lab.shell(&format!(
        "mkdir -p b/images x; ln -s {old}/bin b/; tar -C x -xf {old}/images/kube-proxy.tar
        sed -i 's,registry.k8s.io/kube-proxy,lab.local/twin,' x/index.json; tar -C x -cf b/images/twin.tar ."
    ));
    lab.on(
        "worker0",
        "mv /usr/bin/kubectl /root; printf '#!/bin/sh\necho v1.30.0' >/usr/bin/kubectl; chmod +x /usr/bin/kubectl",
    );
    let run = lab.upkeel(&["push", "--bundle", "b", "--output", "json"]);
    lab.on("worker0", "mv /root/kubectl /usr/bin");
    run.exits(0).has(&["host=master0", "step=push", "message=sent 0 MiB"]).lacks(&["activity=sending twin"]);
    for host in lab.hosts() {
        lab.on(
            host,
            "ctr -n k8s.io images check | grep 'lab.local/twin.* complete .*true'; rm -rf /var/lib/upkeel/stage",
        );
    }
}
