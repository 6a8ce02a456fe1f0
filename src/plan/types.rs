//! A plan: stages of tasks, each the steps of one host.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use serde::{Serialize, Serializer};

use super::{Brief, SetAside, Stage, Tolerance};
use crate::{
    action::{Action, Mark, PlannedStep},
    bundle::Bundle,
    facts::{HostFacts, Survey},
    model::{
        Artifact, Contents, Deadline, Finding, Footprint, Note, PlaybookNote, Severity, Unready, Version, split_image,
    },
};

/// What `plan` prints and `upgrade` runs.
#[derive(Clone, Default)]
pub struct Plan {
    pub target: Option<Version>,

    /// The name of the hosts' journals for this work.
    pub work: String,
    pub findings: Vec<Finding>,
    pub stages: Vec<Stage>,
    /// The images that the target's kubeadm lists.
    pub images: Vec<String>,
    /// What each host lacks.
    pub pushes: BTreeMap<String, Contents>,
    /// The images that each host takes from a registry instead.
    pub pulls: BTreeMap<String, Vec<String>>,

    pub changes: Vec<Change>,
    /// Hosts that will still have work left when this plan has run.
    pub unfinished: Vec<String>,
    /// Hosts that it takes to the end of the work, whose journals and staged files can then go.
    pub finishing: BTreeSet<String>,
    /// The selected hosts that it is meant for, whether or not they answered.
    pub involved: BTreeSet<String>,
    /// The workers that it is meant for too, and goes on without.
    pub set_aside: SetAside,
    pub tolerance: Tolerance,
    /// Whether it cannot be judged or run without the API.
    pub uses_api: bool,
    /// The files that it sends, and the manifests that it applies.
    pub bundle: Bundle,
    /// What it may stage besides the bundle's files.
    pub other_files: Vec<Artifact>,
    /// The admin's playbook that it was made from.
    pub playbook: Option<PlaybookNote>,
    /// What each host's journal is told before its first step.
    pub notes: BTreeMap<String, Note>,
    /// The journal of the work that it undoes.
    pub undoes: Option<String>,
    /// A sentence with the command that undoes it, for the last message of a run that fails or stops too.
    pub way_back: Option<String>,
    /// The journals of the work that the admin gives up by running it.
    pub gives_up: BTreeSet<String>,
    /// The hops that follow this one, as foreseen. Each is planned afresh when its turn comes.
    pub later: Vec<Plan>,
    /// The end of the maintenance window.
    pub until: Option<Deadline>,

    /// What a change board is told of all the hops.
    pub brief: Option<Brief>,
}

/// An object or a file that the plan changes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Change {
    /// `None` for an object in the API.
    pub host: Option<String>,
    pub what: String,
    /// The paths of the values that change. With none, it is created or replaced whole.
    pub fields: Vec<String>,
}

/// How many hosts of a stage may be in flight.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Concurrency {
    pub size: usize,
    /// The first host that is not `exclusive` finishes before a second starts.
    pub canary: bool,
    /// A failure on one host does not stop the others.
    pub keep_going: bool,
}

impl Default for Concurrency {
    /// For upkeel's own chores: as good as all at once, with a bound on connections and memory.
    fn default() -> Self {
        Self { size: 128, canary: false, keep_going: false }
    }
}

/// One host's part in a stage.
#[derive(Clone, Debug, Default)]
pub struct Task {
    pub host: String,
    /// Nothing else in the stage runs beside this task.
    pub exclusive: bool,
    /// An earlier run left this task half done.
    pub resumed: bool,
    /// It ends before any host without this mark starts.
    pub canary: bool,
    /// Its Node is cordoned as the task begins.
    pub cordoned: bool,
    pub footprint: Footprint,
    pub steps: Vec<PlannedStep>,
}

impl Task {
    pub fn has(&self, wanted: impl Fn(&Action) -> bool) -> bool {
        self.steps.iter().any(|step| wanted(&step.action))
    }
}

impl Plan {
    pub fn is_blocked(&self) -> bool {
        self.findings.iter().any(|finding| finding.blocks)
    }

