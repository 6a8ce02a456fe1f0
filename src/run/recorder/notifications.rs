//! Passes a run's events to the inventory's `[notify]` command.

use std::{path::Path, sync::Arc};

use serde_json::json;

use super::Recorder;
use crate::{model::Event, report, run::notifier::Notifier};

impl Recorder {
    pub fn start_notifying(self: &Arc<Self>, command: &str, folder: &Path) {
        let recorder = self.clone();
        // Not an event, since it may come after the run's last.
        let complain = move |message: String| recorder.reporter.remark(&message);
        *self.notifier.lock() = Some(Notifier::start(command.into(), folder.into(), complain));
    }

    pub async fn finish_notifying(&self) {
        let notifier = self.notifier.lock().take();
        if let Some(notifier) = notifier {
            notifier.finish().await;
        }
    }

    pub(super) fn notify(&self, event: &Event) {
        if let Some(notifier) = self.notifier.lock().as_ref().filter(|_| Notifier::wants(event)) {
            let mut message = serde_json::to_value(report::Stamped::now(event)).unwrap_or_default();
            let text = format!("upkeel {} on {}: {}", self.command, self.cluster, report::headline(event));
            let about = json!({"cluster": self.cluster, "run": self.run, "admin": self.admin, "text": text});
            json_patch::merge(&mut message, &about);
            notifier.send(message);
        }
    }
}
