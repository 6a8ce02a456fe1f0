//! A cluster that is laid out as sealos does it, and has been edited since.

use crate::harness::{
    chapter::judged,
    edits::Edited,
    flavours::{Flavour, assert_services_work, sealos_own},
    lab::{Lab, NEW, OLD},
};

const SHORT_LIVED: &str = "front-proxy-client";

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn its_certificates_and_its_edits_are_kept_and_only_what_was_announced_changes() {
    let lab = Lab::flavoured(Flavour::Sealos, OLD, 1, 1);
    // This leaves one certificate short-lived, which is the only one to be renewed.
    lab.on("master0", &format!("kubeadm certs renew {SHORT_LIVED}"));
    let edited = Edited::begin(&lab, &[NEW]);
    edited.says("certificates", "renewal would shorten");
    assert!(!edited.plan["changes"].to_string().contains("apiserver.crt"));
    let own = || -> (Vec<String>, Vec<String>) {
        sealos_own(&lab).join("\n").lines().map(String::from).partition(|line| line.contains(SHORT_LIVED))
    };
    let (short_lived, kept) = own();
    judged(&lab, |judge| {
        let run = edited.upgrade().was_rehearsed_and_probed();
        assert_ne!(own().0, short_lived);
        assert_eq!(own().1, kept);
        assert_services_work(&lab, "10.96.0.10");
        judge.history.assert_as_promised(&lab, 1);
        run
    });
}
