//! A disk that fills up under kubeadm.

use crate::harness::{
    lab::{Lab, release},
    run::with_kubeadms_swap,
};

const FULL: &str = "the disk at /var/lib/upkeel is full";

/// The programs and the backup stay on the real disk, so that the one to fill can be small.
const SMALL_DISK: &str = "mkdir -p /var/lib/upkeel; mount -t tmpfs -o size=8m,mode=700 tmpfs /var/lib/upkeel
    for folder in stage previous backups; do
      mkdir /root/$folder /var/lib/upkeel/$folder
      mount --bind /root/$folder /var/lib/upkeel/$folder
    done";

/// Fills the disk, and the last block of the job's log too, before kubeadm has reached etcd.
const FILL: &str = "until kubeadm=$(pgrep -f '^/usr/bin/kubeadm upgrade apply'); do sleep 0.1; done
    kill -STOP $kubeadm
    cat /dev/zero >/var/lib/upkeel/filler 2>/dev/null || true
    seq 2000 >>/proc/$kubeadm/fd/1 || true
    kill -CONT $kubeadm";

/// With the kubelet frozen, the swap lasts until it is thawed.
const HOLD_SWAP: &str =
    "timeout 200 sh -c 'until grep -qs 3.5.21 /etc/kubernetes/manifests/etcd.yaml; do sleep 0.1; done'
    systemctl kill --signal STOP kubelet";

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_full_disk_and_a_timeout_do_not_interrupt_the_etcd_swap() {
    let lab = Lab::fresh(1, 0);
    lab.on("master0", SMALL_DISK);
    // kubeadm waits 150 s for etcd, so this timeout falls inside the swap.
    let hurried = lab.write("hurried.toml", &with_kubeadms_swap("timeout = '80s', grace = '1s'"));
    let run = lab.start_upgrade(&release(), &["--playbook", &hurried, "--allow", "disk"]);
    let run = run.until(&["step=kubeadm-apply", "line=installed /usr/bin/kubeadm"]);
    lab.on("master0", FILL);
    lab.on("master0", HOLD_SWAP);

    let run = run.until(&["line=an etcd swap is never interrupted"]);
    lab.on("master0", "pgrep -x kubeadm");
    assert_eq!(lab.on("master0", "cat /var/lib/upkeel/jobs/*/log | grep -c 'Preparing for' || true"), "0");
    lab.on("master0", "systemctl kill --signal CONT kubelet");
    let ended = run.end().exits(1).has(&["outcome=timed_out", &format!("message={FULL}")]);
    // On a slow machine kubeadm's own wait runs out. Either way it is kubeadm that ends the swap.
    let upgraded = !ended.events(&["line=Component \"etcd\" upgraded successfully"]).is_empty();
    if upgraded {
        ended.has(&["message=kubeadm was ended after its grace of 1s and an overrun for etcd"]);
    } else {
        ended.has(&["line=Etcd was rolled back and is now available"]).has(&["message=left to finish its swap"]);
    }
    assert_eq!(lab.on("master0", "grep image: /etc/kubernetes/manifests/etcd.yaml").contains("3.5.21"), upgraded);
    lab.wait_for_control_plane();
    let status = lab.upkeel(&["status"]).says("kubeadm-apply timed out").says(FULL);
    assert!(!status.stdout.contains("went down"), "{}", status.stdout);

    lab.on("master0", "rm /var/lib/upkeel/filler");
    let rerun = lab.start_upgrade(&release(), &["--allow", "disk", "--allow", "playbook=hurried"]).end().exits(0);
    assert!(!rerun.stdout.contains("went down"), "{}", rerun.stdout);
    lab.on("master0", "umount /var/lib/upkeel/stage; rmdir /var/lib/upkeel/stage");
    lab.assert_upgraded();
}
