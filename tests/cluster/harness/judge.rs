//! The one judge of every journey. It uses the cluster throughout, and then holds what it saw to upkeel's promises.

use std::cell::{Cell, RefCell};

use jiff::Timestamp;

use super::{
    absences::{self, RollCall, Span},
    claims,
    client::Client,
    history::History,
    lab::{Lab, eventually},
    run::Ended,
    writer::{self, Connection, Writer},
};

/// How many workers may be out at once, by default, in a cluster as small as the lab's.
const WINDOW: usize = 1;

pub struct Judge<'a> {
    lab: &'a Lab,
    pub history: History,
    writers: [(Connection, Writer); 2],
    service: Client,
    roll_call: RollCall,
    faults: RefCell<Vec<Span>>,
    restored: Cell<Timestamp>,
    /// Whether a run that it has heard said that it evicted a pod of the service.
    heard_of_evictions: Cell<bool>,
}

/// What is counted but not judged, for a test that promises more.
pub struct Counts {
    pub failed_calls: Vec<String>,
    /// For the kind of connection that fared worse.
    pub api_away_seconds: f64,
}

impl<'a> Judge<'a> {
    pub fn start(lab: &'a Lab) -> Self {
        let history = History::record();
        Self {
            lab,
            writers: [Connection::New, Connection::Kept].map(|connection| (connection, Writer::start(connection))),
            service: Client::balanced(&history),
            history,
            roll_call: RollCall::start(lab.masters.len()),
            faults: RefCell::default(),
            restored: Cell::new(Timestamp::MIN),
            heard_of_evictions: Cell::new(false),
        }
    }

    /// For a fault that takes a host away. Until the control planes that it took are back, others may be away too.
    pub fn excusing<T>(&self, fault: impl FnOnce() -> T) -> T {
        let from = Timestamp::now();
        let value = fault();
        self.faults.borrow_mut().push(Span { from, to: Timestamp::now() });
        value
    }

    /// Says that a restore has every API server stopped now. The writes so far are lost by the admin's consent.
    pub fn consent_to_a_restore(&self) {
        let now = Timestamp::now();
        self.faults.borrow_mut().push(Span { from: now, to: now + jiff::SignedDuration::from_millis(1) });
        self.restored.set(now);
    }

    /// Holds a run's last message to the cluster as it is now.
    pub fn hears(&self, run: Ended) -> Ended {
        claims::assert_true(self.lab, &run);
        if !run.events(&["line=evicting default/web-"]).is_empty() {
            self.heard_of_evictions.set(true);
        }
        run
    }

    pub fn rules(self, last: Ended) -> Counts {
        let last = self.hears(last);
        self.lab.assert_nothing_runs();
        self.assert_it_saw(&last);

        let mut breaches = self.history.breaches(WINDOW);
        breaches.extend(absences::breaches(&self.roll_call.stop(), &self.faults.borrow()));
        let written = self.writers.map(|(connection, writer)| (connection, writer.stop()));
        let present = writer::present(self.lab);
        let away = written.iter().map(|(_, writes)| writer::outages_of(writes).iter().sum());
        let api_away_seconds = away.fold(0.0, f64::max);
        for (connection, writes) in &written {
            println!("{connection:?} connections: {}", writer::summary(writes));
            assert!(writes.iter().any(|write| write.answer.is_ok() && write.sent >= self.restored.get()));
            breaches.extend(writer::breaches(writes, &present, self.restored.get()));
        }
        let (sent, failed_calls) = self.service.stop();
        println!(
            "The service: {} of {sent} calls failed {:#?}",
            failed_calls.len(),
            &failed_calls[..failed_calls.len().min(5)]
        );
        println!("Seen: {} evictions, {} changes of version", self.history.evictions(), self.history.changes());
        assert!(breaches.is_empty(), "{breaches:#?}");
        println!("The API was away for {api_away_seconds:.1} s");
        Counts { failed_calls, api_away_seconds }
    }

    /// A watcher that saw nothing would find no breach.
    fn assert_it_saw(&self, last: &Ended) {
        assert!(!self.heard_of_evictions.get() || self.history.evictions() > 0, "the watcher saw no eviction");
        let version = claims::claimed_version(last.last_event()["message"].as_str().unwrap());
        if let Some(version) = version.filter(|_| last.status == Some(0)) {
            let seen = || self.history.has_seen_all_at(&version).then_some(());
            eventually(|| seen().ok_or(format!("the watcher has not seen every part at {version}")));
        }
    }
}
