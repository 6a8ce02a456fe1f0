//! Hosts that die in a stage.

use super::*;

/// A host named `fails` is found dead once its step has failed.
#[derive(Default)]
struct Mortal(Mutex<Vec<String>>);

#[async_trait::async_trait]
impl Step for Mortal {
    async fn run(&self, host: &str, context: &Context) -> Result<Done, Failure> {
        assert!(!self.lost().iter().any(|lost| lost == host), "{host} got a further step");
        Scripted.run(host, context).await
    }

    async fn explain(&self, _: &str, _: &PlannedStep, _: Trouble) -> Option<Event> {
        None
    }

    async fn set_aside_if_lost(&self, host: &str) -> bool {
        self.0.lock().unwrap().push(host.into());
        true
    }

    fn lost(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }
}

#[tokio::test(start_paused = true)]
async fn a_lost_worker_is_set_aside_unless_it_is_the_first() {
    let run_in_order = async |hosts: [&str; 3]| {
        let steps = [Action::Unbound(&specs::KUBELET), Action::Uncordon].map(|action| PlannedStep::new("s", action));
        let task = |host: &str| Task { host: host.into(), cordoned: true, steps: steps.to_vec(), ..Task::default() };
        let stage = Stage::unchecked(Concurrency { size: 1, canary: true, keep_going: false }, hosts.map(task).into());
        let plan = Plan { stages: vec![stage.clone(), stage], ..Plan::default() };
        let events: Events = Arc::new(|_| {});
        let tally = run(&plan, &Mortal::default(), &Controls::default(), &events).await;
        (tally.incomplete, tally.failures.len(), tally.timings.get("s/uncordon").map_or(0, Vec::len))
    };
    assert_eq!(run_in_order(["a", "fails", "b"]).await, (false, 0, 4));
    assert_eq!(run_in_order(["fails", "a", "b"]).await, (true, 1, 0));
}
