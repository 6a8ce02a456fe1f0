//! An upgrade under faults that a seed picks. `CHAOS_SEED` gives the seed, and so the same faults at the same steps.

use std::time::Duration;

use crate::harness::{
    chapter::judged,
    judge::Judge,
    lab::{Lab, OLD, QUICK, release},
    run::{Ended, Run},
};

const FAULTS: usize = 5;
/// A run may be blocked by a host that is still starting, and an admin would try again.
const RERUNS_AFTER_A_FAULT: usize = 8;

/// The steps at which a fault may come, in an upgrade's order.
const MOMENTS: [(&str, &str); 16] = [
    ("master0", "rehearse"),
    ("master1", "push"),
    ("master2", "backup"),
    ("master0", "drain"),
    ("master0", "kubeadm-apply"),
    ("master0", "kubelet"),
    ("master0", "health"),
    ("master1", "drain"),
    ("master1", "kubeadm-node"),
    ("master1", "kubelet"),
    ("master2", "kubeadm-node"),
    ("master2", "kubelet"),
    ("worker0", "drain"),
    ("worker0", "kubeadm-node"),
    ("worker0", "kubelet"),
    ("worker0", "verify"),
];

#[derive(Clone, Copy, Debug)]
enum Kind {
    KillUpkeel,
    CutSsh,
    Reset,
    Freeze,
    FillDisk,
}

#[derive(Debug)]
struct Fault {
    kind: Kind,
    victim: &'static str,
    /// The host and the step whose start it follows, and by how long.
    moment: (&'static str, &'static str),
    delay: Duration,
    lasts: Duration,
}

fn choose(seed: u64) -> Vec<Fault> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut places = random.choose_multiple(0..MOMENTS.len(), FAULTS);
    places.sort_unstable();
    let fault = |place: usize| {
        let moment = MOMENTS[place];
        let bystander = random.choice(["master0", "master1", "master2", "worker0"]).unwrap();
        let longest_delay = if moment.1.starts_with("kubeadm-") && moment.0 != "worker0" { 40_000 } else { 5_000 };
        Fault {
            kind: random.choice([Kind::KillUpkeel, Kind::CutSsh, Kind::Reset, Kind::Freeze, Kind::FillDisk]).unwrap(),
            victim: if random.u8(..3) == 0 { bystander } else { moment.0 },
            moment,
            delay: Duration::from_millis(random.u64(..longest_delay)),
            lasts: Duration::from_secs(random.u64(10..50)),
        }
    };
    places.into_iter().map(fault).collect()
}

impl Fault {
    /// The delay and the length are part of the fault; nothing is being waited for.
    fn strike(&self, lab: &Lab, judge: &Judge, run: &mut Run) {
        std::thread::sleep(self.delay);
        println!("{}: {self:?}", jiff::Timestamp::now());
        let for_a_while = |begin: &str, end: &str| {
            lab.control(&[begin, self.victim]);
            std::thread::sleep(self.lasts);
            lab.control(&[end, self.victim]);
        };
        match self.kind {
            Kind::KillUpkeel => run.kill(),
            Kind::CutSsh => for_a_while("cut", "mend"),
            Kind::FillDisk => for_a_while("fill", "free"),
            Kind::Freeze => judge.excusing(|| for_a_while("freeze", "thaw")),
            Kind::Reset => judge.excusing(|| {
                lab.on(self.victim, "touch /run/before-the-reset");
                lab.control(&["reset", self.victim]);
                lab.wait_on(self.victim, "test ! -e /run/before-the-reset && systemctl is-active ssh");
            }),
        }
    }
}

/// Runs the same command until it is done. A fault whose step has passed during an earlier one comes at the next step.
fn upgrade_through(lab: &Lab, judge: &Judge, faults: &[Fault]) -> Ended {
    let mut waiting = faults.iter().peekable();
    let mut reruns = 0;
    loop {
        let mut run = lab.start_rehearsed_upgrade(&release(), &[]);
        while let Some(started) = run.next_event(&["event=step_started"]) {
            let place = |host: &str, step: &str| MOMENTS.iter().position(|moment| *moment == (host, step));
            let reached = place(started["host"].as_str().unwrap(), started["step"].as_str().unwrap());
            if let Some(fault) = waiting.next_if(|fault| place(fault.moment.0, fault.moment.1) <= reached) {
                fault.strike(lab, judge, &mut run);
                reruns = 0;
            }
        }
        let ended = run.end();
        let said = ended.events(&["event=run_finished"]).pop().unwrap_or_default();
        println!("{}: upkeel ended with {:?}: {}", jiff::Timestamp::now(), ended.status, said["message"]);
        if ended.status == Some(0) {
            assert!(waiting.len() < faults.len(), "no fault was made");
            println!("{} of {} faults were made", faults.len() - waiting.len(), faults.len());
            return ended;
        }
        assert!(matches!(ended.status, None | Some(1 | 3)), "{}", ended.tail());
        reruns += 1;
        assert!(reruns <= RERUNS_AFTER_A_FAULT, "the same command does not finish:\n{}", ended.tail());
    }
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn the_same_command_finishes_whatever_a_seed_breaks() {
    let seed = std::env::var("CHAOS_SEED").map_or(fastrand::u64(..1_000_000), |seed| seed.parse().unwrap());
    println!("CHAOS_SEED={seed} tests/scenarios chaos");
    let lab = Lab::booted_with(&[QUICK, ("LAB_OWN_DISK", "1")], OLD, 3, 1);
    judged(&lab, |judge| upgrade_through(&lab, judge, &choose(seed)));
}
