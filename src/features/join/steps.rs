//! The steps of `host join`.

use std::{collections::BTreeMap, time::Duration};

use http::Method;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    model::File,
    token::{self, Token},
};
use crate::{
    action::{Completion, Effect, Requires, RunsOn, StepSpec},
    engine::{Done, Progress},
    features::removal::remove_member,
    host::{Payload, feature_script},
    model::{Failure, clock},
    ssh::Script,
    steps::{HostStep, Perform, Steps, job, wait},
};

const JOIN_NODE: StepSpec = StepSpec {
    name: "join-node",
    effect: Effect::Changes,
    usual_time: Duration::from_mins(1),
    timeout: Duration::from_mins(15),
    // A join that is stopped is undone within it.
    grace: Duration::from_mins(3),
    runs_on: RunsOn::Nodes,
    requires: Requires::Api,
    completion: Completion::Repeated,
    marks: &[],
};

const UNDO_JOIN: StepSpec = StepSpec { name: "undo-join", usual_time: Duration::from_secs(15), ..JOIN_NODE };

const LABEL_NODE: StepSpec =
    StepSpec { name: "label-node", usual_time: Duration::from_secs(5), timeout: Duration::from_mins(2), ..JOIN_NODE };

/// For each request of an undoing, which no cancellation stops.
const UNDOING_TIME: Duration = Duration::from_secs(45);

fn script() -> Script {
    feature_script!("join/join", after "programs", after "place", after "processes", after "unblock")
}

pub struct JoinNode {
    /// kubeadm's JoinConfiguration, without its `discovery`.
    pub configuration: Value,
    /// A kubeconfig's `cluster`: where the API is, and its CA.
    pub api: Value,
    pub files: BTreeMap<String, File>,
    /// The paths of kubeadm and kubectl, and where its API server will serve. The last two may be empty.
    pub tools: [String; 3],
    /// Each program's path, and its staged file's checksum.
    pub programs: Vec<[String; 2]>,
    /// How far the cluster's clock is ahead of the laptop's, in seconds.
    pub clock_ahead: i64,
    pub undo: UndoJoin,
}

#[async_trait::async_trait]
impl Perform for JoinNode {
    fn spec(&self) -> &'static StepSpec {
        &JOIN_NODE
    }

    async fn perform(&self, _: &Steps<'_>, here: HostStep<'_>) -> Result<Done, Failure> {
        if let Err(failure) = self.join(here).await {
            return Err(match self.undo.run(here).await {
                Ok(()) => failure.and("the join is undone, and has left no Node, etcd member or token"),
                Err(undoing) => failure.and(format!("the same command finishes undoing it, since {}", undoing.text())),
            });
        }
        wait::retry(here.context, || token::delete_all(here.cluster, here.host.name())).await.map(|()| Done::OK)
    }
}

impl JoinNode {
    async fn join(&self, here: HostStep<'_>) -> Result<(), Failure> {
        let context = here.context;
        let token = Token::new()?;
        let seconds = i64::try_from(context.remaining().as_secs()).unwrap_or(0).saturating_add(self.clock_ahead);
        let end = Timestamp::from_second(Timestamp::now().as_second().saturating_add(seconds)).unwrap_or_default();
        wait::retry(context, || token.create(here.cluster, here.host.name(), end)).await?;

        let mut configuration = self.configuration.clone();
        let discovery = json!({"file": {"kubeConfigPath": "/run/upkeel-join/discovery.json"}});
        json_patch::merge(&mut configuration, &json!({"discovery": discovery}));
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "cluster", "cluster": self.api}],
            "users": [{"name": "joining", "user": {"token": token.text()}}],
            "contexts": [{"name": "joining", "context": {"cluster": "cluster", "user": "joining"}}],
            "current-context": "joining",
        });
        let files = self.files.iter().flat_map(|(path, file)| [path, &file.mode, &file.base64]);
        let copy = script().arg("files").arg(here.claim.generation).args([configuration, kubeconfig]).args(files);
        context.activity("copying the files that it needs");
        for path in context.cancellable(here.host.call(&copy)).await?.lines() {
            context.report(Progress::Notice(format!("it keeps its own {path}, which differs from the other host's")));
        }
        let join = script().arg("join").args(&self.tools).args(self.programs.iter().flatten());
        job::run(here, &Payload::of(&join)?, job::Extent::Whole).await.map(drop)
    }
}

/// Takes a half-joined host out of the cluster again, and leaves it blank but for its programs and images.
#[derive(Clone)]
pub struct UndoJoin {
    /// The address of its etcd member, if it is to have one.
    pub member_address: Option<String>,
    pub made_by_kubeadm: Vec<String>,
}

#[async_trait::async_trait]
impl Perform for UndoJoin {
    fn spec(&self) -> &'static StepSpec {
        &UNDO_JOIN
    }

    async fn perform(&self, _: &Steps<'_>, here: HostStep<'_>) -> Result<Done, Failure> {
        self.run(here).await.map(|()| Done::OK)
    }
}

impl UndoJoin {
    async fn run(&self, here: HostStep<'_>) -> Result<(), Failure> {
        let HostStep { context, cluster, .. } = here;
        let node = here.node_name()?;
        in_time(here, wait::persist(context, || token::delete_all(cluster, here.host.name()))).await?;
        // The member goes while it still runs, since a lone other member would have no quorum without its vote.
        if let Some(address) = &self.member_address {
            let find = || async {
                let etcd = cluster.etcd().await;
                wait::met(etcd.view().is_none().then(|| "waiting for etcd to answer".into()))?;
                Ok::<_, wait::Setback>(etcd.member_on(here.host.name(), &[address]).cloned())
            };
            if let Some(id) = in_time(here, wait::persist(context, find)).await? {
                in_time(here, remove_member(here, &id)).await?;
            }
        }
        job::run(here, &Payload::of(&script().arg("undo").args(&self.made_by_kubeadm))?, job::Extent::Undo).await?;
        in_time(here, wait::persist(context, || cluster.delete_node(node))).await
    }
}

async fn in_time<T>(here: HostStep<'_>, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let late = || Err(Failure::OffHost(format!("upkeel gave up {}", here.context.current_activity())));
    clock::within(UNDOING_TIME, work).await.unwrap_or_else(late)
}

pub struct LabelNode {
    pub labels: BTreeMap<String, String>,
}

#[async_trait::async_trait]
impl Perform for LabelNode {
    fn spec(&self) -> &'static StepSpec {
        &LABEL_NODE
    }

    async fn perform(&self, _: &Steps<'_>, here: HostStep<'_>) -> Result<Done, Failure> {
        let HostStep { context, cluster, .. } = here;
        // The laptop may have died just after the join.
        wait::retry(context, || token::delete_all(cluster, here.host.name())).await?;
        let (path, patch) =
            (format!("/api/v1/nodes/{}", here.node_name()?), json!({"metadata": {"labels": self.labels}}));
        wait::retry(context, || cluster.send(Method::PATCH, &path, &patch)).await.map(|_| Done::OK)
    }
}
