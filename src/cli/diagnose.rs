//! `upkeel diagnose`

use std::path::{Path, PathBuf};

use serde_json::json;

use super::Exit;
use crate::{
    evidence,
    model::{InputError, Verdict},
    report::{self, Format, Reporter},
    store,
};

#[derive(clap::Args)]
pub struct Args {
    /// A run folder, a host's evidence folder, any saved log, or - for standard input
    path: PathBuf,
    /// The form of the results on standard output
    #[arg(long, value_enum, default_value_t)]
    output: Format,
}

pub fn run(Args { path, output }: Args) -> Exit {
    let path = if path == Path::new("-") { "/dev/stdin".into() } else { path };
    let hosts =
        store::read_evidence(&path).map_err(|error| InputError::file(&path, format!("cannot read it: {error}")))?;
    if hosts.is_empty() {
        return Err(InputError::file(&path, "there is no evidence here").hint("`upkeel logs` collects some"));
    }
    let diagnoses = hosts.into_iter().map(|(host, mut pieces)| {
        for (_, text) in &mut pieces {
            *text = evidence::redact(text);
        }
        (host, evidence::diagnose(&pieces))
    });
    let reporter = Reporter::new(output, false);
    match output {
        Format::Json => {
            let rows = diagnoses.map(|(host, found)| json!({"host": host, "cause": found.cause, "evidence": found.evidence, "fix": found.fix}));
            reporter.json(&json!({"diagnoses": rows.collect::<Vec<_>>()}));
        }
        Format::Text => diagnoses.for_each(|(host, found)| reporter.result(&report::diagnosis(&host, &found))),
    }
    Ok(Verdict::Done)
}
