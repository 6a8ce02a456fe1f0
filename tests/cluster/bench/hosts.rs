//! Transfers to machines with no cluster, against scp.

use std::time::Instant;

use crate::harness::{lab::Lab, run::upkeel};

fn timed(lab: &Lab, script: &str) -> f64 {
    let started = Instant::now();
    lab.shell(script);
    started.elapsed().as_secs_f64()
}

/// The seconds that this machine's processors have been busy, for the laptop and the hosts together.
fn busy_seconds() -> f64 {
    let stat = std::fs::read_to_string("/proc/stat").unwrap();
    let ticks: Vec<f64> = stat.split_whitespace().skip(1).take(7).map(|count| count.parse().unwrap()).collect();
    let (idle, waiting_for_the_disk) = (ticks[3], ticks[4]);
    (ticks.iter().sum::<f64>() - idle - waiting_for_the_disk) / 100.0
}

/// Copies the file to all the workers at once. Returns the seconds, and the peak memory in MiB.
fn copy(lab: &Lab) -> (f64, u64) {
    lab.write("p.toml", &format!("[[stage]]\nname = 's'\nhosts = 'workers'\nstrategy = 'parallel'\nstep = [{COPY}]"));
    lab.shell("$PROJECT/tests/lab/need time; sync");
    let program = upkeel().get_program().display().to_string();
    let busy_before = busy_seconds();
    let seconds =
        timed(lab, &format!("command time -f %M -o memory {program} run -i lab.toml p.toml --yes --state-dir state"));
    println!("{seconds:.1} s, with {:.1} s of CPU", busy_seconds() - busy_before);
    (seconds, lab.shell("cat memory").parse::<u64>().unwrap() >> 10)
}

const COPY: &str = "{ uses = 'copy', from = 'file', to = '/home/ops/file', timeout = '20m' }";

/// Also leaves the hosts as cold as they were.
fn assert_copied(lab: &Lab) {
    for host in &lab.workers {
        lab.shell(&format!("copy=$LAB/nodes/{host}/rootfs/home/ops/file; cmp file $copy; rm $copy"));
    }
}

fn scp(lab: &Lab) -> f64 {
    lab.shell("sync");
    timed(
        lab,
        &format!("printf '%s\\n' {} | xargs -P 0 -I @ scp -q -F $LAB/ssh_config file @:file", lab.workers.join(" ")),
    )
}

#[test]
#[ignore = "a benchmark; see docs/performance.md"]
fn a_file_to_many_hosts() {
    let lab = Lab::machines(25);
    lab.inventory("rollout.relay = true");
    lab.shell("head -c 100000000 /dev/urandom >file");
    lab.throttle(Some("100mbit"));
    let (sent, (own, _)) = lab.uplink(|| copy(&lab));
    assert_copied(&lab);
    println!("RESULT 100 MB to 24 hosts by upkeel: {own:.1} s, {:.2} copies on the uplink", sent as f64 / 1e8);
    let scp = scp(&lab);
    assert_copied(&lab);
    println!("RESULT 100 MB to 24 hosts by parallel scp: {scp:.1} s; upkeel is {:.1} times as fast", scp / own);
}

#[test]
#[ignore = "a benchmark; see docs/performance.md"]
fn a_large_file_to_one_host() {
    let lab = Lab::machines(2);
    lab.shell("head -c 1G /dev/urandom >file");
    for rate in [Some("1gbit"), None] {
        lab.throttle(rate);
        let mut pairs = [(); 3].map(|()| {
            let (own, memory) = copy(&lab);
            assert_copied(&lab);
            let scp = scp(&lab);
            assert_copied(&lab);
            (own / scp, own, scp, memory)
        });
        pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (ratio, own, scp, memory) = pairs[1];
        println!(
            "RESULT 1 GiB at {}: {own:.1} s in {memory} MiB; scp {scp:.1} s; {ratio:.2} times the time",
            rate.unwrap_or("no limit")
        );
    }
}
