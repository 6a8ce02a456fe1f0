//! A control plane's copy of the runs' logs.

use crate::{
    facts::Lock,
    host::{Error, Remote, read_lock, script, value},
};

/// What a log says without being read whole.
#[derive(Clone)]
pub struct Listing {
    pub name: String,
    pub size: usize,
    pub first_line: String,
    pub last_line: String,
}

/// The run that has the lock.
pub struct Present {
    pub lock: Lock,
    /// The name of a log, and its steps in flight as JSON.
    pub waits: Option<(String, String)>,
    /// The seconds since those were written.
    pub age: u64,
}

impl Remote {
    /// Returns how long the log now is. That is less than `offset` if the host has missed a part.
    pub async fn write_log(
        &self,
        name: &str,
        offset: usize,
        text: &str,
        waits: &str,
        timings: &str,
    ) -> Result<usize, Error> {
        let size =
            self.once(&script!("history").args(["write", name]).arg(offset).args([text, waits, timings])).await?;
        size.trim().parse().map_err(|_| Error::Host("the log has no size".into()))
    }

    pub async fn list_logs(&self) -> Result<Vec<Listing>, Error> {
        let text = self.once(&script!("history").arg("list")).await?;
        let lines: Vec<&str> = text.lines().collect();
        let listing = |[about, first_line, last_line]: &[&str; 3]| {
            let (name, size) = about.strip_prefix("log ")?.rsplit_once(' ')?;
            let [name, first_line, last_line] = [name, first_line, last_line].map(String::from);
            Some(Listing { name, size: size.parse().ok()?, first_line, last_line })
        };
        Ok(lines.as_chunks().0.iter().filter_map(listing).collect())
    }

    pub async fn read_log(&self, name: &str, offset: usize) -> Result<String, Error> {
        self.once(&script!("history").args(["read", name]).arg(offset)).await
    }

    pub async fn present_run(&self) -> Result<Option<Present>, Error> {
        let text = self.once(&script!("history").arg("now")).await?;
        let waits = Some(value(&text, "log"))
            .filter(|log| !log.is_empty())
            .map(|log| (log.into(), value(&text, "waits").into()));
        let age = value(&text, "age").parse().unwrap_or(0);
        Ok(read_lock(value(&text, "silent"), &text).map(|lock| Present { lock, waits, age }))
    }
}
