//! What breaks in the middle of an upgrade stops it at the next probe.

use crate::harness::{
    lab::{Lab, release},
    run::Ended,
};

const NO_KUBELET: &str = "INPUT -p tcp --dport 10250 -j REJECT";
const NO_DNS: &str = "PREROUTING -t mangle -p udp --dport 53 -j DROP";
const NO_DNS_BY_TCP: &str = "PREROUTING -t mangle -p tcp --dport 53 -j DROP";
const NO_WEBHOOK: &str = "INPUT -p tcp --dport 8442 -j REJECT";

/// Has a host's firewall apply the rules from some moment of the upgrade until the run's end.
fn break_at(lab: &Lab, moment: &[&str], host: &str, rules: &[&str]) -> Ended {
    let run = lab.start_upgrade(&release(), &[]).until(moment);
    rules.iter().for_each(|rule| drop(lab.on(host, &format!("iptables -I {rule}"))));
    let ended = run.end();
    rules.iter().for_each(|rule| drop(lab.on(host, &format!("iptables -D {rule}"))));
    ended.exits(1)
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn logs_dns_and_a_webhook_each_stop_the_run_by_name() {
    let lab = Lab::fresh(1, 2);
    lab.add_extensions();

    break_at(&lab, &["step=kubeadm-apply", "event=step_started"], "worker1", &[NO_KUBELET])
        .has(&["stage=probe-master0", "outcome=failed", "message=logs@worker1", "message=exec@worker1"])
        .lacks(&["host=worker", "step=drain"]);

    break_at(&lab, &["host=worker0", "step=uncordon", "event=step_started"], "worker0", &[NO_DNS, NO_DNS_BY_TCP])
        .has(&["step=probe", "outcome=failed", "message=dns@worker0"])
        .lacks(&["host=worker1", "step=drain"]);

    break_at(&lab, &["host=worker1", "step=uncordon", "event=step_started"], "worker0", &[NO_WEBHOOK]).has(&[
        "stage=probe-end",
        "outcome=failed",
        "message=webhook/outside.example.com",
    ]);

    lab.start_upgrade(&release(), &[]).end().exits(0).has(&["stage=probe-end", "outcome=ok"]).lacks(&["step=drain"]);
    lab.assert_upgraded();
}
