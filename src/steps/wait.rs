//! Waiting on conditions, and saying what is being waited for.

use std::time::Duration;

use futures::FutureExt;

use crate::{
    cluster::{self, Lookout, Pending},
    engine::Context,
    host,
    model::Failure,
};

const POLL: Duration = Duration::from_millis(500);

/// Why a condition could not be judged.
pub enum Setback {
    /// Worth asking again.
    Passing(String),
    Lasting(Failure),
}

impl From<cluster::Error> for Setback {
    fn from(error: cluster::Error) -> Self {
        if error.passing { Self::Passing(format!("waiting for the API: {error}")) } else { Self::Lasting(error.into()) }
    }
}

impl From<host::Error> for Setback {
    fn from(error: host::Error) -> Self {
        if error.is_passing() { Self::Passing(format!("reconnecting: {error}")) } else { Self::Lasting(error.into()) }
    }
}

impl From<cluster::Error> for Failure {
    fn from(error: cluster::Error) -> Self {
        Self::Failed(error.message)
    }
}

impl From<host::Error> for Failure {
    fn from(error: host::Error) -> Self {
        if error.is_on_the_laptop() { Self::OffHost(error.to_string()) } else { Self::Failed(error.to_string()) }
    }
}

impl From<Failure> for Setback {
    fn from(failure: Failure) -> Self {
        Self::Lasting(failure)
    }
}

/// Tries until there is a result or a lasting error. Cancelling it is up to the caller.
pub async fn persist<T, E: Into<Setback>, F: Future<Output = Result<T, E>>>(
    context: &Context,
    attempt: impl Fn() -> F,
) -> Result<T, Failure> {
    loop {
        match attempt().await.map_err(Into::into) {
            Ok(value) => return Ok(value),
            Err(Setback::Lasting(failure)) => return Err(failure),
            Err(Setback::Passing(activity)) => context.activity(activity),
        }
        tokio::time::sleep(POLL).await;
    }
}

/// Tries until there is a result, a lasting error, or the step is cancelled.
pub async fn retry<T, E: Into<Setback>, F: Future<Output = Result<T, E>>>(
    context: &Context,
    attempt: impl Fn() -> F,
) -> Result<T, Failure> {
    context.cancellable(persist(context, attempt)).await
}

/// Waits for a condition about the lookout's Node, which is judged again whenever there is news of that Node.
pub async fn on_news<F: Future<Output = Result<Pending, cluster::Error>>>(
    context: &Context,
    lookout: &Lookout<'_>,
    condition: impl Fn() -> F,
) -> Result<(), Failure> {
    while let Some(activity) = retry(context, &condition).await? {
        context.activity(activity);
        context.cancellable(lookout.news().map(Ok::<(), Failure>)).await?;
    }
    Ok(())
}

/// Makes an unmet condition a reason to ask again.
pub fn met(pending: Pending) -> Result<(), Setback> {
    pending.map_or(Ok(()), |activity| Err(Setback::Passing(activity)))
}

/// Runs work that is usually instant, and says what it is only if it is not.
pub async fn slowly<T>(context: &Context, activity: &str, work: impl Future<Output = T>) -> T {
    let mut work = std::pin::pin!(work);
    match tokio::time::timeout(Duration::from_secs(3), &mut work).await {
        Ok(value) => value,
        Err(_) => {
            context.activity(activity);
            work.await
        }
    }
}
