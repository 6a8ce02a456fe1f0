//! Runs the upkeel binary, follows its events, and interrupts it.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Write},
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::{
        atomic::{AtomicUsize, Ordering},
        mpsc::{Receiver, RecvTimeoutError, channel},
    },
    time::Duration,
};

pub use rustix::process::Signal;
use serde_json::Value;

use super::lab::{Lab, NEW, eventually, home};

const LONGEST_SILENCE: Duration = Duration::from_secs(600);
static RUNS: AtomicUsize = AtomicUsize::new(0);

pub struct Run {
    child: Child,
    lines: Receiver<String>,
    seen: Vec<String>,
    laptop: PathBuf,
}

#[derive(Debug)]
pub struct Ended {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub laptop: PathBuf,
}

/// The built binary, or the one that `UPKEEL` names. It is given no proxy.
pub fn upkeel() -> Command {
    let mut command = Command::new(std::env::var_os("UPKEEL").unwrap_or(env!("CARGO_BIN_EXE_upkeel").into()));
    for name in ["http_proxy", "https_proxy", "all_proxy", "no_proxy"] {
        command.env_remove(name).env_remove(name.to_uppercase());
    }
    command
}

impl Lab {
    /// Every run gets a state folder of its own, as if from another laptop.
    pub fn command(&self, arguments: &[&str]) -> (Command, PathBuf) {
        let laptop = self.scratch.path().join(format!("laptop{}", RUNS.fetch_add(1, Ordering::Relaxed)));
        fs::create_dir(&laptop).unwrap();
        let mut command = upkeel();
        let own_inventory = arguments.contains(&"-i") || matches!(arguments[0], "bundle" | "inventory");
        let (name, rest) =
            arguments.split_at(if matches!(arguments[0], "etcd" | "certs" | "config" | "host") { 2 } else { 1 });
        command.args(name).args(if own_inventory { &[][..] } else { &["-i", "lab.toml"] }).args(rest);
        command
            .current_dir(&self.scratch)
            .env("XDG_STATE_HOME", &laptop)
            .env("XDG_CACHE_HOME", self.scratch.path().join("cache"))
            .env("USER", "alice")
            .env_remove("SUDO_USER")
            .env_remove("SSH_AUTH_SOCK");
        (command, laptop)
    }

    pub fn start(&self, arguments: &[&str]) -> Run {
        Run::spawn(self.command(arguments))
    }

    pub fn upkeel(&self, arguments: &[&str]) -> Ended {
        self.start(arguments).end()
    }

    pub fn upkeel_with(&self, environment: &[(&str, &str)], arguments: &[&str]) -> Ended {
        let (mut command, laptop) = self.command(arguments);
        command.envs(environment.iter().copied());
        Run::spawn((command, laptop)).end()
    }

    /// For the tests of what comes after the rehearsal.
    pub fn start_upgrade(&self, bundle: &str, more: &[&str]) -> Run {
        self.start_rehearsed_upgrade(bundle, &[&["--skip-rehearsal"], more].concat())
    }

    pub fn start_rehearsed_upgrade(&self, bundle: &str, more: &[&str]) -> Run {
        self.start(&[&["upgrade", "--to", NEW, "--bundle", bundle, "--yes", "--output", "json"], more].concat())
    }

    /// Upgrades to one of the lab's releases.
    pub fn upgrade_to(&self, version: &str) -> Ended {
        let bundle = format!("{}/release/{version}", home().display());
        self.upkeel(&["upgrade", "--to", version, "--bundle", &bundle, "--yes", "--output", "json"])
    }

    /// For a command that asks first.
    pub fn start_agreed(&self, arguments: &[&str]) -> Run {
        self.start(&[arguments, &["--yes", "--output", "json"]].concat())
    }

