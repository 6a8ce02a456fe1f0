//! Boots the lab, and reaches into it without upkeel.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use serde_json::Value;
use tempfile::TempDir;

pub const OLD: &str = "v1.32.3";
pub const NEW: &str = "v1.33.4";
pub const NO_MIRROR: &str = "artifacts = { binaries = 'http://127.0.0.1:1', registry = 'http://127.0.0.1:1' }";
pub const USUAL_SYNC: &str = "1m";
pub const QUICK: (&str, &str) = ("LAB_QUICK", "1");
pub const KEEPALIVED: (&str, &str) = ("LAB_FLAVOUR", "keepalived");

/// Variables that `lab up` reads.
pub type Settings<'a> = &'a [(&'a str, &'a str)];

const SHARED: &str = "shared";

/// The name of the state that the cluster is in, if a later test may have it.
static HANDED_ON: Mutex<Option<&'static str>> = Mutex::new(None);

pub struct Lab {
    pub masters: Vec<String>,
    pub workers: Vec<String>,
    pub scratch: TempDir,
    handed_on: MutexGuard<'static, Option<&'static str>>,
}

pub fn home() -> PathBuf {
    std::env::var_os("LAB").map_or("/var/tmp/kubelab".into(), PathBuf::from)
}

pub fn project(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}

pub fn release() -> String {
    format!("{}/release/{NEW}", home().display())
}

pub fn attempt(command: &mut Command) -> Result<String, String> {
    let output = command.stdin(Stdio::null()).output().unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout).trim().to_owned();
    if output.status.success() {
        Ok(stdout)
    } else {
        Err(format!("{command:?}: {stdout}{}", String::from_utf8_lossy(&output.stderr)))
    }
}

pub fn shell(folder: &Path, script: &str) -> String {
    let mut bash = Command::new("bash");
    attempt(bash.args(["-ec", script]).current_dir(folder).env("LAB", home()).env("PROJECT", project(""))).unwrap()
}

pub fn kubectl() -> Command {
    let mut command = Command::new(format!("{}/bin/kubectl", release()));
    command.arg("--kubeconfig").arg(home().join("kubeconfig")).arg("--cache-dir").arg(home().join("kubectl-cache"));
    command
}

/// Waits for a condition, for at most five minutes.
pub fn eventually<T>(mut condition: impl FnMut() -> Result<T, String>) -> T {
    let deadline = Instant::now() + Duration::from_secs(300);
    loop {
        match condition() {
            Ok(value) => return value,
            Err(why) => assert!(Instant::now() < deadline, "never came true: {why}"),
        }
        std::thread::sleep(Duration::from_millis(300));
    }
}

impl Lab {
    /// A new cluster at the old version, whose kubelets sync often so that swaps take less time.
    pub fn fresh(masters: usize, workers: usize) -> Self {
        Self::with_sync(masters, workers, "10s")
    }

    pub fn with_sync(masters: usize, workers: usize, sync: &str) -> Self {
        Self::at_with_sync(OLD, masters, workers, sync)
    }

    pub fn at_with_sync(version: &str, masters: usize, workers: usize, sync: &str) -> Self {
        Self::booted_with_sync(&[], version, masters, workers, sync)
    }

    pub fn at(version: &str, masters: usize, workers: usize) -> Self {
        Self::booted_with(&[], version, masters, workers)
    }

    /// A new cluster whose control plane is probed, and whose service stops, sooner than kubeadm and the manual have it.
    pub fn quick(version: &str, masters: usize, workers: usize) -> Self {
        Self::booted_with(&[QUICK], version, masters, workers)
    }

    pub fn booted_with(settings: Settings, version: &str, masters: usize, workers: usize) -> Self {
        Self::booted_with_sync(settings, version, masters, workers, "10s")
    }

    pub fn booted_with_sync(settings: Settings, version: &str, masters: usize, workers: usize, sync: &str) -> Self {
        let mut lab = Self::describe(masters, workers);
        lab.use_up();
        lab.boot(settings, version, sync);
        lab
    }

    /// `prepare` is a script that runs here before Kubernetes is installed; `config` is a line of ClusterConfiguration.
    pub fn custom(version: &str, workers: usize, prepare: &str, config: &str) -> Self {
        let tool = project("tests/lab/lab");
        Self::booted_with(&[("LAB_PREPARE", prepare), ("LAB_CONFIG", config), ("LAB_TOOL", &tool)], version, 1, workers)
    }

    /// Machines with no cluster. The first stands in for a control plane, which keeps the lock.
    pub fn machines(count: usize) -> Self {
        let mut lab = Self::describe(0, count);
        lab.use_up();
        lab.masters.push(lab.workers.remove(0));
        lab.inventory("");
        lab.control(&["hosts", &count.to_string()]);
        lab
    }

    /// The bytes that this machine sends to the lab during `work`.
    pub fn uplink<T>(&self, work: impl FnOnce() -> T) -> (u64, T) {
        // /sys shows the machine's own network, not the lab's.
        let sent = || {
            let links: Value = serde_json::from_str(&self.shell("ip -json -statistics link show lab0")).unwrap();
            links[0]["stats64"]["tx"]["bytes"].as_u64().unwrap()
        };
        let (before, value) = (sent(), work());
        (sent() - before, value)
    }

    /// `rate` is as tc takes it.
    pub fn throttle(&self, rate: Option<&str>) {
        let limit = rate.map(|rate| format!("tc qdisc add dev lab0 root tbf rate {rate} burst 256kb latency 100ms"));
        self.shell(&format!("tc qdisc del dev lab0 root 2>/dev/null || true; {}", limit.unwrap_or_default()));
    }

