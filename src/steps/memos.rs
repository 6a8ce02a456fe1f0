//! What one run keeps for the next. Every control plane has a copy, so that none is lost with a host.

use std::time::Duration;

use futures::future::join_all;
use serde::{Serialize, de::DeserializeOwned};

use super::{
    Execution, HostStep, Steps,
    wait::{self, Setback},
};
use crate::{
    host::{self, Remote},
    model::{Failure, clock},
};

/// Holds the keys of the probes that passed before the upgrade.
pub const PROBES: &str = "probes";
/// Holds what the latest rehearsal saw.
pub const REHEARSED: &str = "rehearsal";
/// Holds when an upgrade's soak began.
pub const SOAK: &str = "soak";
pub const ALL: [&str; 3] = [PROBES, REHEARSED, SOAK];

const ANSWERING_TIME: Duration = Duration::from_secs(20);

impl<'a> Steps<'a> {
    /// The newest copy that holds for this key.
    pub async fn memo<T: DeserializeOwned>(
        &self,
        here: HostStep<'_>,
        name: &str,
        key: &str,
    ) -> Result<Option<T>, Failure> {
        let copies = self.ask_control_planes(here, |remote| remote.memo(name, key)).await?;
        Ok(copies.into_iter().flatten().max_by_key(|(generation, _)| *generation).map(|(_, content)| content))
    }

    pub async fn keep_memo(
        &self,
        here: HostStep<'_>,
        name: &str,
        key: &str,
        content: &(impl Serialize + Sync),
    ) -> Result<(), Failure> {
        self.ask_control_planes(here, |remote| remote.keep_memo(here.claim, name, key, content)).await.map(drop)
    }

    pub async fn drop_memo(&self, here: HostStep<'_>, name: &str) -> Result<(), Failure> {
        self.ask_control_planes(here, |remote| remote.drop_memo(here.claim, name)).await.map(drop)
    }

    /// The answers of those that give one. It waits until at least one does.
    async fn ask_control_planes<T, F: Future<Output = Result<T, host::Error>>>(
        &self,
        here: HostStep<'_>,
        ask: impl Fn(&'a Remote) -> F,
    ) -> Result<Vec<T>, Failure> {
        let Execution { options, survey, fleet, .. } = self.execution;
        let surveyed = options.inventory.control_planes().filter(|host| survey.host(&host.name).is_some());
        let remotes: Vec<&Remote> = surveyed.filter_map(|host| fleet.get(&host.name)).collect();
        let round = || async {
            let mut questions = Vec::new();
            for remote in &remotes {
                questions.push(clock::within(ANSWERING_TIME, ask(remote)));
            }
            let mut answers = Vec::new();
            let mut setback = Setback::Passing("waiting for a control plane to answer".into());
            for result in join_all(questions).await.into_iter().flatten() {
                match result {
                    Ok(answer) => answers.push(answer),
                    Err(error) => setback = error.into(),
                }
            }
            if answers.is_empty() { Err(setback) } else { Ok(answers) }
        };
        wait::retry(here.context, round).await
    }
}
