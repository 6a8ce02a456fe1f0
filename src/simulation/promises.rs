//! Interrupts random fleets at every step boundary. The steps assert promises 1 and 2; this asserts promise 4.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use proptest::{prelude::*, test_runner::RngSeed};
use tokio_util::sync::CancellationToken;

use super::{Fleet, NEW, steps::Simulated};
use crate::{
    engine::{self, Controls},
    inventory::MaxUnavailable,
    model::{Event, Events, source::Source},
    plan::{self, Mode, Request},
    playbook::{Playbook, Purpose},
};

const HOOKED: &str = "extends = 'upgrade'
hook = [{ before = 'drain', name = 'first', run = 'x' }, { after = 'ready', name = 'last', run = 'x' }]";
const CUSTOM: &str = "[[stage]]
name = 's'
hosts = 'all'
strategy = 'rolling'
step = [{ name = 'first', run = 'x' }, { uses = 'drain' }, { name = 'last', run = 'x' }, { uses = 'uncordon' }, { uses = 'ready' }]";

#[derive(Clone, Copy, Debug)]
enum Blow {
    /// The laptop dies on the boundary, or this long after it.
    Death(u64),
    OneInterrupt,
    TwoInterrupts,
}

/// One command. Returns how many step boundaries it passed, and whether it ran to its end.
async fn command(world: &Simulated, request: &Request, blow: Option<(usize, Blow)>) -> (usize, bool) {
    let (passed, reached, controls) = (Arc::new(AtomicUsize::new(0)), CancellationToken::new(), Controls::default());
    let (counter, trigger) = (passed.clone(), reached.clone());
    let events: Events = Arc::new(move |event| {
        if matches!(event, Event::StepStarted { .. } | Event::StepFinished { .. })
            && Some(counter.fetch_add(1, Ordering::Relaxed)) == blow.map(|(at, _)| at)
        {
            trigger.cancel();
        }
    });
    let run = async {
        let survey = world.fleet().survey(request);
        if let Some(plan) = plan::settle(request, &survey)
            && engine::run(&plan, world, &controls, &events).await.incomplete
        {
            return false;
        }
        let plan = plan::build(request, &world.fleet().survey(request));
        assert!(!plan.is_blocked(), "{:?}", plan.findings);
        let summary = engine::run(&plan, world, &controls, &events).await;
        assert_eq!(summary.failures, [""; 0]);
        !summary.incomplete
    };
    let strike = async {
        reached.cancelled().await;
        match blow.map(|(_, blow)| blow) {
            Some(Blow::Death(millis)) => return tokio::time::sleep(Duration::from_millis(millis)).await,
            Some(Blow::TwoInterrupts) => controls.cancel.cancel(),
            _ => {}
        }
        controls.stop.cancel();
        std::future::pending().await
    };
    let finished = tokio::select! {
        biased;
        finished = run => finished,
        () = strike => false,
    };
    if let Some((_, Blow::OneInterrupt)) = blow {
        assert!(
            world.fleet().machines.values().all(|m| m.job.is_none() && !m.evicted),
            "one Ctrl-C left a host in an unsafe state"
        );
    }
    (passed.load(Ordering::Relaxed), finished)
}

async fn interrupt_everywhere(fleet: Fleet, playbook: usize, window: usize, seed: u64) {
    let mut request = Request { max_unavailable: MaxUnavailable::Hosts(window), ..fleet.request() };
    match playbook {
        0 => {}
        1 => request.playbook = Playbook::parse(&Source::new("hooked.toml", HOOKED), Purpose::Upgrade).unwrap(),
        _ => {
            request.playbook = Playbook::parse(&Source::new("custom.toml", CUSTOM), Purpose::Run).unwrap();
            (request.mode, request.target) = (Mode::Run, None);
        }
    }
    let upgrading = request.target.is_some();
    let world = || Simulated {
        fleet: Mutex::new(fleet.clone()),
        random: Mutex::new(fastrand::Rng::with_seed(seed)),
        window,
        upgrading,
    };
    let (boundaries, _) = command(&world(), &request, None).await;
    assert!(boundaries >= 10);
    for at in 0..boundaries {
        for blow in [Blow::Death(0), Blow::Death(50), Blow::OneInterrupt, Blow::TwoInterrupts] {
            let world = world();
            if !command(&world, &request, Some((at, blow))).await.1 {
                assert!(
                    command(&world, &request, None).await.1,
                    "promise 4: the rerun after {blow:?} at {at} did not finish"
                );
            }
            for (name, machine) in &world.fleet().machines {
                let context = format!("promise 4: {name} after {blow:?} at {at}: {machine:?}");
                assert!(
                    !machine.cordoned_by_us && !machine.evicted && machine.job.is_none() && machine.journal.is_empty(),
                    "{context}"
                );
                let versions = [machine.kubeadm, machine.kubelet, machine.control_plane.unwrap_or(NEW)];
                assert!(!upgrading || versions == [NEW; 3], "{context}");
                let hooks = ["first", "last"].map(|hook| machine.completed.get(hook).copied().unwrap_or(0));
                assert_eq!(hooks, [usize::from(playbook > 0); 2], "{context}");
            }
            if upgrading {
                assert_eq!(world.fleet().kube_proxy, NEW);
                assert_eq!(command(&world, &request, None).await.0, 0, "a finished upgrade has more to do");
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 8, rng_seed: RngSeed::Fixed(2026), failure_persistence: None, max_shrink_iters: 20, ..Default::default() })]

    #[test]
    fn the_promises_hold_wherever_a_run_is_interrupted(
        control_planes in 1..=3usize,
        workers in 0..=3usize,
        window in 1..=3usize,
        cordoned in any::<u8>(),
        playbook in 0..3usize,
        seed in any::<u64>(),
    ) {
        let mut fleet = Fleet::new(control_planes, workers);
        for (index, machine) in fleet.machines.values_mut().enumerate() {
            machine.cordoned_by_admin = cordoned >> index & 3 == 3;
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        runtime.block_on(interrupt_everywhere(fleet, playbook, window, seed));
    }
}
