//! Finds each hop's release and bundle, and asks that release's own programs about the cluster.

use std::{collections::BTreeSet, path::Path};

use super::{
    Hop, etcd_patch,
    needs::Needs,
    route::{self, Waypoint},
    with_patches,
};
use crate::{
    bundle::{Bundle, runtime::RuntimeFile},
    facts::{self, HostFacts, Inspector, Release, Survey, Upkeep, hop_name},
    fetch::{Fetcher, Folder},
    host::Remote,
    model::{Answer, Event, InputError, Version},
    ops::Surveyor,
    plan::Situation,
    playbook::Playbook,
    store,
};

pub struct Gatherer<'a> {
    pub surveyor: &'a Surveyor<'a>,
    /// The cluster as it is now. A later hop's programs are asked on these hosts too.
    pub now: &'a Survey,
    pub playbook: &'a Playbook,
    pub bundles: &'a [Bundle],
    pub runtime: &'a [RuntimeFile],
}

impl Gatherer<'_> {
    /// The first hop on the way to `target`, with the others foreseen.
    pub(super) async fn route(&self, target: Version, survey: &mut Survey) -> Result<Hop, InputError> {
        let options = self.surveyor.options;
        let mut route = self.waypoints(target).await;
        route.push(target);
        let mut first = self.hop(route[0], route.get(1).copied(), survey).await?;
        if route.len() == 1 {
            return Ok(first);
        }
        let mut plan = super::plan(&Situation::new(options, survey, first.journal(), true), &first);
        let mut projected = survey.clone();
        for (index, version) in route.iter().enumerate().skip(1) {
            route::project(&mut projected, &plan, options.inventory.containerd);
            let hop = self.hop(*version, route.get(index + 1).copied(), &mut projected).await?;
            plan = hop.foresee(options, &mut projected);
            first.later.push(plan.clone());
        }
        Ok(first)
    }

    /// A minor release with no known version is left out, and the `skew` check then names it.
    async fn waypoints(&self, target: Version) -> Vec<Version> {
        let mut versions = Vec::new();
        if self.now.cluster.is_err() {
            return versions;
        }
        for waypoint in route::waypoints(self.surveyor.options, self.now, target) {
            versions.extend(match waypoint {
                Waypoint::Begun(version) => Some(version),
                Waypoint::Minor(minor) => self.patch_release(minor).await,
            });
        }
        versions
    }

    async fn patch_release(&self, minor: u16) -> Option<Version> {
        let is_of_minor = |version: &Version| version.minor == minor;
        if !self.bundles.is_empty() {
            return self.bundles.iter().filter_map(Bundle::likely_version).filter(is_of_minor).max();
        }
        match async { self.fetcher()?.stable(1, minor).await }.await {
            Ok(version) => Some(version),
            Err(why) => {
                (self.surveyor.events)(Event::notice(why));
                let cached = store::cached_bundles().read_dir().ok()?;
                let versions = cached.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
                versions.filter(is_of_minor).max()
            }
        }
    }

    fn fetcher(&self) -> Answer<Fetcher> {
        Fetcher::new(&self.surveyor.options.inventory.sources, self.surveyor.events.clone())
    }

    /// One hop, with what its programs say added to `survey`.
    pub(super) async fn hop(
        &self,
        target: Version,
        next: Option<Version>,
        survey: &mut Survey,
    ) -> Result<Hop, InputError> {
        let Surveyor { options, fleet, cluster, laptop, .. } = *self.surveyor;
        let mut hop = self.artifacts_before(Some(target), next, survey).await?;
        self.add_upkeep(&mut hop, survey).await;
        if let Ok(facts) = &mut survey.cluster {
            facts::manifests(cluster, &hop.bundle.manifests, facts).await;
        }
        facts::default_writes(cluster, survey).await;
        let backup = hop_name(target);
        for (host, facts) in survey.reachable() {
            if facts.backups.get(&backup).is_some_and(|taken| laptop.lacks_copy(host, facts, &backup, *taken)) {
                hop.uncopied_backups.insert(host.clone());
            }
        }
        let situation = Situation::new(options, survey, hop.journal(), true);
        let needs = Needs::new(&situation, &hop);
        let (hosts, control_planes) = needs.to_inspect();
        // Only the objects show whether an interrupted run has written them.
        let was_begun =
            needs.control_planes().any(|(host, _)| needs.is_selected(host) && !needs.journal(host).is_empty());
        if let Some(release) = survey.release().filter(|_| !hosts.is_empty() || was_begun)
            && let Some((first, _)) = self.first_control_plane()
        {
            let bundle = &hop.bundle;
            let inspector = Inspector { fleet, cluster, survey: self.now, release, bundle, first: first.name() };
            survey.inspection = Some(inspector.inspect(&hosts, &control_planes).await);
        }
        Ok(hop)
    }

    /// Asks the hosts what the inventory's `[os]` and `[runtime]` would do in this hop.
    async fn add_upkeep(&self, hop: &mut Hop, survey: &Survey) {
        let Surveyor { options, fleet, .. } = *self.surveyor;
        hop.upkeep = Some(Upkeep::default());
        if !options.inventory.has_upkeep() || survey.cluster.is_err() {
            return;
        }
        let situation = Situation::new(options, survey, hop.journal(), true);
        let needs = Needs::new(&situation, hop);
        let hosts = || needs.selected_nodes().filter_map(|(host, facts)| Some((host, fleet.get(&host.name)?, facts)));
        let with_os = hosts().filter(|(host, ..)| needs.minds_os(host)).map(|(_, remote, _)| remote);
        let mut upkeep =
            Upkeep { os: facts::os_updates(with_os.collect(), options.inventory.os.update).await, ..Upkeep::default() };
        if let Some(wanted) = options.inventory.containerd {
            let due = hosts().filter(|(host, ..)| needs.runtime(host) && !needs.is_swapping_runtime(host));
            let due = due.map(|(_, remote, facts)| (remote, facts)).collect();
            upkeep.runtime = facts::runtime_swaps(due, wanted, self.runtime, &situation.work).await;
        }
        hop.upkeep = Some(upkeep);
        hop.runtime = self.runtime.to_vec();
    }

    /// Chooses or downloads the bundle, and adds its release to `survey`. With no target, the bundle says what it is.
    pub async fn artifacts(&self, target: Option<Version>, survey: &mut Survey) -> Result<Hop, InputError> {
        self.artifacts_before(target, None, survey).await
    }

    /// As `artifacts`, for a hop that is followed by one to `next`.
    async fn artifacts_before(
        &self,
        target: Option<Version>,
        next: Option<Version>,
        survey: &mut Survey,
    ) -> Result<Hop, InputError> {
        survey.release = None;
        survey.inspection = None;
        let mut bundle = Bundle::default();
        let mut target = target;
        if survey.cluster.is_ok() {
            let (release, chosen) = match self.download(target, next, survey).await {
                Some(Ok((release, downloaded))) => (Ok(release), Some(downloaded)),
                Some(Err(why)) => (Err(why), None),
                None => self.release(target, self.bundles).await,
            };
            bundle = chosen.unwrap_or_default();
            if let Ok(release) = &release {
                target.get_or_insert(release.version);
                bundle.contents.rename_for(&release.images);
                bundle.contents.rename_for(&etcd_patch::names_in(&bundle.contents, release));
            }
            // The release is asked of kubeadm with the cluster's configuration, so the API may be why it is not known.
            if release.is_err()
                && let Err(error) = self.surveyor.cluster.configuration().await
            {
                survey.cluster = Err(error.message);
            }
            survey.release = Some(release);
        }
        let bundle = with_patches(bundle, &self.surveyor.options.inventory)?;
        Ok(Hop { next, ..Hop::new(target, self.playbook.clone(), bundle) })
    }

    /// `None` if bundles were given, or no host needs anything.
    async fn download(
        &self,
        target: Option<Version>,
        next: Option<Version>,
        survey: &Survey,
    ) -> Option<Answer<(Release, Bundle)>> {
        let version = target.filter(|_| self.bundles.is_empty())?;
        let options = self.surveyor.options;
        let bare = Hop { downloads: true, next, ..Hop::new(target, self.playbook.clone(), Bundle::default()) };
        let architectures = Needs::new(&Situation::new(options, survey, bare.journal(), true), &bare).architectures();
        if architectures.is_empty() {
            return None;
        }
        let lacking = |release: &Release| {
            let survey = Survey { release: Some(Ok(release.clone())), ..survey.clone() };
            Needs::new(&Situation::new(options, &survey, bare.journal(), true), &bare).images_to_fetch()
        };
        Some(self.fill(&store::cached_bundles().join(version.to_string()), version, &architectures, lacking).await)
    }

    fn first_control_plane(&self) -> Option<(&Remote, &HostFacts)> {
        let mut hosts = self.surveyor.options.inventory.control_planes();
        hosts.find_map(|host| self.surveyor.fleet.get(&host.name).zip(self.now.host(&host.name)))
    }

    async fn release(&self, target: Option<Version>, bundles: &[Bundle]) -> (Answer<Release>, Option<Bundle>) {
        let Some((remote, _)) = self.first_control_plane() else {
            return (Err("no control plane answered".into()), None);
        };
        let (release, chosen) = facts::release(remote, self.surveyor.cluster, self.now, target, bundles).await;
        (release, chosen.cloned())
    }

    /// Downloads the binaries, asks that kubeadm which images this cluster needs, and downloads those that are `wanted`.
    pub async fn fill(
        &self,
        path: &Path,
        version: Version,
        architectures: &BTreeSet<String>,
        wanted: impl Fn(&Release) -> BTreeSet<(String, String)>,
    ) -> Answer<(Release, Bundle)> {
        let fetcher = self.fetcher()?;
        let mut architectures = architectures.clone();
        architectures.extend(self.first_control_plane().map(|(_, facts)| facts.arch.clone()));
        let folder = Folder::open(path).await?;
        fetcher.binaries(&folder, version, &architectures).await?;
        let release = self.release(Some(version), &[folder.binaries(version)?]).await.0?;
        fetcher.images(&folder, &wanted(&release)).await?;
        Ok((release, folder.finish()?))
    }
}
