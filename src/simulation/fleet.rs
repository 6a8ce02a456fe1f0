//! The state of a fleet, and the survey that it would give.

use std::collections::BTreeMap;

use crate::{
    action::PlannedStep,
    bundle::Bundle,
    facts::*,
    features::upgrade::Hop,
    inventory::Inventory,
    model::{source::Source, *},
    plan::Options,
    playbook::Playbook,
};

pub const OLD: Version = Version::new(1, 32, 3);
pub const NEW: Version = Version::new(1, 33, 4);

#[derive(Clone, Debug)]
pub struct Machine {
    pub control_plane: Option<Version>,
    pub kubeadm: Version,
    pub kubelet: Version,
    pub staged: bool,
    pub backed_up: bool,
    pub cordoned_by_admin: bool,
    pub cordoned_by_us: bool,
    pub evicted: bool,
    pub journals: BTreeMap<String, Journal>,
    /// A job outlives the run that began it.
    pub job: Option<PlannedStep>,
    /// How often each step has been carried through.
    pub completed: BTreeMap<String, usize>,
}

#[derive(Clone, Debug)]
pub struct SimulatedFleet {
    pub inventory: Inventory,
    pub machines: BTreeMap<String, Machine>,
    pub configured: Version,
    pub kube_proxy: Version,
    /// Of the last lock that was taken.
    pub generation: u64,
}

fn image(name: &str, version: Version) -> String {
    format!("registry.k8s.io/{name}:{version}")
}

fn file(name: &str) -> Artifact {
    Artifact { path: name.into(), offset: 0, size: 1, sha256: name.into() }
}

impl Survey {
    /// The host stops answering, and its Node is not Ready.
    pub fn lose(&mut self, host: &str) {
        let node = self.node_name(host).cloned();
        let cluster = self.cluster.as_mut().unwrap();
        cluster.nodes.get_mut(node.as_ref().unwrap()).unwrap().ready = false;
        cluster.api_servers.remove(host);
        self.hosts.insert(host.into(), Err(Unreachable { check: "ssh".into(), node, ..Unreachable::default() }));
    }
}

impl SimulatedFleet {
    /// The control planes are named so that alphabetical order is the reverse of theirs: `m3`, `m2`, `m1`.
    pub fn new(control_planes: usize, workers: usize) -> Self {
        let masters: Vec<String> = (1..=control_planes).rev().map(|n| format!("m{n}")).collect();
        let workers: Vec<String> = (1..=workers).map(|n| format!("w{n}")).collect();
        let inventory =
            Inventory::parse(&Source::new("sim.toml", &format!("control_planes = {masters:?}\nworkers = {workers:?}")))
                .unwrap();
        let machine = |host: &Host| Machine {
            control_plane: host.is_control_plane().then_some(OLD),
            kubeadm: OLD,
            kubelet: OLD,
            staged: false,
            backed_up: false,
            cordoned_by_admin: false,
            cordoned_by_us: false,
            evicted: false,
            journals: BTreeMap::new(),
            job: None,
            completed: BTreeMap::new(),
        };
        let machines = inventory.hosts.iter().map(|host| (host.name.clone(), machine(host))).collect();
        Self { inventory, machines, configured: OLD, kube_proxy: OLD, generation: 0 }
    }

    pub fn machine(&mut self, name: &str) -> &mut Machine {
        self.machines.get_mut(name).unwrap()
    }

    pub fn options(&self) -> Options {
        let command = CommandLine { program: "upkeel".into(), arguments: vec!["same".into()] };
        Options { admin: "me@laptop".into(), run: "this".into(), command, ..Options::new(self.inventory.clone()) }
    }

