//! A client that keeps writing to the API, and knows which of its writes were acknowledged.

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;
use serde_json::json;

use super::{
    api::{Api, revision},
    lab::{Lab, eventually},
    repeat::Repeated,
};

const PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
pub enum Connection {
    /// One for each write, as kubectl makes.
    New,
    /// One for as long as it lasts, as a controller has.
    Kept,
}

pub struct Write {
    pub name: String,
    pub sent: Timestamp,
    pub took: Duration,
    /// The revision that it was acknowledged with.
    pub answer: Result<u64, String>,
}

pub struct Writer(Repeated<Write>);

impl Writer {
    /// Creates a ConfigMap every second, through the load balancer, in a namespace of the writers' own.
    pub fn start(connection: Connection) -> Self {
        Self::pausing(PAUSE, connection)
    }

    pub fn pausing(pause: Duration, connection: Connection) -> Self {
        let kept = Api::balanced();
        eventually(|| {
            let namespace = json!({"metadata": {"name": "written"}});
            kept.get("/api/v1/namespaces/written").or_else(|_| kept.create("/api/v1/namespaces", &namespace))
        });
        Self(Repeated::start(pause, move || {
            let sent = Timestamp::now();
            let name = format!("{connection:?}-{}", sent.as_millisecond()).to_lowercase();
            let write =
                |api: &Api| api.create("/api/v1/namespaces/written/configmaps", &json!({"metadata": {"name": name}}));
            let answer = match connection {
                Connection::New => write(&Api::balanced()),
                Connection::Kept => write(&kept),
            };
            Write {
                name,
                sent,
                took: Timestamp::now().duration_since(sent).unsigned_abs(),
                answer: answer.map(|object| revision(&object)),
            }
        }))
    }

    pub fn stop(self) -> Vec<Write> {
        self.0.stop()
    }

    pub fn assert_nothing_lost(self, lab: &Lab) {
        let writes = self.stop();
        println!("{}", summary(&writes));
        assert!(writes.iter().filter(|write| write.answer.is_ok()).count() > 20);
        assert_eq!(breaches(&writes, &present(lab), Timestamp::MIN), [""; 0]);
    }
}

/// The names of the writes that the cluster has.
pub fn present(lab: &Lab) -> BTreeSet<String> {
    let names = lab.kubectl("-n written get configmaps -o jsonpath={.items[*].metadata.name}");
    names.split(' ').map(String::from).collect()
}

/// The seconds of each outage, from the start of a request that failed to the start of the next that did not.
pub fn outages(requests: impl Iterator<Item = (Timestamp, bool)>) -> Vec<f64> {
    let mut found = Vec::new();
    let mut since = None;
    for (sent, is_good) in requests {
        if !is_good {
            since.get_or_insert(sent);
        } else if let Some(since) = since.take() {
            found.push(sent.duration_since(since).as_secs_f64());
        }
    }
    found.extend(since.map(|since| Timestamp::now().duration_since(since).as_secs_f64()));
    found
}

/// A write that took over two seconds counts as failed.
pub fn outages_of(writes: &[Write]) -> Vec<f64> {
    outages(writes.iter().map(|write| (write.sent, write.answer.is_ok() && write.took <= Duration::from_secs(2))))
}

pub fn summary(writes: &[Write]) -> String {
    let acknowledged: Vec<Timestamp> =
        writes.iter().filter(|write| write.answer.is_ok()).map(|write| write.sent).collect();
    let longest = acknowledged.windows(2).map(|pair| pair[1].duration_since(pair[0])).max().unwrap_or_default();
    let failed = writes.len() - acknowledged.len();
    format!("{failed} of {} writes failed, with at most {} s between two that did not", writes.len(), longest.as_secs())
}

/// One writer's acknowledged writes that are lost, or whose revision is not past the last one's.
/// Those sent before `restored` may be lost, but a revision must not go back even then: clients' caches would stay stale.
pub fn breaches(writes: &[Write], present: &BTreeSet<String>, restored: Timestamp) -> Vec<String> {
    let mut found = Vec::new();
    let mut last = 0;
    for write in writes {
        let Ok(revision) = write.answer else { continue };
        if write.sent >= restored && !present.contains(&write.name) {
            found.push(format!("{} was acknowledged at {}, and is lost", write.name, write.sent));
        }
        if revision <= last {
            found.push(format!("the revision went from {last} back to {revision} at {}", write.sent));
        }
        last = revision;
    }
    found
}

#[test]
fn a_lost_write_and_a_revision_that_goes_back_are_breaches() {
    let at = |second| Timestamp::from_second(second).unwrap();
    let write =
        |name: &str, second, answer| Write { name: name.into(), sent: at(second), took: Duration::ZERO, answer };
    let writes = |last| [write("a", 1, Ok(5)), write("b", 2, Err("refused".into())), write("c", 3, Ok(last))];
    let present = |names: &str| names.split(' ').map(String::from).collect();
    assert_eq!(breaches(&writes(6), &present("a c"), at(0)), [""; 0]);
    assert_eq!(breaches(&writes(6), &present("c"), at(0)).len(), 1);
    assert_eq!(breaches(&writes(6), &present("c"), at(2)), [""; 0]);
    assert_eq!(breaches(&writes(6), &present("a"), at(2)).len(), 1);
    assert_eq!(breaches(&writes(4), &present("c"), at(2)).len(), 1);
}
