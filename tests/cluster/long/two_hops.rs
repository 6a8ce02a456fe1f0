//! Hosts whose programs are apt's and dnf's go two minor releases on, with a new containerd and the OS's updates.

use crate::harness::{
    chapter::judged,
    lab::{Lab, NEW, OLD, home, release},
    packages::{adopt_at, assert_packaged},
    run::Signal,
    upkeep::Updates,
};

const BEHIND: &str = "v1.31.4";
const OWNERS: [(&str, &str); 2] = [("master0", "apt"), ("worker0", "dnf")];

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn two_hops_containerd_and_the_os_take_one_drain_of_a_worker() {
    let lab = Lab::quick(BEHIND, 1, 1);
    lab.shell(&format!("$PROJECT/tests/lab/packages {BEHIND} {OLD} {NEW}"));
    let updates = Updates::serve(&lab);
    for (host, manager) in OWNERS {
        lab.on(host, &adopt_at(BEHIND, manager, updates.mirror()));
        updates.offer(&lab, host, manager);
        assert!(lab.containerd_version(host).starts_with("1.6."));
    }
    lab.inventory(&updates.settings());
    let (between, last) = (format!("{}/release/{OLD}", home().display()), release());
    let upgrade = || lab.start_agreed(&["upgrade", "--to", NEW, "--bundle", &between, "--bundle", &last]);

    judged(&lab, |judge| {
        let killed = upgrade().until(&["host=worker0", "activity=restarting containerd"]).signal(Signal::KILL).end();
        assert_eq!(killed.events(&["event=step_finished", "step=kubeadm-apply", "outcome=ok"]).len(), 2);
        killed.has(&["step=rehearse", "outcome=ok"]);
        let run = judge.hears(upgrade().end().exits(0)).has(&["stage=probe-end", "outcome=ok"]);

        assert_eq!(judge.history.cordons("worker0"), 1);
        judge.history.assert_budget_kept();
        for (host, manager) in OWNERS {
            assert_packaged(&lab, host, manager, NEW);
            lab.assert_updated(host, &updates);
        }
        let report = run.recorded("report.html");
        let row = format!("<td>worker0</td><td>{BEHIND}</td><td>{NEW}</td>");
        assert!(report.contains("2 runs by") && report.contains(&row), "{report}");

        let before = lab.fingerprint();
        let again = upgrade().end().exits(0).says("nothing was changed");
        assert_eq!(lab.fingerprint(), before);
        again
    });
}