    /// The built-in upgrade to `NEW`, with a whole bundle.
    pub fn hop() -> Hop {
        let archive = |name: &&str| {
            let images = vec![Image {
                name: image(name, NEW),
                id: (*name).into(),
                digest: Some((*name).into()),
                ..Image::default()
            }];
            Archive { file: file(name), gzipped: false, images, members: Default::default() }
        };
        let contents = Contents {
            binaries: Program::ALL.map(|program| Binary { program, arch: None, file: file(program.name()) }).into(),
            archives: COMPONENTS.iter().chain(&["kube-proxy"]).map(archive).collect(),
            ..Contents::default()
        };
        static PLAYBOOK: std::sync::LazyLock<Playbook> = std::sync::LazyLock::new(|| Playbook::upgrade().unwrap());
        Hop::new(Some(NEW), PLAYBOOK.clone(), Bundle { contents, ..Bundle::default() })
    }

    pub fn survey(&self) -> Survey {
        let mut cluster = ClusterFacts { configured: Some(self.configured), ..ClusterFacts::default() };
        cluster.addons.insert("kube-proxy".into(), image("kube-proxy", self.kube_proxy));
        cluster.addons.insert("coredns".into(), image("coredns", Version::new(1, 11, 3)));
        let mut hosts = BTreeMap::new();
        let contents = Self::hop().bundle.contents;
        let images = || contents.images("amd64").map(|(_, image)| image);
        for (name, machine) in &self.machines {
            let installed =
                |version| Installed { path: "/usr/bin/k".into(), version: Some(version), ..Installed::default() };
            let pods = || {
                machine
                    .control_plane
                    .into_iter()
                    .flat_map(|version| COMPONENTS.map(|c| (c.to_owned(), image(c, version))))
            };
            let job = |step: &PlannedStep| JobRecord {
                id: "job".into(),
                step: step.name.clone(),
                run: "earlier".into(),
                locked: true,
                generation: self.generation,
                phase: JobPhase::Running,
                timeout_seconds: 600,
                grace_seconds: 30,
                trouble: None,
            };
            let facts = HostFacts {
                arch: "amd64".into(),
                node_name: Some(format!("{name}.example")),
                authorities: ["ca".to_owned()].into(),
                programs: [
                    (Program::Kubeadm, installed(machine.kubeadm)),
                    (Program::Kubelet, installed(machine.kubelet)),
                ]
                .into(),
                running_kubelet: Some(machine.kubelet),
                images: Some(
                    images().filter(|_| machine.staged).map(|image| (image.name.clone(), image.id.clone())).collect(),
                ),
                manifests: pods().map(|(name, image)| (name, StaticPod { image, ..StaticPod::default() })).collect(),
                journals: machine.journals.clone(),
                backups: machine.backed_up.then(|| (hop_name(NEW), jiff::Timestamp::UNIX_EPOCH)).into_iter().collect(),
                generation: self.generation,
                jobs: machine.job.iter().map(job).collect(),
                ..HostFacts::default()
            };
            let node = NodeFacts {
                kubelet: Some(machine.kubelet),
                ready: true,
                control_plane: machine.control_plane.is_some(),
                cordoned: machine.cordoned_by_admin || machine.cordoned_by_us,
                cordoned_by_us: machine.cordoned_by_us,
                drained_by_us: machine.cordoned_by_us || machine.evicted,
                components: pods().map(|(name, image)| (name, Component { image, ready: true })).collect(),
                ..NodeFacts::default()
            };
            hosts.insert(name.clone(), Ok(facts));
            cluster.nodes.insert(format!("{name}.example"), node);
            cluster.api_servers.extend(
                machine
                    .control_plane
                    .map(|version| (name.clone(), Ok(ApiServer { version, emulates: None, unready: None }))),
            );
        }
        let release = Release { version: NEW, images: images().map(|image| image.name.clone()).collect() };
        let mut survey = Survey {
            hosts,
            cluster: Err(String::new()),
            release: Some(Ok(release)),
            inspection: None,
            restore_point: None,
        };
        survey.set_cluster(Ok(cluster));
        survey
    }
}