    /// Gives upkeel a terminal to ask on. What the terminal shows is kept as standard error.
    pub fn start_at_terminal(&self, arguments: &[&str]) -> Run {
        let (upkeel, laptop) = self.command(&[arguments, &["--output", "json"]].concat());
        let words = [upkeel.get_program()].into_iter().chain(upkeel.get_args()).map(|word| word.to_str().unwrap());
        let mut terminal = Command::new("sh");
        terminal.args(["-c", r#"exec script -qefc "exec $0 >&3" /dev/null 3>&1 >&2"#]);
        terminal.arg(shlex::try_join(words).unwrap()).current_dir(&self.scratch).env("SHELL", "/bin/sh");
        for (name, value) in upkeel.get_envs() {
            match value {
                Some(value) => terminal.env(name, value),
                None => terminal.env_remove(name),
            };
        }
        Run::spawn_reading(Stdio::piped(), (terminal, laptop))
    }

    /// Runs the command that an earlier run gave as the next.
    pub fn follow(&self, earlier: &Ended) -> Ended {
        let words = shlex::split(&earlier.next().unwrap()).unwrap();
        self.upkeel(&words[1..].iter().map(String::as_str).collect::<Vec<_>>())
    }

    pub fn start_playbook(&self, path: &str, more: &[&str]) -> Run {
        self.start(&[&["run", path, "--yes", "--output", "json"], more].concat())
    }

    /// Writes a playbook of one stage.
    pub fn playbook(&self, name: &str, hosts: &str, steps: &[&str]) -> String {
        let steps: String = steps.iter().map(|step| format!("[[stage.step]]\n{step}\n")).collect();
        self.write(&format!("{name}.toml"), &format!("[[stage]]\nname = '{name}'\nhosts = '{hosts}'\n{steps}"))
    }
}

/// The built-in upgrade with a step before the control planes' kubelets, so that kubeadm swaps the manifests itself.
/// `settings` are those of `kubeadm-apply`.
pub fn with_kubeadms_swap(settings: &str) -> String {
    include_str!("../../../playbooks/upgrade.toml")
        .replace(r#"{ uses = "kubeadm-apply" }"#, &format!("{{ uses = 'kubeadm-apply', {settings} }}"))
        .replacen(r#"{ uses = "kubelet" }"#, "{ name = 'own', run = 'true' }, { uses = 'kubelet' }", 1)
}

/// How long a fault lasts is part of its definition; nothing is being waited for.
pub fn let_it_last(seconds: u64) {
    std::thread::sleep(Duration::from_secs(seconds));
}

/// Whether each `key=value` is in the event. The value may be part of the field.
fn fits(event: &Value, pattern: &[&str]) -> bool {
    pattern
        .iter()
        .map(|pair| pair.split_once('=').unwrap())
        .all(|(key, part)| event[key].as_str().is_some_and(|text| text.contains(part)))
}

impl Run {
    pub fn spawn(command: (Command, PathBuf)) -> Self {
        Self::spawn_reading(Stdio::null(), command)
    }

    fn spawn_reading(stdin: Stdio, (mut command, laptop): (Command, PathBuf)) -> Self {
        let stderr = File::create(laptop.join("stderr")).unwrap();
        let mut child = command.stdin(stdin).stdout(Stdio::piped()).stderr(stderr).spawn().unwrap();
        let (stdout, (sender, lines)) = (BufReader::new(child.stdout.take().unwrap()), channel());
        std::thread::spawn(move || stdout.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
        Self { child, lines, seen: vec![], laptop }
    }

    fn next(&mut self) -> Option<&String> {
        match self.lines.recv_timeout(LONGEST_SILENCE) {
            Ok(line) => self.seen.push(line),
            Err(RecvTimeoutError::Disconnected) => return None,
            Err(RecvTimeoutError::Timeout) => panic!("upkeel went silent:\n{}", self.seen.join("\n")),
        }
        self.seen.last()
    }

    /// Reads on until an event fits.
    pub fn until(mut self, pattern: &[&str]) -> Self {
        assert!(self.next_event(pattern).is_some(), "upkeel ended before {pattern:?}:\n{}", self.end().tail());
        self
    }

    /// The same, for a run that may end first.
    pub fn next_event(&mut self, pattern: &[&str]) -> Option<Value> {
        loop {
            let event = serde_json::from_str(self.next()?).unwrap();
            if fits(&event, pattern) {
                return Some(event);
            }
        }
    }

    /// It may have ended already.
    pub fn kill(&mut self) {
        self.child.kill().unwrap();
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Waits until the terminal shows this many questions.
    pub fn asked(mut self, times: usize) -> Self {
        let asked = eventually(|| {
            let ended = self.has_ended();
            let shown = fs::read_to_string(self.laptop.join("stderr")).unwrap();
            let asked = shown.matches("[y/N]").count() >= times;
            if asked || ended { Ok(asked) } else { Err(shown) }
        });
        assert!(asked, "upkeel ended before question {times}:\n{}", self.end().tail());
        self
    }

    pub fn answer(mut self, word: &str) -> Self {
        writeln!(self.child.stdin.as_mut().unwrap(), "{word}").unwrap();
        self
    }

    pub fn signal(self, signal: Signal) -> Self {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.child), signal).unwrap();
        self
    }

    /// Presses Ctrl-C, each time after the last has been acknowledged.
    pub fn interrupt(self, times: usize) -> Self {
        let words = ["message=stopping", "message=cancelling", "message=Left at once"];
        words[..times].iter().fold(self, |run, word| run.signal(Signal::INT).until(&[word]))
    }

    pub fn end(mut self) -> Ended {
        while self.next().is_some() {}
        let status = self.child.wait().unwrap().code();
        Ended {
            status,
            stdout: self.seen.join("\n"),
            stderr: fs::read_to_string(self.laptop.join("stderr")).unwrap(),
            laptop: self.laptop.clone(),
        }
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Ended {
    pub fn tail(&self) -> String {
        let last =
            |text: &str| text.lines().skip(text.lines().count().saturating_sub(25)).collect::<Vec<_>>().join("\n");
        let blockers: Vec<&str> = self.stdout.lines().filter(|line| line.contains("blocker")).collect();
        format!("{}\n[...]\n{}\n{}", blockers.join("\n"), last(&self.stdout), last(&self.stderr))
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "\n{}", self.tail());
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stdout.contains(text) || self.stderr.contains(text), "it never said {text:?}:\n{}", self.tail());
        self
    }

    pub fn events(&self, pattern: &[&str]) -> Vec<Value> {
        self.stdout
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .filter(|event| fits(event, pattern))
            .collect()
    }

    #[track_caller]
    pub fn has(self, pattern: &[&str]) -> Self {
        assert!(!self.events(pattern).is_empty(), "no event fits {pattern:?}:\n{}", self.tail());
        self
    }

    #[track_caller]
    pub fn lacks(self, pattern: &[&str]) -> Self {
        assert_eq!(self.events(pattern), [Value::Null; 0]);
        self
    }

    /// A probe that fails from the start is only a warning.
    #[track_caller]
    pub fn was_rehearsed_and_probed(self) -> Self {
        self.lacks(&["check=rehearsal", "message=could not be rehearsed"])
            .lacks(&["check=probe"])
            .has(&["step=rehearse", "outcome=ok"])
            .has(&["stage=probe-end", "outcome=ok"])
    }

    #[track_caller]
    pub fn last_event(&self) -> Value {
        self.events(&["event=run_finished"]).pop().unwrap_or_else(|| panic!("it never finished:\n{}", self.tail()))
    }

    /// The command that the run says to run next.
    #[track_caller]
    pub fn next(&self) -> Option<String> {
        self.last_event()["next"].as_str().map(String::from)
    }

    pub fn folder(&self) -> PathBuf {
        self.laptop.join("upkeel/runs/lab").read_dir().unwrap().next().unwrap().unwrap().path()
    }

    /// The run folder has what the jobs of a host's step have logged there, once and in order.
    #[track_caller]
    pub fn assert_log_is_whole(&self, lab: &Lab, host: &str, step: &str) {
        let jobs =
            format!("grep -l step={step} $(ls -tr /var/lib/upkeel/jobs/*/meta) | sed 's/meta$/log/' | xargs cat");
        let log = ["doing", "notice", "leaves"]
            .iter()
            .fold(lab.on(host, &jobs), |log, kind| log.replace(&format!("upkeel[{kind}]: "), "upkeel: "));
        assert_eq!(self.recorded(&format!("steps/{host}/{step}.log")).trim(), log);
    }

    /// Neither what the run printed, nor any file that it wrote.
    #[track_caller]
    pub fn assert_nothing_on_the_laptop_has(&self, text: &str) {
        assert!(!self.stdout.contains(text), "it said {text:?}");
        let found = Command::new("grep").args(["-rlF", text]).arg(&self.laptop).output().unwrap();
        assert_eq!((found.status.code(), String::from_utf8_lossy(&found.stdout).as_ref()), (Some(1), ""));
    }

    /// A file of the run folder.
    #[track_caller]
    pub fn recorded(&self, name: &str) -> String {
        fs::read_to_string(self.folder().join(name)).unwrap()
    }
}
