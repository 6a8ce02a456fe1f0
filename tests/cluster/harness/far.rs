//! A laptop on a VPN.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
};

use super::lab::project;

/// Comes before a command that is to run at the far end of the link.
pub const FROM_AFAR: &str = "nsenter --net=/run/netns/far";

pub const ROUND_TRIP_MILLISECONDS: u32 = 80;

/// A link with that delay and 50 Mbit/s, which lasts until it is dropped.
pub struct SlowLink(Child);

impl SlowLink {
    pub fn open() -> Self {
        let mut link = Command::new(project("tests/lab/far.py"));
        let mut link = link
            .args([&ROUND_TRIP_MILLISECONDS.to_string(), "50"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        assert_eq!(BufReader::new(link.stdout.take().unwrap()).lines().next().unwrap().unwrap(), "up");
        Self(link)
    }
}

impl Drop for SlowLink {
    fn drop(&mut self) {
        // This closes its input first.
        let _ = self.0.wait();
    }
}
