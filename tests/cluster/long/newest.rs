//! The newest release that the lab's registry offers, whichever that is.

use crate::harness::{
    chapter::judged,
    lab::{Lab, attempt, project},
};

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn the_newest_release_is_rehearsed_reached_and_left_again() {
    let built = attempt(std::process::Command::new(project("tests/lab/lab")).args(["build", "newest"])).unwrap();
    let (from, to) = built.lines().next().and_then(|line| line.split_once(' ')).unwrap();
    println!("From {from} to {to}");
    let lab = Lab::at(from, 1, 1);
    // A step to etcd's next minor release needs a late patch release first, and the lab's nodes have cgroup v1.
    lab.shell(&format!(
        "cp -rs $LAB/release/{to} next; mkdir next/patches
        [ ! -e $LAB/parts/newer/etcd.tar ] || ln -s $LAB/parts/newer/etcd.tar next/images/patch.tar
        echo 'failCgroupV1: false' >next/patches/kubeletconfiguration+merge.yaml"
    ));
    judged(&lab, |judge| {
        let upgrade = lab.start_agreed(&["upgrade", "--to", to, "--bundle", "next", "--allow", "release"]);
        let run = upgrade.end().exits(0).was_rehearsed_and_probed();
        lab.assert_at(to);
        judge.history.assert_budget_kept();
        run
    });
    lab.start_agreed(&["rollback", "--restore-etcd"]).end().exits(0);
    lab.assert_at(from);
}