    pub fn apply(&self, objects: &str) {
        self.kubectl(&format!("apply -f {}", self.write("objects.yaml", objects)));
    }

    /// Runs a script on this machine, in the scratch folder.
    pub fn shell(&self, script: &str) -> String {
        shell(self.scratch.path(), script)
    }

    /// One control plane and one worker, shared by the tests that leave them as they were.
    pub fn shared() -> Self {
        let mut lab = Self::describe(1, 1);
        if lab.take_over(SHARED) {
            // An earlier test's plan may have left a staged kubeadm.
            lab.on("master0", "rm -rf /var/lib/upkeel/stage");
        } else {
            lab.boot(&[], OLD, USUAL_SYNC);
        }
        lab.hand_on(SHARED);
        lab
    }

    /// Says that no later test may have this cluster.
    pub fn use_up(&mut self) {
        *self.handed_on = None;
    }

    /// Whether the last test left the cluster in this state.
    pub(super) fn take_over(&mut self, state: &str) -> bool {
        self.handed_on.take() == Some(state)
    }

    pub(super) fn hand_on(&mut self, state: &'static str) {
        *self.handed_on = Some(state);
    }

    /// Names the hosts of a cluster that is yet to be booted.
    pub(super) fn describe(masters: usize, workers: usize) -> Self {
        let names = |role: &str, count| (0..count).map(|n| format!("{role}{n}")).collect();
        let handed_on = HANDED_ON.lock().unwrap_or_else(PoisonError::into_inner);
        let lab = Self {
            masters: names("master", masters),
            workers: names("worker", workers),
            scratch: TempDir::new().unwrap(),
            handed_on,
        };
        lab.inventory("");
        lab
    }

    fn boot(&self, settings: Settings, version: &str, sync: &str) {
        let mut up = Command::new(project("tests/lab/lab"));
        up.args(["up", version, &self.masters.len().to_string(), &self.workers.len().to_string(), sync]);
        attempt(up.current_dir(&self.scratch).env("LAB", home()).envs(settings.iter().copied())).unwrap();
    }

    /// Writes the inventory that runs use. `more` is in dotted keys.
    pub fn inventory(&self, more: &str) {
        let config = if more.contains("ssh.config") {
            String::new()
        } else {
            format!("ssh.config = '{}/ssh_config'", home().display())
        };
        // No test may fall back on the official locations.
        let config = if more.contains("artifacts.") { config } else { format!("{config}\n{NO_MIRROR}") };
        let hosts = format!("control_planes = {:?}\nworkers = {:?}", self.masters, self.workers);
        self.write(
            "lab.toml",
            &format!("{hosts}\n{config}\nkubeadm.ignore_preflight_errors = ['SystemVerification']\n{more}"),
        );
    }

    pub fn write(&self, name: &str, text: &str) -> String {
        let path = self.scratch.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path.display().to_string()
    }

    /// The new release's bundle, with these files added.
    pub fn bundle_with(&self, files: &[(&str, &str)]) -> String {
        let bundle = self.scratch.path().join("bundle");
        files.iter().for_each(|(name, text)| drop(self.write(&format!("bundle/{name}"), text)));
        for part in ["bin", "images"] {
            std::os::unix::fs::symlink(Path::new(&release()).join(part), bundle.join(part)).unwrap();
        }
        bundle.display().to_string()
    }

    pub fn bundle_without(&self, files: &[&str]) -> String {
        let bundle = self.scratch.path().join("partial");
        attempt(Command::new("cp").arg("-rs").arg(release()).arg(&bundle)).unwrap();
        files.iter().for_each(|name| fs::remove_file(bundle.join(name)).unwrap());
        bundle.display().to_string()
    }

    pub fn hosts(&self) -> impl Iterator<Item = &str> {
        self.masters.iter().chain(&self.workers).map(String::as_str)
    }

    pub fn control(&self, arguments: &[&str]) {
        self.try_control(arguments).unwrap();
    }

    /// Cuts the host off and freezes it, and waits until the cluster has noticed.
    pub fn lose(&self, host: &str) {
        self.control(&["cut", host]);
        self.control(&["freeze", host]);
        self.kubectl(&format!("wait --for=condition=Ready=Unknown node {host} --timeout=3m"));
    }

    pub fn try_control(&self, arguments: &[&str]) -> Result<String, String> {
        attempt(Command::new(project("tests/lab/lab")).args(arguments))
    }

    pub fn try_on(&self, host: &str, script: &str) -> Result<String, String> {
        attempt(Command::new(project("tests/lab/lab")).args(["exec", host, "sh", "-ec", script]))
    }

    /// Runs a script as root in a node.
    pub fn on(&self, host: &str, script: &str) -> String {
        self.try_on(host, script).unwrap()
    }

    /// Replaces the host's extra sshd settings.
    pub fn reconfigure_sshd(&self, host: &str, lines: &str) {
        let restart = "systemctl reset-failed ssh; systemctl restart ssh";
        self.on(host, &format!("echo '{lines}' >/etc/ssh/sshd_config.d/00-test.conf; {restart}"));
    }

    pub fn wait_on(&self, host: &str, script: &str) -> String {
        eventually(|| self.try_on(host, script))
    }

    pub fn kubectl(&self, arguments: &str) -> String {
        eventually(|| attempt(kubectl().arg("--request-timeout=20s").args(arguments.split(' '))))
    }

    pub fn get(&self, what: &str) -> Value {
        serde_json::from_str(&self.kubectl(&format!("get -o json {what}"))).unwrap()
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.use_up();
            self.scratch.disable_cleanup(true);
            eprintln!("the run folders are kept in {}", self.scratch.path().display());
        }
    }
}
