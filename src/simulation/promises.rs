//! Interrupts random fleets at every step boundary. The steps assert promises 1 and 2; this asserts promise 4.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use proptest::{prelude::*, test_runner::RngSeed};
use tokio_util::sync::CancellationToken;

use super::{
    NEW, SimulatedFleet,
    steps::Simulated,
    world::{Admin, SimulatedWorld},
};
use crate::{
    engine::Controls,
    features::{
        run_playbook::RunPlaybook,
        upgrade::{Hop, Upgrade},
    },
    inventory::MaxUnavailable,
    model::{Event, Events, Verdict, source::Source},
    plan::Options,
    playbook::{Playbook, Purpose},
    run::{Operation, Runner},
};

const HOOKED: &str = "extends = 'upgrade'
hook = [{ before = 'drain', name = 'first', run = 'x' }, { after = 'ready', name = 'last', run = 'x' }]
stage = [{ name = 'own', hosts = 'master0', step = [{ name = 'own', run = 'x' }] }]";
const CUSTOM: &str = "[[stage]]
name = 's'
hosts = 'all'
strategy = 'rolling'
step = [{ name = 'first', run = 'x' }, { uses = 'drain' }, { name = 'last', run = 'x' }, { uses = 'uncordon' }]";

#[derive(Clone, Copy, Debug)]
enum Blow {
    /// The laptop dies on the boundary, or this long after it.
    Death(u64),
    OneInterrupt,
    TwoInterrupts,
}

/// One command. Returns how many step boundaries it passed, and whether it ran to its end.
async fn command<O: Operation<Facts: Clone>>(
    world: &Simulated,
    (operation, facts): (O, O::Facts),
    blow: Option<(usize, Blow)>,
) -> (usize, bool) {
    let passed = Arc::new(AtomicUsize::new(0));
    let reached = CancellationToken::new();
    let controls = Controls::default();
    let counter = passed.clone();
    let trigger = reached.clone();
    let events: Events = Arc::new(move |event| {
        if matches!(event, Event::StepStarted { .. } | Event::StepFinished { .. })
            && Some(counter.fetch_add(1, Ordering::Relaxed)) == blow.map(|(at, _)| at)
        {
            trigger.cancel();
        }
    });
    let run = async {
        let options = Options { max_unavailable: MaxUnavailable::Hosts(world.concurrency), ..world.fleet().options() };
        let simulated = SimulatedWorld { steps: world, facts, events };
        let ending = Runner::new(&simulated, &Admin::default(), &options, &controls).run(operation).await;
        assert!(matches!(ending.verdict, Verdict::Done | Verdict::Cancelled), "{ending:?}");
        ending.verdict == Verdict::Done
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

/// `own_steps` says how often each host, and master0, must have run the playbook's steps.
async fn interrupt_everywhere<O: Operation<Facts: Clone>>(
    world: impl Fn() -> Simulated,
    operation: impl Fn() -> (O, O::Facts),
    own_steps: [usize; 2],
) {
    let upgrading = operation().0.target().is_some();
    let (boundaries, _) = command(&world(), operation(), None).await;
    assert!(boundaries >= 10);
    for at in 0..boundaries {
        for blow in [Blow::Death(0), Blow::Death(50), Blow::OneInterrupt, Blow::TwoInterrupts] {
            let world = world();
            if !command(&world, operation(), Some((at, blow))).await.1 {
                assert!(
                    command(&world, operation(), None).await.1,
                    "promise 4: the rerun after {blow:?} at {at} did not finish"
                );
            }
            for (name, machine) in &world.fleet().machines {
                let context = format!("promise 4: {name} after {blow:?} at {at}: {machine:?}");
                assert!(
                    !machine.cordoned_by_us && !machine.evicted && machine.job.is_none() && machine.journals.is_empty(),
                    "{context}"
                );
                let versions = [machine.kubeadm, machine.kubelet, machine.control_plane.unwrap_or(NEW)];
                assert!(!upgrading || versions == [NEW; 3], "{context}");
                let hooks = ["first", "last"].map(|hook| machine.completed.get(hook).copied().unwrap_or(0));
                assert_eq!(hooks, [own_steps[0]; 2], "{context}");
            }
            let last_stages: usize = world.fleet().machines.values().filter_map(|m| m.completed.get("own")).sum();
            assert_eq!(last_stages, own_steps[1], "the last stage, after {blow:?} at {at}");
            if upgrading {
                assert_eq!(world.fleet().kube_proxy, NEW);
                assert_eq!(command(&world, operation(), None).await.0, 0, "a finished upgrade has more to do");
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
        concurrency in 1..=3usize,
        cordoned in any::<u8>(),
        playbook in 0..3usize,
        seed in any::<u64>(),
    ) {
        let mut fleet = SimulatedFleet::new(control_planes, workers);
        for (index, machine) in fleet.machines.values_mut().enumerate() {
            machine.cordoned_by_admin = cordoned >> index & 3 == 3;
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        let world = || Simulated::new(fleet.clone(), concurrency, seed);
        let parse = |text, purpose| Playbook::parse(&Source::new("own.toml", text), purpose).unwrap();
        if playbook == 2 {
            let playbook = parse(CUSTOM, Purpose::Run);
            let run = || (RunPlaybook { playbook: playbook.clone(), restart: false }, ());
            runtime.block_on(interrupt_everywhere(world, run, [1, 0]));
        } else {
            let mut hop: Hop = SimulatedFleet::hop();
            if playbook == 1 {
                hop.playbook = parse(HOOKED, Purpose::Upgrade);
            }
            let upgrade = || (Upgrade::new(Some(NEW), hop.playbook.clone(), vec![]), hop.clone());
            runtime.block_on(interrupt_everywhere(world, upgrade, [playbook; 2]));
        }
    }
}
