//! Takes the secrets out of a run's events and plans, before anything shows or keeps them.

use std::collections::HashMap;

use crate::{
    evidence::{Redactor, redact},
    model::Event,
    plan::Plan,
};

/// Has a redactor for each host's output, since a key may span lines.
#[derive(Default)]
pub struct Redaction(HashMap<String, Redactor>);

impl Redaction {
    pub fn apply(&mut self, event: &mut Event) {
        match event {
            Event::StepOutput { host, line, .. } => {
                *line = self.0.entry(host.clone()).or_default().line(line);
            }
            Event::StepFinished { host, last_lines, message, .. } => {
                // The lines may start in the middle of a key, so they are those that were redacted as a stream.
                let mut stream = self.0.remove(host).unwrap_or_default();
                *last_lines = stream.recent(last_lines.len());
                *message = redact(message);
            }
            Event::Notice { message } | Event::Question { message } => *message = redact(message),
            Event::Finding(finding) => redact_each([&mut finding.message, &mut finding.fix]),
            Event::StepProgress { activity, .. } | Event::StepWaiting { activity, .. } => *activity = redact(activity),
            Event::Diagnosis { diagnosis, .. } => redact_each([&mut diagnosis.cause, &mut diagnosis.evidence]),
            Event::RunFinished { message, next, .. } => redact_each(next.iter_mut().chain([message])),
            Event::RunStarted { .. }
            | Event::StageStarted { .. }
            | Event::StageProgress { .. }
            | Event::PodEvicted { .. }
            | Event::WorkloadRestored { .. }
            | Event::StepStarted { .. } => {}
        }
    }
}

fn redact_each<'a>(texts: impl IntoIterator<Item = &'a mut String>) {
    for text in texts {
        *text = redact(text);
    }
}

pub fn redacted(plan: &Plan) -> Plan {
    let mut plan = plan.clone();
    redact_each(plan.findings.iter_mut().flat_map(|finding| [&mut finding.message, &mut finding.fix]));
    plan
}
