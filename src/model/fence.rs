/// Another run has taken the lock.
#[derive(Clone, Debug, thiserror::Error)]
#[error("this run has lost the lock to {0}")]
pub struct TakenOver(pub String);

/// Asked before every change, so that a laptop that slept through a takeover does no harm.
#[async_trait::async_trait]
pub trait Fence: Send + Sync {
    /// Returns once the lock is known to be ours right now.
    async fn check(&self) -> Result<(), TakenOver>;
}
