//! Something that is done again and again beside a test.

use std::{
    sync::mpsc::{RecvTimeoutError, Sender, channel},
    thread::JoinHandle,
    time::Duration,
};

pub struct Repeated<T> {
    stop: Sender<()>,
    thread: JoinHandle<Vec<T>>,
}

impl<T: Send + 'static> Repeated<T> {
    pub fn start(pause: Duration, mut work: impl FnMut() -> T + Send + 'static) -> Self {
        let (stop, stopped) = channel();
        let thread = std::thread::spawn(move || {
            let mut results = vec![work()];
            while stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                results.push(work());
            }
            results
        });
        Self { stop, thread }
    }

    /// Every result, in order.
    pub fn stop(self) -> Vec<T> {
        drop(self.stop);
        self.thread.join().unwrap()
    }
}
