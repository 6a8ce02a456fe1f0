//! Finds each hop's release and bundle, and asks that release's own programs about the cluster.

use std::{collections::BTreeSet, path::Path};

use super::{
    Hop, etcd_patch,
    inspector::Inspector,
    needs::Needs,
    release_images,
    route::{self, Waypoint},
    with_patches,
};
use crate::{
    bundle::{Bundle, runtime::RuntimeFile},
    facts::{HostFacts, Inspection, Release, Survey, hop_name},
    features::upkeep::{self, Upkeep},
    fetch::{Fetcher, Folder},
    host::Remote,
    model::{Answer, Event, InputError, Version},
    plan::FleetState,
    playbook::Playbook,
    run::Surveyor,
    store, survey,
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
    /// A minor release with no known version is left out, and the `skew` check then names it.
    pub(super) async fn waypoints(&self, target: Version) -> Vec<Version> {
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
    pub async fn hop(&self, target: Version, next: Option<Version>, survey: &mut Survey) -> Result<Hop, InputError> {
        let Surveyor { options, fleet, cluster, laptop, .. } = *self.surveyor;
        let mut hop = self.artifacts(Some(target), next, survey).await?;
        // The hosts are asked what upkeep would do before that is known, so it starts as nothing.
        hop.upkeep = Some(Upkeep::default());
        let state = FleetState::new(options, survey, hop.journal(), true);
        let upkeep = upkeep::gather(fleet, &Needs::new(&state, &hop).upkeep, self.runtime).await;
        hop.upkeep = Some(upkeep);
        if let Ok(facts) = &mut survey.cluster {
            survey::manifests(cluster, &hop.bundle.manifests, facts).await;
        }
        survey::default_writes(cluster, survey).await;
        let backup = hop_name(target);
        for (host, facts) in survey.reachable() {
            if facts.backups.get(&backup).is_some_and(|taken| laptop.lacks_copy(host, facts, &backup, *taken)) {
                hop.uncopied_backups.insert(host.clone());
            }
        }
        let state = FleetState::new(options, survey, hop.journal(), true);
        let needs = Needs::new(&state, &hop);
        let (hosts, control_planes) = needs.to_inspect();
        // Only the objects show whether an interrupted run has written them.
        let was_begun =
            needs.control_planes().any(|(host, _)| needs.is_selected(host) && !needs.journal(host).is_empty());
        if let Some(release) = survey.release().filter(|_| !hosts.is_empty() || was_begun)
            && let Some((first, _)) = self.first_control_plane()
        {
            let bundle = &hop.bundle;
            let inspector = Inspector { fleet, cluster, survey: self.now, release, bundle, first: first.name() };
            let software = async {
                if control_planes.is_empty() {
                    None
                } else {
                    Some(survey::software(cluster, &options.inventory.support).await)
                }
            };
            let (inspection, software) = tokio::join!(inspector.inspect(&hosts, &control_planes), software);
            survey.inspection = Some(Inspection { software, ..inspection });
        }
        Ok(hop)
    }

    /// Chooses or downloads the bundle, and adds its release to `survey`. With no target, the bundle says what it is.
    /// `next` is the target of the hop after this one.
    pub async fn artifacts(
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
        let architectures = Needs::new(&FleetState::new(options, survey, bare.journal(), true), &bare).architectures();
        if architectures.is_empty() {
            return None;
        }
        let lacking = |release: &Release| {
            let survey = Survey { release: Some(Ok(release.clone())), ..survey.clone() };
            Needs::new(&FleetState::new(options, &survey, bare.journal(), true), &bare).images_to_fetch()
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
        let (release, chosen) = release_images::release(remote, self.surveyor.cluster, self.now, target, bundles).await;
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
