//! The deeper part of a survey. It stages the target's kubeadm and kubelet in upkeel's own folder, to ask them.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures::{StreamExt, future::join_all, stream};
use serde_json::Value;

use super::{
    gates,
    read_objects::{self, Earlier},
};
use crate::{
    bundle::{Bundle, Patches},
    cluster::Cluster,
    facts::{
        COMPONENTS, HostFacts, HostInspection, Inspection, KubeadmConfigMaps, KubeadmObject, Release, Rendering,
        Survey, command, flag_name,
    },
    host::{self, Copy, Fleet, Recipe, Remote, bounded},
    model::{Answer, Manager, Program, Version},
    survey::{self, HOSTS_AT_ONCE, asked},
};

/// Long enough to send a binary over a slow link.
const STAGING_TIME: Duration = Duration::from_secs(30 * 60);
pub struct Inspector<'a> {
    pub fleet: &'a Fleet,
    pub cluster: &'a Cluster,
    pub survey: &'a Survey,
    pub release: &'a Release,
    pub bundle: &'a Bundle,
    /// The first control plane that answered, which is master0 unless that is down.
    pub first: &'a str,
}

impl Inspector<'_> {
    /// Inspects `hosts`, and renders the manifests of `control_planes`, which are among them.
    pub async fn inspect(&self, hosts: &BTreeSet<&str>, control_planes: &BTreeSet<&str>) -> Inspection {
        let cluster = self.cluster;
        let remotes = hosts.iter().filter_map(|host| self.fleet.get(*host)).collect();
        let (mut inspection, admission) = tokio::join!(
            survey::inspection(remotes, cluster, self.survey.certificates_dir()),
            asked(|| cluster.admission(self.release.pause())),
        );
        inspection.admission = admission;
        let hosts = || stream::iter(inspection.hosts.keys());
        let repositories = hosts().map(|host| self.repository(host)).buffer_unordered(HOSTS_AT_ONCE);
        inspection.repositories = repositories.filter_map(std::future::ready).collect().await;
        let irreplaceable = hosts().map(|host| self.old_packages(host)).buffer_unordered(HOSTS_AT_ONCE);
        inspection.irreplaceable = irreplaceable.filter_map(std::future::ready).collect().await;
        let first_host = inspection.hosts.get(self.first).cloned().and_then(Result::ok);
        let own_settings = inspection.settings.clone();
        let render_and_try_gates = async {
            let render = async |host: &&str| ((*host).to_owned(), self.render(host, &inspection).await);
            let renderings = join_all(control_planes.iter().map(render)).await;
            inspection.renderings = renderings.into_iter().collect();
            inspection.refusals = self.refusals(&inspection).await;
        };
        let ((), objects, coredns_refusals) = tokio::join!(
            render_and_try_gates,
            self.objects(first_host, own_settings),
            self.coredns_refusals(control_planes.contains(self.first))
        );
        Inspection { objects: Some(objects), coredns_refusals, ..inspection }
    }

    fn host(&self, name: &str) -> Answer<(&Remote, &HostFacts)> {
        self.fleet.get(name).zip(self.survey.host(name)).ok_or_else(|| "it was not surveyed".into())
    }

    /// Asks the host's repository for the packages that the bundle does not have.
    async fn repository(&self, host: &str) -> Option<(String, Answer<()>)> {
        let ((remote, facts), version) = (self.host(host).ok()?, self.release.version);
        let manager = Program::ALL.into_iter().find_map(|program| facts.manager(program))?;
        let wanted = |program: &Program| {
            facts.manager(*program).is_some()
                && facts.installed(*program) < Some(version)
                && self.bundle.contents.packages(*program, manager, &facts.arch).is_empty()
        };
        let wanted: Vec<Program> = Program::ALL.into_iter().filter(wanted).collect();
        wanted.first()?;
        Some((host.into(), bounded(STAGING_TIME, remote.probe_repository(manager, version, &wanted)).await))
    }

    /// Says why the way back could not have a host's present packages, if it could not.
    async fn old_packages(&self, host: &str) -> Option<(String, String)> {
        let ((remote, facts), version) = (self.host(host).ok()?, self.release.version);
        let is_replaced = |program: &Program| {
            facts.manager(*program) == Some(Manager::Dnf) && facts.installed(*program) < Some(version)
        };
        let replaced: Vec<Program> = Program::ALL.into_iter().filter(is_replaced).collect();
        replaced.first()?;
        Some((host.into(), bounded(STAGING_TIME, remote.probe_installed(version, &replaced)).await.err()?))
    }

    /// The target's copy of a program on a host.
    async fn staged(&self, remote: &Remote, facts: &HostFacts, program: Program) -> Result<Copy<'_>, host::Error> {
        if facts.installed(program) == Some(self.release.version) {
            return Ok(Copy::Installed);
        }
        let missing = || host::Error::Host(format!("the bundle has no {}", program.name()));
        let file = &self.bundle.contents.binary(program, &facts.arch).ok_or_else(missing)?.file;
        remote.stage(file).await.map(|_| Copy::Staged(file))
    }

    async fn render(&self, host: &str, inspection: &Inspection) -> Answer<Rendering> {
        let ((remote, facts), target, none) = (self.host(host)?, self.release.version, &Patches::default());
        let live: &HostInspection = inspection.hosts.get(host).ok_or("it was not inspected")?.as_ref()?;
        let api_server = &live.manifest("kube-apiserver").ok_or("it has no kube-apiserver.yaml")?.pod;
        let configuration = &inspection.settings.as_ref()?.cluster;
        let recipe = &Recipe { configuration, facts, api_server };
        let running: Version = COMPONENTS.iter().filter_map(|name| facts.settled_version(name)).min().unwrap_or(target);
        bounded(STAGING_TIME, async {
            let new = self.staged(remote, facts, Program::Kubeadm).await?;
            let plain = remote.render(new, recipe, target, none).await?;
            let patched = if self.bundle.patches.0.is_empty() {
                plain.clone()
            } else {
                remote.render(new, recipe, target, &self.bundle.patches).await?
            };
            // The kubeadm that wrote the manifests knows best. If it is gone, the new one can render a version back.
            let same_minor =
                facts.installed(Program::Kubeadm).is_some_and(|installed| installed.minors_ahead_of(running) == 0);
            let old = if same_minor { Copy::Installed } else { Copy::Kept(target) };
            let as_running = async |recipe: &Recipe| match remote.render(old, recipe, running, none).await {
                Ok(manifests) => Ok(manifests),
                Err(_) => remote.render(new, recipe, running, none).await,
            };
            let bare = match &without_extra_flags(configuration) {
                Some(configuration) => as_running(&Recipe { configuration, ..*recipe }).await?,
                None => BTreeMap::new(),
            };
            Ok(Rendering { current: as_running(recipe).await?, bare, target: plain, patched })
        })
        .await
    }

    /// `inspected` is the first control plane, if it was among the hosts.
    async fn objects(
        &self,
        inspected: Option<HostInspection>,
        settings: Answer<KubeadmConfigMaps>,
    ) -> Answer<Vec<KubeadmObject>> {
        let (remote, facts) = self.host(self.first)?;
        let target = self.release.version;
        let settings = &settings?;
        let (none, patches) = (&Patches::default(), &self.bundle.patches);
        let (earlier, new, patched) = bounded(STAGING_TIME, async {
            let live = match inspected {
                Some(live) => live,
                None => remote.inspect(self.survey.certificates_dir()).await?,
            };
            let api_server = live.manifest("kube-apiserver").map_or(&Value::Null, |file| &file.pod);
            let recipe = &Recipe { configuration: &settings.cluster, facts, api_server };
            let kubeadm = self.staged(remote, facts, Program::Kubeadm).await?;
            let new = remote.render_objects(kubeadm, recipe, settings, none).await?;
            let mut patched = vec![];
            if patches.touch_an_addon() {
                patched = remote.render_objects(kubeadm, recipe, settings, patches).await?;
            }
            if let Some(record) = remote.object_record(target).await? {
                return Ok((Earlier::Recorded(record), new, patched));
            }
            for old in [Copy::Kept(target), Copy::Installed] {
                if let Ok(old) = remote.render_objects(old, recipe, settings, none).await {
                    return Ok((Earlier::Rendered(old), new, patched));
                }
            }
            // With no older kubeadm to ask, whatever differs from the new one's is taken for an edit, and kept.
            Ok((Earlier::Rendered(new.clone()), new, patched))
        })
        .await?;
        read_objects::gather(self.cluster, &earlier, new, &patched).await
    }

    /// Only `upgrade apply` has these checks. If it cannot be asked, it still stops there before any change.
    async fn coredns_refusals(&self, applies: bool) -> BTreeMap<String, String> {
        let Some((remote, facts)) = self.host(self.first).ok().filter(|_| applies) else { return BTreeMap::new() };
        let ask = async { remote.coredns_refusals(self.staged(remote, facts, Program::Kubeadm).await?).await };
        bounded(STAGING_TIME, ask).await.unwrap_or_default()
    }

    /// Puts every distinct flag and gate of the fleet to one new kubelet.
    async fn refusals(&self, inspection: &Inspection) -> Answer<BTreeMap<String, String>> {
        let inspected = || inspection.hosts.values().flatten();
        let names = inspected().flat_map(|host| &host.kubelet_flags).map(|(flag, _)| flag_name(flag));
        let names = names.filter(|name| !matches!(*name, "--config" | "--feature-gates" | "--help" | "--version"));
        let questions: BTreeSet<String> = names.map(|name| format!("{name}=")).collect();
        let Some(host) = inspection.hosts.keys().next() else { return Ok(BTreeMap::new()) };
        let (remote, facts) = self.host(host)?;
        bounded(STAGING_TIME, async {
            let kubelet = self.staged(remote, facts, Program::Kubelet).await?;
            let mut refusals = remote.refusals(kubelet, questions).await?;
            refusals
                .extend(gates::refusals(&gates::settings(inspection), |flags| remote.refusals(kubelet, flags)).await?);
            // A gate that a running component has and the old kubelet does not know either is that component's own.
            let running: Vec<String> =
                inspected().flat_map(|host| &host.manifest_files).flat_map(|file| command(&file.pod)).collect();
            let in_use = |gate: &&String| {
                gate.strip_prefix("--feature-gates=").is_some_and(|gate| running.iter().any(|word| word.contains(gate)))
            };
            let doubtful: Vec<String> = refusals.keys().filter(in_use).cloned().collect();
            if !doubtful.is_empty() && facts.installed(Program::Kubelet) != Some(self.release.version) {
                let never_knew = remote.refusals(Copy::Installed, doubtful).await?;
                refusals.retain(|gate, _| !never_knew.contains_key(gate));
            }
            Ok(refusals)
        })
        .await
    }
}

/// `None` if the ClusterConfiguration has none.
fn without_extra_flags(configuration: &Value) -> Option<Value> {
    let mut bare = configuration.clone();
    for section in ["/apiServer", "/controllerManager", "/scheduler", "/etcd/local"] {
        if let Some(Value::Object(settings)) = bare.pointer_mut(section) {
            settings.remove("extraArgs");
        }
    }
    (bare != *configuration).then_some(bare)
}
