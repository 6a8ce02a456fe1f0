//! A cluster that is laid out as Kubespray does it, and has been edited since.

use crate::harness::{
    chapter::judged,
    edits::Edited,
    flavours::{Flavour, assert_services_work, kubesprays_own},
    lab::{Lab, NEW, OLD},
};

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn its_layout_and_its_edits_are_kept_and_only_what_was_announced_changes() {
    let lab = Lab::flavoured(Flavour::Kubespray, OLD, 1, 1);
    let edited = Edited::begin(&lab, &[NEW]);
    let own = kubesprays_own(&lab);
    judged(&lab, |judge| {
        let run = edited.upgrade().was_rehearsed_and_probed();
        assert_eq!(kubesprays_own(&lab), own);
        assert_services_work(&lab, "10.233.0.3");
        judge.history.assert_as_promised(&lab, 1);
        run
    });
}
