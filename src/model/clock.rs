//! Durations, and time that passes only while the laptop is awake.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder, Retryable};

const LONGEST: Duration = Duration::from_secs(30 * 24 * 3600);

pub fn parse(text: &str) -> Result<Duration, String> {
    // `15M` would be months.
    match humantime::parse_duration(&text.trim().to_lowercase()) {
        Ok(duration) if (Duration::from_secs(1)..=LONGEST).contains(&duration) => Ok(duration),
        Ok(_) => Err(format!("{text:?} is not between one second and 30 days")),
        Err(_) => Err(format!("{text:?} is not a duration with a unit")),
    }
}

/// `20m`, `1m30s`, `4s`.
pub fn show(duration: Duration) -> String {
    humantime::format_duration(Duration::from_secs(duration.as_secs())).to_string().replace(' ', "")
}

/// Rounded up, as befits a guess: `45s`, `12m`.
pub fn roughly(duration: Duration) -> String {
    let seconds = duration.as_secs();
    show(Duration::from_secs(seconds.min(u32::MAX.into()).next_multiple_of(if seconds < 60 { 5 } else { 60 })))
}

/// Sleeps in short ticks, so that a suspension of any length counts as one tick.
pub async fn awake_for(duration: Duration) {
    let mut left = duration;
    while !left.is_zero() {
        let tick = left.min(Duration::from_secs(1));
        tokio::time::sleep(tick).await;
        left -= tick;
    }
}

/// Gives `work` that much waking time.
pub async fn within<T>(duration: Duration, work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        value = work => Some(value),
        () = awake_for(duration) => None,
    }
}

/// How long to go on trying something that fails for a passing reason.
#[derive(Clone, Copy, Debug)]
pub enum Patience {
    Tries(usize),
    /// The pauses between tries add up to this much waking time at most.
    Pauses(Duration),
    /// For as long as the caller waits.
    Endless,
}

/// Tries again after each error that is `passing`.
pub async fn retry<T, E, F: Future<Output = Result<T, E>>>(
    patience: Patience,
    passing: impl FnMut(&E) -> bool,
    attempt: impl FnMut() -> F,
) -> Result<T, E> {
    // Boxed, because these nest, and the compiler limits how deep a future may be.
    Box::pin(attempt.retry(pauses(patience)).sleep(awake_for).when(passing)).await
}

/// The pauses between tries. They double from an eighth of a second to five, with jitter.
pub fn pauses(patience: Patience) -> ExponentialBackoff {
    let pauses = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(125))
        .with_max_delay(Duration::from_millis(2500))
        .with_jitter()
        .without_max_times();
    let limited = match patience {
        Patience::Tries(count) => pauses.with_max_times(count.saturating_sub(1)),
        Patience::Pauses(total) => pauses.with_total_delay(Some(total)),
        Patience::Endless => pauses,
    };
    limited.build()
}

/// Measures time that goes on while the laptop sleeps, as it does for the cluster.
#[derive(Clone, Copy, Debug)]
pub struct Stopwatch {
    wall: std::time::SystemTime,
    steady: tokio::time::Instant,
}

impl Stopwatch {
    pub fn start() -> Self {
        Self { wall: std::time::SystemTime::now(), steady: tokio::time::Instant::now() }
    }

    /// The steady clock may stop in a sleep and the wall clock may be set back, so the longer reading counts.
    pub fn elapsed(&self) -> Duration {
        self.wall.elapsed().unwrap_or_default().max(self.steady.elapsed())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_suspension_does_not_use_up_a_timeout() {
        let timer = tokio::spawn(awake_for(Duration::from_secs(10)));
        tokio::task::yield_now().await;
        tokio::time::advance(Duration::from_secs(3600)).await;
        let woke = tokio::time::Instant::now();
        timer.await.unwrap();
        assert_eq!(woke.elapsed().as_secs(), 9);
    }

    #[test]
    fn durations_need_a_unit_and_a_sane_size() {
        assert_eq!(parse("1m 30s").map(show), Ok("1m30s".into()));
        for text in ["15", "0s", "-1m", "999999999years"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
