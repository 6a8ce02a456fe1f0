//! Shows the plans, and keeps them in the run folder with their surveys.

use super::{Recorder, Recording};
use crate::{
    evidence::redact_json,
    facts::Survey,
    history::Item,
    model::Event,
    plan::Plan,
    report::{self, Format},
    run::{Audience, redacted},
    steps::Laptop,
};

impl Audience for Recorder {
    fn notice(&self, message: String) {
        self.emit(Event::notice(message));
    }

    fn record(&self, plan: &Plan, survey: &Survey) {
        self.privacy.lock().learn(plan);
        // The first plan of an upgrade in hops foresees them all, so the later ones are kept beside it.
        if let Some(target) = plan.target.filter(|_| !plan.later.is_empty()) {
            self.first_hop.get_or_init(|| target);
        }
        let suffix = match (self.first_hop.get(), plan.target) {
            (Some(first), Some(target)) if *first != target => format!("-{target}"),
            _ => String::new(),
        };
        self.write(|folder| folder.save(&format!("survey{suffix}.json"), &redact_json(serde_json::to_value(survey)?)));
        self.write(|folder| folder.save(&format!("plan{suffix}.json"), &redacted(plan)));
        self.surveyed.call_once(|| self.chronicle.add(Item::versions(survey)));
    }

    fn show(&self, plan: &Plan) {
        let plan = redacted(plan);
        for finding in &plan.findings {
            self.emit(Event::Finding(finding.clone()));
        }
        let only_output = self.recording == Recording::Output;
        let text = if only_output || plan.is_blocked() {
            report::plan::findings(&plan.findings)
        } else {
            report::plan::render(&plan)
        };
        if text.is_empty() {
            return;
        }
        if self.reporter.format == Format::Text && !only_output {
            self.reporter.result(&text);
        } else {
            self.reporter.remark(&text);
        }
    }

    async fn agrees(&self, question: &str) -> bool {
        Laptop::confirm(self, question).await
    }

    fn record_afterwards(&self, survey: &Survey) {
        self.chronicle.add(Item::versions(survey));
    }
}
