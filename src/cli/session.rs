//! An inventory's hosts and cluster, reached and surveyed.

use std::{sync::Arc, time::Duration};

use super::{
    args::{self, Common, Tuning},
    desk::{Desk, Record},
};
use crate::{
    bundle::Bundle,
    cluster::Cluster,
    inventory::Inventory,
    model::{Event, InputError, Plan, Survey, Version, text},
    node::{self, Fleet},
    plan::{self, Mode, Request},
    playbook::Playbook,
    report::Reporter,
    ssh::Dialer,
    survey,
};

/// How long to keep asking an API that does not answer: ordinarily, and when a run was interrupted.
const API_PATIENCE: Duration = Duration::from_secs(10);
const API_PATIENCE_ON_RESUME: Duration = Duration::from_secs(180);

pub struct Session {
    pub desk: Arc<Desk>,
    pub fleet: Fleet,
}

/// What a command wants done.
pub struct Work {
    pub request: Request,
    pub bundles: Vec<Bundle>,
}

/// A plan, and what it was made from.
pub struct Planned {
    pub plan: Plan,
    pub survey: Survey,
    pub cluster: Arc<Cluster>,
    pub bundle: Bundle,
}

impl Work {
    /// Checks all the input. Nothing has been connected to or written yet.
    pub fn new(
        mode: Mode,
        common: &Common,
        tuning: Tuning,
        playbook: Playbook,
        target: Option<Version>,
        bundles: &[std::path::PathBuf],
    ) -> Result<Self, InputError> {
        let inventory = Inventory::read(&common.inventory)?;
        let request = Request {
            mode,
            playbook,
            target,
            contents: Default::default(),
            patched_kubelet_settings: Default::default(),
            selected: common.select(&inventory)?,
            allow: tuning.allow,
            timeouts: tuning.timeout.into_iter().collect(),
            max_unavailable: tuning.max_unavailable.unwrap_or(inventory.max_unavailable),
            admin: String::new(),
            run: String::new(),
            restart: false,
            inventory,
        };
        plan::validate(&request)?;
        args::with_patches(Bundle::default(), &request.inventory)?;
        Ok(Self { bundles: args::bundles(bundles, &request.inventory)?, request })
    }

    pub fn open(&mut self, common: &Common, command: &str, record: Record) -> Result<Session, InputError> {
        if record == (Record::Events { yes: false }) && !Reporter::can_ask() {
            return Err(InputError::new("there is no terminal to ask for confirmation on").hint("pass --yes"));
        }
        let session = Session::open(common, &self.request.inventory, command, record)?;
        (self.request.admin, self.request.run) = (session.desk.admin.clone(), session.desk.run.clone());
        Ok(session)
    }
}

/// Reads an inventory for a command that has no playbook.
pub fn plain_inventory(common: &Common) -> Result<Inventory, InputError> {
    let inventory = Inventory::read(&common.inventory)?;
    plan::check_timeouts(&inventory, None).map(|()| inventory)
}

impl Session {
    pub fn open(common: &Common, inventory: &Inventory, command: &str, record: Record) -> Result<Self, InputError> {
        let desk = Desk::open(common, inventory, command, record)?;
        Ok(Self { fleet: node::fleet(&inventory.hosts, &Dialer::new(inventory.ssh.clone(), desk.clone())), desk })
    }

    /// Hosts that a limit leaves out still count for skew and get images, so only `exec` passes them by.
    pub async fn survey_hosts(&self, request: &Request) -> Survey {
        let nodes: Vec<_> = self
            .fleet
            .values()
            .filter(|node| request.mode != Mode::Exec || request.selected.contains(node.name()))
            .collect();
        if request.mode != Mode::Exec {
            self.desk.emit(Event::notice(format!("checking {}", text::count(nodes.len(), "host"))));
        }
        survey::hosts(nodes.into_iter()).await
    }

    /// Adds the cluster's part to a survey of the hosts.
    pub async fn survey_cluster(&self, inventory: &Inventory, survey: &mut Survey, patience: Duration) -> Arc<Cluster> {
        let (cluster, failures) = survey::connect(&inventory.hosts, &self.fleet, survey).await;
        survey.cluster = survey::cluster(&cluster, failures, patience).await;
        cluster
    }

    /// Completes a survey of the hosts, and plans from it.
    pub async fn plan(&self, work: &Work, mut survey: Survey) -> Result<Planned, InputError> {
        let mut request = work.request.clone();
        let mut cluster = Arc::<Cluster>::default();
        let mut bundle = args::with_patches(Bundle::default(), &request.inventory)?;
        if request.mode != Mode::Exec && !survey.is_locked_against(&request.admin, &request.run) {
            let interrupted = survey.reachable().any(|(_, facts)| !facts.journals.is_empty());
            let needed = request.mode != Mode::Run || request.playbook.steps().any(|step| step.action.needs_api());
            let patience = match (needed, interrupted) {
                (false, _) => Duration::ZERO,
                (true, false) => API_PATIENCE,
                (true, true) => API_PATIENCE_ON_RESUME,
            };
            cluster = self.survey_cluster(&request.inventory, &mut survey, patience).await;
        }
        let first = request.inventory.control_planes().find(|host| survey.host(&host.name).is_some());
        if let Some(node) = first.and_then(|host| self.fleet.get(&host.name))
            && matches!(request.mode, Mode::Upgrade | Mode::Push)
            && survey.cluster.is_ok()
        {
            let (release, chosen) = survey::release(node, &cluster, &survey, request.target, &work.bundles).await;
            request.target = request.target.or(release.as_ref().ok().map(|release| release.version));
            bundle = chosen.cloned().unwrap_or(bundle);
            survey.release = Some(release);
            if let (Ok(facts), Mode::Upgrade) = (&mut survey.cluster, request.mode) {
                survey::manifests(&cluster, &bundle.manifests, facts).await;
            }
        }
        request.contents = bundle.contents.clone();
        request.patched_kubelet_settings = bundle.patches.kubelet_settings();
        let (hosts, control_planes) = plan::to_inspect(&request, &survey);
        if let Some(release) = survey.release().filter(|_| request.mode == Mode::Upgrade && !hosts.is_empty()) {
            let inspector =
                survey::Inspector { fleet: &self.fleet, cluster: &cluster, survey: &survey, release, bundle: &bundle };
            survey.inspection = Some(inspector.inspect(&hosts, &control_planes).await);
        }
        Ok(Planned { plan: plan::build(&request, &survey), survey, cluster, bundle })
    }
}
