//! Stands in for the control plane's kubelet in the copy: it runs each manifest, probes it, and tells the API.

use std::{collections::BTreeMap, time::Duration};

use serde_json::Value;
use tokio::time::Instant;

use super::{
    copy::CopiedCluster,
    course::Course,
    observation::{Halt, Observation},
    pod,
    sandbox::Look,
    webhooks,
};
use crate::{
    cluster::Endpoint,
    evidence,
    facts::{HttpProbe, command},
    host,
    model::{clock, text},
};

pub const API_SERVER: &str = "kube-apiserver";
/// Each needs those before it.
pub const ORDER: [&str; 4] = ["etcd", API_SERVER, "kube-controller-manager", "kube-scheduler"];
const PAUSE: Duration = Duration::from_millis(300);
/// What kubeadm's startup probes allow.
const STARTING_TIME: Duration = Duration::from_secs(240);
/// A probe that is answered 401 for this long will never pass.
const UNAUTHORIZED_TIME: Duration = Duration::from_secs(10);
/// The status after SIGKILL, which only the kernel sends to a component, for lack of memory.
pub const KILLED: u32 = 137;
const MOST_RESTARTS: usize = 3;

struct Running {
    run: String,
    /// Its mirror pod's, by which kubeadm sees that the manifest has been taken up. A restart does not change it.
    hash: String,
    restarts: usize,
    manifest: String,
    pod: Value,
    /// The pod that it has replaced. The first is the real cluster's, whose faults are the copy's own.
    previous: Option<Value>,
    since: Instant,
    /// The probes that have yet to pass.
    probes: Vec<(Endpoint, HttpProbe)>,
    unauthorized_since: Option<Instant>,
    is_up: bool,
}

pub struct Kubelet<'a> {
    course: &'a Course<'a>,
    running: BTreeMap<&'static str, Running>,
    runs: usize,
}

impl<'a> Kubelet<'a> {
    pub fn new(course: &'a Course<'a>) -> Self {
        Self { course, running: BTreeMap::new(), runs: 0 }
    }

    /// The manifest that a component runs from.
    pub fn pod(&self, component: &str) -> Option<&Value> {
        Some(&self.running.get(component)?.pod)
    }

    pub fn is_up(&self, component: &str) -> bool {
        self.running.get(component).is_some_and(|running| running.is_up)
    }

