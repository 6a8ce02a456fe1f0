use std::{fmt, path::Path};

/// A mistake in a file or on the command line. Nothing has been changed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InputError {
    /// `file` or `file:line`, when the mistake is in a file.
    pub place: Option<String>,
    pub message: String,
    pub hint: Option<String>,
}

impl InputError {
    pub fn new(message: impl fmt::Display) -> Self {
        Self { place: None, message: message.to_string(), hint: None }
    }

    pub fn file(path: &Path, message: impl fmt::Display) -> Self {
        Self { place: Some(path.display().to_string()), ..Self::new(message) }
    }

    pub fn line(path: &Path, line: usize, message: impl fmt::Display) -> Self {
        Self { place: Some(format!("{}:{line}", path.display())), ..Self::new(message) }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}

impl fmt::Display for InputError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(place) = &self.place {
            write!(f, "{place}: ")?;
        }
        f.write_str(&self.message)?;
        self.hint.iter().try_for_each(|hint| write!(f, "\n  hint: {hint}"))
    }
}

/// Why a step did not succeed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// It went wrong by itself.
    Failed(String),
    /// The cause is on the laptop or in the cluster at large, so the host's logs have nothing to add.
    OffHost(String),
    /// Its time ran out. The text says how it ended and what state it left, and may be empty.
    TimedOut(String),
    /// It was asked to stop, and did. The text is as for `TimedOut`.
    Stopped(String),
}

impl Failure {
    /// Adds what state the step left the host in.
    pub fn and(self, more: impl fmt::Display) -> Self {
        let join = |text: String| if text.is_empty() { more.to_string() } else { format!("{text}; {more}") };
        match self {
            Self::Failed(text) => Self::Failed(join(text)),
            Self::OffHost(text) => Self::OffHost(join(text)),
            Self::TimedOut(text) => Self::TimedOut(join(text)),
            Self::Stopped(text) => Self::Stopped(join(text)),
        }
    }

    pub fn text(&self) -> &str {
        let (Self::Failed(text) | Self::OffHost(text) | Self::TimedOut(text) | Self::Stopped(text)) = self;
        text
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::OffHost(error.to_string())
    }
}

impl From<super::TakenOver> for Failure {
    fn from(error: super::TakenOver) -> Self {
        Self::OffHost(error.to_string())
    }
}

/// An answer, or why there is none.
pub type Answer<T> = Result<T, String>;
