//! A client that keeps writing to the API, and knows which of its writes were acknowledged.

use std::{
    sync::mpsc::{RecvTimeoutError, Sender, channel},
    thread::JoinHandle,
    time::Duration,
};

use super::lab::{Lab, attempt, kubectl};

pub struct Writer(Sender<()>, JoinHandle<Vec<String>>);

impl Writer {
    /// Creates a ConfigMap every two seconds, through the load balancer.
    pub fn start() -> Self {
        let (stop, stopped) = channel();
        let write = move || {
            let goes_on = |_: &String| stopped.recv_timeout(Duration::from_secs(2)) == Err(RecvTimeoutError::Timeout);
            let create = |name: &String| attempt(kubectl().args(["--request-timeout=5s", "create", "configmap", name]));
            let names = (0..).map(|number| format!("written-{number}")).take_while(goes_on);
            names.filter(|name| create(name).is_ok()).collect()
        };
        Self(stop, std::thread::spawn(write))
    }

    pub fn assert_nothing_lost(self, lab: &Lab) {
        drop(self.0);
        let written = self.1.join().unwrap();
        let present = lab.kubectl("get configmaps -o name");
        let lost: Vec<&String> =
            written.iter().filter(|name| !present.lines().any(|line| line.ends_with(*name))).collect();
        assert!(written.len() > 20 && lost.is_empty(), "of {} writes, these are lost: {lost:?}", written.len());
        println!("all {} acknowledged writes are there", written.len());
    }
}