    /// Tends these components until each runs from its manifest and is up.
    pub async fn bring_up(&mut self, components: &[&'static str], copy: &CopiedCluster) -> Result<(), Halt> {
        loop {
            let look = self.tend(components, copy).await?;
            let is_settled = |name: &&str| match (look.manifests.get(*name), self.running.get(name)) {
                (Some(manifest), Some(running)) => running.is_up && running.manifest == *manifest,
                (manifest, _) => manifest.is_none(),
            };
            if components.iter().all(is_settled) {
                return Ok(());
            }
        }
    }

    /// Stops every component, from the last to the first. The next pass starts each from the manifest that it finds.
    pub async fn stop_all(&mut self) -> Result<(), Halt> {
        for component in ORDER.into_iter().rev() {
            if let Some(running) = self.running.get_mut(component) {
                self.course.sandbox.stop(&running.run, component == "etcd").await?;
                running.manifest.clear();
            }
        }
        Ok(())
    }

    /// One pass over the components, after a short pause.
    pub async fn tend(&mut self, components: &[&'static str], copy: &CopiedCluster) -> Result<Look, Halt> {
        tokio::time::sleep(PAUSE).await;
        let look = self.course.sandbox.look().await?;
        for &component in components {
            let runs_now = self.running.get(component).map(|running| &running.manifest);
            match look.manifests.get(component).filter(|manifest| Some(*manifest) != runs_now) {
                Some(manifest) => self.start(component, manifest).await?,
                None if self.has_lost_what_it_needs(component, &look) => self.restart(component).await?,
                None => self.watch(component, &look, copy).await?,
            }
            // etcd's mirror pod has to wait for the API server.
            let holds_up_the_rest = |running: &Running| match component {
                "etcd" => !running.probes.is_empty(),
                API_SERVER => !running.is_up,
                _ => false,
            };
            if self.running.get(component).is_some_and(holds_up_the_rest) {
                break;
            }
        }
        Ok(look)
    }

    async fn start(&mut self, component: &'static str, manifest: &str) -> Result<(), Halt> {
        let Course { sandbox, supplies, here, .. } = self.course;
        let pod = host::yaml(manifest);
        let container =
            pod::container(component, &pod, supplies.image(pod::image(&pod))?, supplies.own_etcd().is_some());
        let previous = self.running.remove(component);
        if let Some(previous) = &previous {
            here.context.activity(format!("waiting for the copy's new {component}"));
            sandbox.stop(&previous.run, component == "etcd").await?;
        }
        self.runs += 1;
        let run = format!("{component}.{}", self.runs);
        sandbox.start_container(&run, &container).await?;
        let mut probes = Vec::new();
        for probe in HttpProbe::of(&pod) {
            probes.push((Endpoint::anonymous(sandbox.inside.clone(), probe.address.clone(), probe.tls)?, probe));
        }
        let previous = previous.map(|running| running.pod);
        let since = Instant::now();
        let manifest = manifest.to_owned();
        let hash = text::short_hash(&run);
        self.running.insert(
            component,
            Running {
                run,
                hash,
                restarts: 0,
                manifest,
                pod,
                previous,
                since,
                probes,
                unauthorized_since: None,
                is_up: false,
            },
        );
        Ok(())
    }

    /// A component may exit when etcd or the API server is swapped under it. That is no fault, as a kubelet restarts it.
    fn has_lost_what_it_needs(&self, component: &str, look: &Look) -> bool {
        let Some(running) = self.running.get(component) else { return false };
        let mut needed =
            ORDER[..2].iter().take_while(|name| **name != component).filter_map(|name| self.running.get(name));
        look.ended.get(&running.run).is_some_and(|status| *status != KILLED)
            && running.restarts < MOST_RESTARTS
            && (running.restarts > 0 || needed.any(|other| other.since > running.since))
    }

    async fn restart(&mut self, component: &'static str) -> Result<(), Halt> {
        let Some(ended) = self.running.remove(component) else { return Ok(()) };
        self.start(component, &ended.manifest).await?;
        if let Some(running) = self.running.get_mut(component) {
            (running.previous, running.hash, running.restarts) = (ended.previous, ended.hash, ended.restarts + 1);
        }
        Ok(())
    }

    async fn watch(&mut self, component: &'static str, look: &Look, copy: &CopiedCluster) -> Result<(), Halt> {
        let course = self.course;
        let Some(running) = self.running.get_mut(component) else { return Ok(()) };
        match look.ended.get(&running.run) {
            Some(&KILLED) => return Err(Halt::Cannot(format!("the copy's {component} ran out of memory"))),
            Some(status) => {
                return Err(running.failure(course, component, format!("exits with status {status}"), true).await);
            }
            None if running.is_up => return Ok(()),
            None => {}
        }
        if let Err(trouble) = running.probe(look).await {
            let is_hopeless = running.unauthorized_since.is_some_and(|since| since.elapsed() > UNAUTHORIZED_TIME);
            if is_hopeless || running.since.elapsed() > STARTING_TIME {
                let what = format!("fails its own probe for {}: {trouble}", clock::show(running.since.elapsed()));
                return Err(running.failure(course, component, what, !is_hopeless).await);
            }
            return Ok(());
        }
        // With no probe of its own, an API server would count as up before it serves.
        let told = match &running.previous {
            None if component == API_SERVER => copy.api.ready_nodes().await.map(drop),
            None => Ok(()),
            Some(_) => {
                let node = course.here.node_name()?;
                match copy.api.mirror_pod_refusal(&running.pod, node).await {
                    Ok(None) => copy.mirror(component, node, pod::image(&running.pod), &running.hash).await,
                    Ok(Some(why)) => return Err(course.seen.fault(webhooks::refused_mirror_pod(component, &why))),
                    Err(error) => Err(error),
                }
            }
        };
        match told {
            Ok(()) => running.is_up = true,
            Err(error) if error.passing && running.since.elapsed() < STARTING_TIME => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }
}

impl Running {
    async fn probe(&mut self, look: &Look) -> Result<(), String> {
        while let Some((endpoint, probe)) = self.probes.last() {
            if !look.ports.contains(&probe.address.1) {
                return Err(format!("nothing listens on port {}", probe.address.1));
            }
            if let Err(error) = endpoint.answers(&probe.path).await {
                let was_unauthorized = self.unauthorized_since.take().unwrap_or_else(Instant::now);
                self.unauthorized_since = (error.code == Some(401)).then_some(was_unauthorized);
                let failed: Vec<&str> = error.message.split(['\n', '\\']).filter(|line| line.contains("[-]")).collect();
                let answer =
                    error.code.map_or(error.message.clone(), |code| format!("{code} {}", text::list(failed, 3)));
                return Err(format!("{} is answered {}", probe.path, answer.trim()));
            }
            self.probes.pop();
        }
        Ok(())
    }

    /// `log_tells` says that the component's log may hold the cause.
    async fn failure(&self, course: &Course<'_>, component: &str, what: String, log_tells: bool) -> Halt {
        let log = evidence::redact(&course.sandbox.log(&self.run).await.unwrap_or_default());
        let pieces = [(format!("{component}.log"), log)];
        let kept = course.keep_evidence(&pieces);
        let found = evidence::diagnose(&pieces);
        let cause = if log_tells && !found.evidence.is_empty() { format!(". {}", found.cause) } else { String::new() };
        let Some(previous) = &self.previous else {
            return Halt::Cannot(format!("the present {component} {what} in the copy{cause}{kept}"));
        };
        let before = command(previous);
        let new_flags: Vec<String> = command(&self.pod).into_iter().filter(|word| !before.contains(word)).collect();
        let flags = if new_flags.is_empty() {
            String::new()
        } else {
            format!(". It is newly given {}", text::list(new_flags, 6))
        };
        let message = format!("in the copy, {} {what}{cause}{flags}", pod::image(&self.pod));
        let fix = if course.here.plan.target.is_none() {
            "correct that in the document, or in the file that it names"
        } else if log_tells {
            &found.fix
        } else {
            "correct its flags where they are set, in the kubeadm-config ConfigMap or its manifest, or its probes with a patch"
        };
        course.seen.fault(Observation::blocker(component, message, format!("{fix}{kept}")))
    }
}
