//! Commands for worker0's supervisor to stop, and what is left of them.

use super::lab::Lab;

/// Cleans up on SIGTERM, which takes it a moment.
pub const POLITE: &str = "trap 'sleep 1; echo swept >/root/swept; exit 0' TERM; echo begun; sleep 900 & wait";
/// Ignores SIGTERM, and so does a child that has left its session.
pub const STUBBORN: &str = "trap '' TERM; setsid sleep 901 & echo begun; sleep 902";

pub fn step(command: &str, timeout: &str) -> String {
    format!("name = 'work'\nrun = \"\"\"{command}\"\"\"\ntimeout = '{timeout}'\ngrace = '3s'")
}

pub fn assert_all_gone(lab: &Lab) {
    lab.wait_on("worker0", "! systemctl list-units --no-legend 'upkeel*' | grep .");
    assert_eq!(lab.on("worker0", "pgrep -xf 'sleep 90[0-9]' || true"), "");
}

/// Kills the supervisor of the one running job, and waits for the next.
pub fn kill_supervisor(lab: &Lab) {
    let main = "systemctl show 'upkeel-job-*' -p MainPID --value";
    let old = lab.on("worker0", &format!("pid=$({main}); [ $pid -gt 0 ]; kill -KILL $pid; echo $pid"));
    lab.wait_on("worker0", &format!("pid=$({main}); [ $pid -gt 0 ] && [ $pid != {old} ]"));
}