    /// What a message calls the work.
    pub fn noun(&self) -> &'static str {
        if self.target.is_some() || self.undoes.is_some() { "upgrade" } else { "reconfiguration" }
    }

    pub fn add_findings(&mut self, findings: &[Finding]) {
        self.findings.extend_from_slice(findings);
        self.findings.sort_by_key(|finding| finding.severity);
    }

    /// Whether the host has the image once it has been pushed to and has pulled.
    pub fn will_have_image(&self, host: &str, facts: &HostFacts, name: &str) -> bool {
        facts.has_image_named(name)
            || self.pulls.get(host).is_some_and(|pulls| pulls.iter().any(|image| image == name))
            || self.pushes.get(host).is_some_and(|lacks| lacks.images(&facts.arch).any(|(_, image)| image.name == name))
    }

    /// An image with etcdctl in it that the host will have, for external etcd.
    pub fn etcd_tools<'a>(&self, host: &str, facts: &'a HostFacts, survey: &'a Survey) -> Option<&'a str> {
        let coming = survey.release().and_then(|release| release.image("etcd"));
        let present = || facts.images.iter().flat_map(BTreeMap::keys).rfind(|image| split_image(image).0 == "etcd");
        coming.filter(|image| self.will_have_image(host, facts, image)).or_else(|| Some(present()?))
    }

    /// What was not ready on a host before the work began.
    pub fn excused(&self, host: &str) -> &Unready {
        static NOTHING: LazyLock<Unready> = LazyLock::new(Unready::default);
        self.notes.get(host).map_or(&*NOTHING, |note| &note.unready)
    }

    /// Whether agreeing to `other` was agreeing to this plan too: it has no other step, and nothing new to warn of.
    pub fn is_within(&self, other: &Self) -> bool {
        fn steps(plan: &Plan) -> BTreeSet<(Option<Version>, &String, &String, &String)> {
            let of_hop = plan.hops().flat_map(|hop| hop.steps().map(|(task, step)| (hop.target, task, step)));
            of_hop.map(|(hop, task, step)| (hop, &task.host, &step.stage, &step.name)).collect()
        }
        // A message may hold an age or a size, so findings are told apart by their check and host.
        fn warnings(plan: &Plan) -> BTreeSet<(&String, &Option<String>)> {
            // A CronJob's pods come and go all the time, and each is left to finish unless the admin has said otherwise.
            let counts = |finding: &&Finding| finding.severity != Severity::Handled && finding.check != "running-work";
            let serious = plan.findings.iter().filter(counts);
            serious.map(|finding| (&finding.check, &finding.host)).collect()
        }
        !self.is_blocked() && steps(self).is_subset(&steps(other)) && warnings(self).is_subset(&warnings(other))
    }

    /// How many of its first stages only rehearse or probe. They run before the admin is asked, so that the answer is
    /// given with their findings in view. A rollback's probe reports nothing, and its question does not wait for it.
    pub fn stages_before_the_question(&self) -> usize {
        let acts = |action: &Action| !action.has(Mark::BeforeTheQuestion);
        let only_looks = |stage: &&Stage| self.undoes.is_none() && !stage.tasks.iter().any(|task| task.has(acts));
        self.stages.iter().take_while(only_looks).count()
    }

    /// This hop, and the later ones.
    pub fn hops(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(&self.later)
    }

    /// The hosts that have such a step in any hop, once for each time.
    pub fn hosts_with(&self, wanted: impl Fn(&Action) -> bool) -> impl Iterator<Item = &String> {
        let steps = self.hops().flat_map(Self::steps);
        steps.filter(move |(_, step)| wanted(&step.action)).map(|(task, _)| &task.host)
    }

    pub fn last_hop(&self) -> &Self {
        self.later.last().unwrap_or(self)
    }

    /// Every step with its task, in run order.
    pub fn steps(&self) -> impl Iterator<Item = (&Task, &PlannedStep)> {
        let tasks = self.stages.iter().flat_map(|stage| {
            let first_worker = stage.tasks.iter().position(|task| !task.exclusive && !task.resumed);
            let end = match stage.tasks.iter().rposition(|task| task.canary) {
                Some(last) => last + 1,
                None => first_worker.map_or(0, |index| index + usize::from(!stage.canaries.are_done)),
            };
            let (first, others) = stage.tasks.split_at(end);
            first.iter().chain(&stage.after_canary).chain(others)
        });
        tasks.flat_map(|task| task.steps.iter().map(move |step| (task, step)))
    }
}

impl Serialize for Plan {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Row<'a> {
            host: &'a str,
            hop: Option<Version>,
            #[serde(flatten)]
            step: &'a PlannedStep,
        }
        #[derive(Serialize)]
        struct ChangeRow<'a> {
            hop: Option<Version>,
            #[serde(flatten)]
            change: &'a Change,
        }
        #[derive(Serialize)]
        struct Document<'a> {
            format: u32,
            target: Option<Version>,
            hops: Vec<Version>,
            findings: &'a [Finding],
            steps: Vec<Row<'a>>,
            changes: Vec<ChangeRow<'a>>,
            unfinished: &'a [String],
            #[serde(flatten)]
            brief: Option<&'a Brief>,
        }
        let rows =
            self.hops().flat_map(|hop| hop.steps().map(|(task, step)| Row { host: &task.host, hop: hop.target, step }));
        let changes =
            self.hops().flat_map(|hop| hop.changes.iter().map(|change| ChangeRow { hop: hop.target, change }));
        let document = Document {
            format: 1,
            target: self.last_hop().target,
            hops: self.hops().filter_map(|hop| hop.target).collect(),
            findings: &self.findings,
            steps: rows.collect(),
            changes: changes.collect(),
            unfinished: &self.last_hop().unfinished,
            brief: self.brief.as_ref(),
        };
        document.serialize(serializer)
    }
}
