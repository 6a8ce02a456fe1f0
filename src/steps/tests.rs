//! The real planner, engine and steps, against a fake API and fake hosts.

mod storage;

use std::{collections::BTreeMap, io, path::PathBuf, sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde_json::json;

use super::{Execution, Laptop, Steps};
use crate::{
    cluster::Cluster,
    engine::{self, Controls, Cordon, HalfDone, Tally},
    facts::{HostFacts, Survey},
    fake,
    features::run_playbook::RunPlaybook,
    host::{Claim, Fleet},
    inventory::Inventory,
    model::{Allowances, Event, Events, Host, Journal, Note, source::Source},
    plan::{Options, Plan},
    playbook::{Playbook, Purpose},
    run::checked_plan,
    store::BackupCopy,
    survey,
};

const DRAIN: &str = "{ uses = 'drain' }, { uses = 'uncordon' }";
const OURS: [&str; 2] = ["upkeel/cordoned-by", "upkeel/evicted"];

/// A control plane `m`, and the workers `w1` and `w2` with a pod each.
struct Bench {
    api: fake::Api,
    host: fake::Transport,
    options: Options,
    /// What the workers' journals say.
    journals: BTreeMap<&'static str, Journal>,
    events: Arc<Mutex<Vec<Event>>>,
    controls: Controls,
}

struct NoLaptop;

#[async_trait::async_trait]
impl Laptop for NoLaptop {
    fn last_unfinished_upgrade(&self) -> Option<(jiff::Timestamp, Option<crate::model::Version>)> {
        None
    }

    fn show_findings(&self, _: &[crate::model::Finding]) {}

    async fn confirm(&self, _: &str) -> bool {
        true
    }

    async fn insist(&self, _: &str) -> bool {
        false
    }

    fn keep_evidence(&self, host: &str, _: &[(String, String)]) -> io::Result<PathBuf> {
        Ok(host.into())
    }

    fn keep_documents(&self, _: &str) -> io::Result<PathBuf> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn lacks_copy(&self, _: &str, _: &HostFacts, _: &str, _: jiff::Timestamp) -> bool {
        false
    }

    fn backup_copy(&self, _: &str, _: &HostFacts, _: &str, _: jiff::Timestamp) -> io::Result<Option<BackupCopy>> {
        Ok(None)
    }
}

impl Bench {
    fn new() -> Self {
        let api = fake::Api::new();
        api.add_control_plane("m").add_node("w1").add_pod("w1", "shop/one").add_node("w2").add_pod("w2", "shop/two");
        let host = fake::Transport::new();
        host.runs_a_kubelet().prints("journal", "").prints("evidence", "");
        let inventory = Inventory::parse(&Source::new("fake.toml", "control_planes = ['m']\nworkers = ['w1', 'w2']"));
        let options = Options::new(inventory.unwrap());
        Self { api, host, options, journals: BTreeMap::new(), events: Arc::default(), controls: Controls::default() }
    }

    /// As a run leaves it that failed between the drain and the uncordon.
    fn leave_half_done(&mut self, node: &'static str) {
        let marks = json!({OURS[0]: "earlier", OURS[1]: "{}"});
        self.api.edit("Node", node, json!({"metadata": {"annotations": marks}, "spec": {"unschedulable": true}}));
        self.journals.entry(node).or_default().begin("s/drain");
    }

    async fn survey(&self, cluster: &Cluster) -> Survey {
        let mut hosts = BTreeMap::new();
        for Host { name, .. } in &self.options.inventory.hosts {
            let journals = self.journals.get(name.as_str()).map(|journal| ("run-p".to_owned(), journal.clone()));
            let facts = HostFacts {
                node_name: Some(name.clone()),
                journals: journals.into_iter().collect(),
                ..HostFacts::default()
            };
            hosts.insert(name.clone(), Ok(facts));
        }
        let mut survey =
            Survey { hosts, cluster: Err(String::new()), release: None, inspection: None, restore_point: None };
        survey.set_cluster(survey::cluster(cluster, vec![], Duration::ZERO).await);
        survey
    }

    async fn run(&self, steps: &str) -> (Plan, Tally) {
        self.run_with(&self.api.cluster("m"), "workers", steps, |_| {}).await
    }

    /// `meanwhile` sees each event as it happens.
    async fn run_with(
        &self,
        cluster: &Cluster,
        hosts: &str,
        steps: &str,
        meanwhile: impl Fn(&Event) + Send + Sync + 'static,
    ) -> (Plan, Tally) {
        let text = format!("[[stage]]\nname = 's'\nhosts = '{hosts}'\nstrategy = 'rolling'\nstep = [{steps}]");
        let playbook = Playbook::parse(&Source::new("p.toml", &text), Purpose::Run).unwrap();
        let survey = self.survey(cluster).await;
        let plan = checked_plan(&RunPlaybook { playbook, restart: false }, &self.options, &survey, &());
        let remote = |host: &Host| (host.name.clone(), self.host.remote(&host.name, host.role));
        let fleet: Fleet = self.options.inventory.hosts.iter().map(remote).collect();
        let claim = Claim {
            run: "this".into(),
            generation: 1,
            holder: "me".into(),
            started: "now".into(),
            work: plan.work.clone(),
        };
        let seen = self.events.clone();
        let events: Events = Arc::new(move |event| {
            meanwhile(&event);
            seen.lock().push(event);
        });
        let options = &self.options;
        let execution = Execution {
            options,
            plan: &plan,
            survey: &survey,
            fleet: &fleet,
            cluster,
            claim: &claim,
            lease: None,
            laptop: &NoLaptop,
            events: &events,
        };
        let tally = engine::run(&plan, &Steps::new(execution), &self.controls, &events).await;
        (plan, tally)
    }

    /// The hosts on which the step was begun, in order.
    fn began(&self, wanted: &str) -> Vec<String> {
        let events = self.events.lock();
        let started = events.iter().filter_map(|event| match event {
            Event::StepStarted { host, step, .. } if step == wanted => Some(host.clone()),
            _ => None,
        });
        started.collect()
    }
}

fn begins(event: &Event, wanted: &str) -> bool {
    matches!(event, Event::StepStarted { step, .. } if step == wanted)
}

fn half_done(host: &str, step: &str, cordon: Cordon) -> HalfDone {
    HalfDone { host: host.into(), step: step.into(), cordon }
}

#[tokio::test(start_paused = true)]
async fn a_drain_leaves_no_mark_and_rides_out_429s_at_every_step() {
    let bench = Bench::new();
    let api = bench.api.clone();
    let throttle = move |event: &Event| {
        if matches!(event, Event::StepStarted { .. }) {
            api.throttle(Duration::from_secs(5), 2);
        }
    };
    let (_, tally) = bench.run_with(&bench.api.cluster("m"), "workers", DRAIN, throttle).await;
    assert!(!tally.incomplete, "{tally:?}");
    for (node, pod) in [("w1", "shop/one"), ("w2", "shop/two")] {
        assert!(
            !bench.api.is_cordoned(node) && bench.api.marks(node).is_empty() && bench.api.get("Pod", pod).is_none()
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_undo_of_a_drain_rides_out_429s_too() {
    let bench = Bench::new();
    bench.api.block_eviction("shop/one", "strict");
    let api = bench.api.clone();
    let cancel = bench.controls.cancel.clone();
    let interrupt = move |event: &Event| {
        if matches!(event, Event::StepProgress { activity, .. } if activity.contains("strict")) {
            api.throttle(Duration::from_secs(8), 1);
            cancel.cancel();
        }
    };
    let (_, tally) = bench.run_with(&bench.api.cluster("m"), "workers", DRAIN, interrupt).await;
    assert_eq!(tally.half_done, [half_done("w1", "drain", Cordon::Absent)]);
    assert!(!bench.api.is_cordoned("w1") && bench.api.marks("w1").is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_daemon_set_that_was_unready_before_is_warned_of_and_not_waited_for() {
    let bench = Bench::new();
    bench.api.add_daemon_pod("w1", "ops/broken", false);
    let (plan, tally) = bench.run(DRAIN).await;
    assert!(!tally.incomplete, "{tally:?}");
    assert!(plan.findings.iter().any(|found| found.check == "daemons" && found.message.contains("ops/broken")));
    let notes: Vec<String> =
        bench.host.calls("journal").into_iter().filter(|call| call[1] == "note").map(|call| call[3].clone()).collect();
    assert!(notes[0].contains("ops/broken") && !notes[1].contains("ops/broken"), "{notes:?}");
}

#[tokio::test(start_paused = true)]
async fn a_daemon_set_that_breaks_during_the_work_stops_it_at_the_first_host() {
    let bench = Bench::new();
    bench.api.add_daemon_pod("w1", "ops/agent", true).add_daemon_pod("w1", "ops/broken", false);
    let api = bench.api.clone();
    let sabotage = move |event: &Event| {
        if begins(event, "uncordon") {
            api.add_daemon_pod("w1", "ops/agent", false);
        }
    };
    let (_, tally) = bench.run_with(&bench.api.cluster("m"), "workers", DRAIN, sabotage).await;
    assert!(matches!(&tally.messages()[..], [only] if only.contains("ready timed out") && only.contains("ops/agent")));
    assert_eq!(bench.began("drain"), ["w1"]);
}

#[tokio::test(start_paused = true)]
async fn a_static_pod_that_fails_or_vanishes_stops_the_work_unless_it_was_unready_before() {
    let failures = async |sabotage: fn(&fake::Api)| {
        let bench = Bench::new();
        bench.api.add_static_pod("w1", "ops/vip", true).add_static_pod("w1", "ops/broken", false);
        let api = bench.api.clone();
        let meanwhile = move |event: &Event| {
            if begins(event, "uncordon") {
                sabotage(&api);
            }
        };
        bench.run_with(&bench.api.cluster("m"), "workers", DRAIN, meanwhile).await.1.messages()
    };
    assert_eq!(failures(|_| {}).await, [""; 0]);
    let timeout = "w1: ready timed out after 10m while waiting for the static pod ops/vip-w1";
    assert_eq!(failures(|api| _ = api.add_static_pod("w1", "ops/vip", false)).await, [timeout]);
    let gone = format!("{timeout} (its mirror pod is gone)");
    assert_eq!(failures(|api| _ = api.remove("Pod", "ops/vip-w1")).await, [gone]);
}

#[tokio::test(start_paused = true)]
async fn a_rerun_still_misses_a_static_pod_until_it_is_allowed() {
    for (allow, fails) in [("daemons=ops/other", true), ("daemons=ops/vip-w1", false), ("static-pods=w1", false)] {
        let mut bench = Bench::new();
        bench.leave_half_done("w1");
        let note = bench.journals.get_mut("w1").unwrap().note.insert(Note::default());
        note.expected.static_pods.insert("ops/vip-w1".into());
        bench.options.allow.0.push(allow.parse().unwrap());
        let (plan, tally) = bench.run(DRAIN).await;
        let warned = plan.findings.iter().any(|found| found.fix.contains("--allow daemons=ops/vip-w1"));
        assert_eq!([tally.incomplete, warned], [fails; 2], "{allow}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_earlier_runs_cordon_outlasts_a_drain_that_is_cancelled() {
    let mut bench = Bench::new();
    bench.leave_half_done("w1");
    bench.api.block_eviction("shop/one", "strict");
    let cancel = bench.controls.cancel.clone();
    let interrupt = move |event: &Event| {
        if matches!(event, Event::StepProgress { activity, .. } if activity.contains("strict")) {
            cancel.cancel();
        }
    };
    let (_, tally) = bench.run_with(&bench.api.cluster("m"), "workers", DRAIN, interrupt).await;
    assert_eq!(tally.half_done, [half_done("w1", "drain", Cordon::Present)]);
    assert!(bench.api.is_cordoned("w1"));
    assert_eq!(bench.api.marks("w1"), [OURS[0], OURS[1], "upkeel/excluded-from-load-balancers"]);
}

#[tokio::test(start_paused = true)]
async fn a_host_that_is_set_aside_keeps_its_slot_unless_it_is_back_in_service() {
    let blocked = || {
        let mut bench = Bench::new();
        bench.options.inventory.rollout.steer = false;
        bench.api.block_eviction("shop/one", "strict");
        bench
    };
    let undone = blocked();
    assert_eq!(undone.run(DRAIN).await.1.half_done, [half_done("w1", "drain", Cordon::Absent)]);
    assert_eq!(undone.began("drain"), ["w1", "w2"]);

    let mut resumed = blocked();
    resumed.leave_half_done("w1");
    assert_eq!(resumed.run(DRAIN).await.1.half_done, [half_done("w1", "drain", Cordon::Present)]);
    assert_eq!(resumed.began("drain"), ["w1"]);

    let stuck = blocked();
    stuck.api.refuse_node_patches_after(1);
    assert_eq!(stuck.run(DRAIN).await.1.half_done, [half_done("w1", "drain", Cordon::Unknown)]);
    assert!(stuck.api.is_cordoned("w1"));
    assert_eq!(stuck.began("drain"), ["w1"]);
}

#[tokio::test(start_paused = true)]
async fn a_dead_kubelets_last_words_do_not_wait_for_a_silent_api() {
    let bench = Bench::new();
    bench.host.prints("kubelet-state", "started=1\nActiveState=failed\nsaid=bad flag\n");
    let api = bench.api.clone();
    let freeze = move |event: &Event| {
        if begins(event, "ready") {
            api.freeze("m");
        }
    };
    let (_, tally) = bench.run_with(&bench.api.cluster("m"), "w1", "{ uses = 'ready', timeout = '5s' }", freeze).await;
    assert_eq!(tally.messages(), ["w1: ready timed out after 5s while waiting for the kubelet, which said: bad flag"]);
}

#[tokio::test(start_paused = true)]
async fn a_stale_mark_does_not_hide_a_node_that_goes_down() {
    let bench = Bench::new();
    bench.api.edit("Node", "w2", json!({"metadata": {"annotations": {OURS[1]: "{}"}}}));
    let api = bench.api.clone();
    let fail = move |event: &Event| {
        if begins(event, "gate") {
            api.set_node_ready("w2", false);
        }
    };
    let (_, tally) = bench.run_with(&bench.api.cluster("m"), "w1", DRAIN, fail).await;
    assert!(
        matches!(&tally.messages()[..], [only] if only.contains("gate timed out") && only.contains("w2")),
        "{tally:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_stale_mark_is_not_waited_on_and_goes() {
    for steps in [DRAIN, "{ uses = 'ready' }"] {
        let bench = Bench::new();
        bench.api.add_replica("m", "shop/sick", "sick", false);
        let uid = bench.api.get("Pod", "shop/sick").unwrap()["metadata"]["ownerReferences"][0]["uid"].clone();
        let counts = json!({format!("shop/{}", uid.as_str().unwrap()): 1}).to_string();
        bench.api.edit("Node", "w1", json!({"metadata": {"annotations": {OURS[1]: counts}}}));
        let (_, tally) = bench.run(steps).await;
        assert!(!tally.incomplete && bench.api.marks("w1").is_empty(), "{tally:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn allowing_the_etcd_check_does_not_open_the_quorum_gate() {
    let passes = async |members: &[&str], allow: &[&str]| {
        let mut bench = Bench::new();
        bench.options.allow = Allowances(allow.iter().map(|value| value.parse().unwrap()).collect());
        let etcd = fake::Etcd::new(members);
        etcd.stop("b");
        let cluster = Cluster::new(vec![bench.api.endpoint("m")], etcd.stacked().await);
        !bench.run_with(&cluster, "m", "{ uses = 'gate' }", |_| {}).await.1.incomplete
    };
    let three = ["m", "a", "b"];
    let five = ["m", "a", "b", "c", "d"];
    assert!(!passes(&three, &["etcd"]).await && !passes(&three, &["etcd=floor", "etcd=a"]).await);
    assert!(passes(&three, &["etcd=b"]).await);
    assert!(passes(&five, &["etcd"]).await && !passes(&five, &[]).await);
}

#[tokio::test]
async fn a_failure_on_the_laptop_is_not_explained_by_a_hosts_logs() {
    let bench = Bench::new();
    let (_, tally) = bench.run("{ uses = 'local', command = 'exit 3' }").await;
    assert_eq!(tally.messages(), ["w1: local failed: it exited with status 3"]);
    assert!(bench.host.calls("evidence").is_empty());

    bench.host.on("job", |_| fake::Reply::fails("no room"));
    bench.run("{ run = 'x' }").await;
    assert_eq!(bench.host.calls("evidence").len(), 1);
}

#[tokio::test]
async fn the_output_of_a_command_on_the_laptop_is_capped_to_its_start_and_end() {
    let bench = Bench::new();
    let flood = "{ uses = 'local', command = 'echo first; head -c 30000000 /dev/zero | tr \"\\0\" x; echo; echo last; exit 1' }";
    bench.run(flood).await;
    let events = bench.events.lock();
    let lines: Vec<&str> = events
        .iter()
        .filter_map(|event| match event {
            Event::StepOutput { line, .. } => Some(line.as_str()),
            _ => None,
        })
        .collect();
    assert_eq!([lines[0], lines[lines.len() - 1]], ["first", "last"]);
    assert_eq!(lines.iter().filter(|line| line.contains("bytes of output are left out")).count(), 1);
    assert!(lines.concat().len() < 3 << 20);
}
