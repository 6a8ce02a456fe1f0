//! A benchmark: the real planner and engine on fleets of 500 and 5,000 workers, in simulated time.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::{
    sync::Semaphore,
    time::{Instant, sleep},
};

use super::SimulatedFleet;
use crate::{
    action::{PlannedStep, specs},
    engine::{self, Context, Controls, Done, Step, Trouble},
    facts::*,
    features::upgrade::Upgrade,
    inventory::MaxUnavailable,
    model::*,
    plan::Options,
    run::checked_plan,
};

const PODS_EACH: usize = 30;
const PER_RACK: usize = 25;
/// How long an evicted pod counts against its budget.
const MOVE: Duration = Duration::from_secs(30);

struct Workloads {
    budgets: Vec<Semaphore>,
    /// By host: the budget of each pod, and how long its kubelet takes.
    hosts: HashMap<String, (Vec<usize>, Duration)>,
}

#[async_trait::async_trait]
impl Step for Workloads {
    async fn run(&self, host: &str, context: &Context) -> Result<Done, Failure> {
        let step = &context.step;
        let (pods, kubelet) = &self.hosts[host];
        let evict = async |budget: &usize| {
            let _place = self.budgets[*budget].acquire().await;
            sleep(MOVE).await;
        };
        match *step.action.spec() {
            specs::DRAIN => {
                futures::future::join_all(pods.iter().map(evict)).await;
            }
            specs::KUBELET => sleep(*kubelet).await,
            _ => {}
        }
        Ok(Done::OK)
    }

    async fn explain(&self, _: &str, _: &PlannedStep, _: Trouble) -> Option<Event> {
        None
    }
}

/// Workloads of 3, 10 and 100 replicas, placed at random, whose budgets allow a quarter or one to be away.
fn build(workers: usize) -> (Options, Survey, Workloads) {
    let fleet = SimulatedFleet::new(3, workers);
    let mut random = fastrand::Rng::with_seed(1);
    let mut options = Options { max_unavailable: MaxUnavailable::Percent(5), ..fleet.options() };
    options.inventory.rollout.max_per_zone = Some(5);
    let mut survey = fleet.survey();
    let nodes = &mut survey.cluster.as_mut().unwrap().nodes;
    let mut time = |host: &String| (host.clone(), (vec![], Duration::from_secs(random.u64(20..60))));
    let mut workloads = Workloads { budgets: vec![], hosts: fleet.machines.keys().map(&mut time).collect() };
    for n in 1..=workers {
        let node = nodes.get_mut(&format!("w{n}.example")).unwrap();
        node.labels.insert(options.inventory.rollout.zone_label.clone(), ((n - 1) / PER_RACK).to_string());
        node.evictable.pods = PODS_EACH as i64;
        node.free.pods = 80;
    }
    let mut places: Vec<usize> = (0..workers * PODS_EACH).map(|pod| pod % workers + 1).collect();
    random.shuffle(&mut places);
    let mut budgets = Vec::new();
    while !places.is_empty() {
        let own = places.split_off(places.len().saturating_sub([3, 3, 3, 10, 10, 100][budgets.len() % 6]));
        let name = format!("team/service-{}", budgets.len());
        let allowed = (own.len() / 4).max(1);
        own.iter().for_each(|n| workloads.hosts.get_mut(&format!("w{n}")).unwrap().0.push(budgets.len()));
        let pods = own.iter().enumerate().map(|(pod, n)| (format!("{name}-{pod}"), format!("w{n}.example"))).collect();
        workloads.budgets.push(Semaphore::new(allowed));
        budgets.push(Budget { name, allowed: allowed as i32, pods, ..Budget::default() });
    }
    let recorded: Survey = serde_json::from_str(include_str!("../features/upgrade/checks/lab-survey.json")).unwrap();
    let recorded = recorded.inspection.unwrap();
    let hosts = fleet.machines.keys().map(|host| (host.clone(), recorded.hosts["worker0"].clone())).collect();
    survey.inspection = Some(Inspection { hosts, renderings: Default::default(), budgets: Ok(budgets), ..recorded });
    (options, survey, workloads)
}

fn cpu() -> Duration {
    Duration::from_nanos(
        std::fs::read_to_string("/proc/thread-self/schedstat").unwrap().split(' ').next().unwrap().parse().unwrap(),
    )
}

async fn measure(workers: usize) -> Duration {
    let (options, survey, workloads) = build(workers);
    let hop = SimulatedFleet::hop();
    let upgrade = Upgrade::new(Some(super::NEW), hop.playbook.clone(), vec![]);
    let before = cpu();
    let mut plan = checked_plan(&upgrade, &options, &survey, &hop);
    let planning = cpu() - before;
    plan.stages.retain(|stage| stage.name == "workers");
    let (started, events): (_, Events) = (Instant::now(), Arc::new(drop));
    assert!(!engine::run(&plan, &workloads, &Controls::default(), &events).await.incomplete);
    let took = started.elapsed();
    let spent = cpu() - before;
    let alone: Duration = plan.stages[0].tasks.iter().map(|task| MOVE + workloads.hosts[&task.host].1).sum();
    let ideal = alone / plan.stages[0].concurrency.size as u32;
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let peak: u64 =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse().ok()).unwrap();
    println!(
        "RESULT {workers} workers: {took:.0?} against {ideal:.0?}, {:.1}% over; {spent:.2?} of CPU, {planning:.2?} of it to plan; {} MiB",
        (took.div_duration_f64(ideal) - 1.0) * 100.0,
        peak >> 10
    );
    assert!(took >= ideal, "the window was overstepped");
    assert!(took.div_duration_f64(ideal) <= 1.15, "the schedule is more than 15% over the ideal");
    assert!(peak >> 10 < 500, "it needs 500 MiB or more");
    spent
}

#[tokio::test(start_paused = true)]
#[ignore = "a benchmark; see docs/performance.md"]
async fn bench_a_simulated_fleet() {
    let small = measure(500).await;
    let large = measure(5000).await;
    let ratio = large.div_duration_f64(small);
    println!("RESULT ten times the workers take {ratio:.1} times the CPU");
    assert!(ratio <= 15.0, "the CPU time grows more than 15 times");
}
