//! Takes the copy into a trial, and back out of it on the same data.

use serde_json::{Value, json};

use super::steps::HostTrial;
use crate::{
    features::rehearsal::{
        Course, Halt, Kubelet, ORDER, Observation, RehearsedChange,
        compare::{self, CopyContents},
        copy::CopiedCluster,
    },
    host,
    model::text,
};

pub struct RehearsedTrial(pub HostTrial);

#[async_trait::async_trait]
impl RehearsedChange for RehearsedTrial {
    fn fingerprint(&self) -> Value {
        json!(["trial", Vec::from_iter(self.0.manifests.iter().map(|file| &file.pod))])
    }

    fn further_images(&self) -> Vec<&str> {
        vec![]
    }

    async fn make(
        &self,
        course: &Course<'_>,
        copy: &CopiedCluster,
        kubelet: &mut Kubelet<'_>,
        before: &CopyContents,
    ) -> Result<(), Halt> {
        let Self(trial) = self;
        let Course { sandbox, here, seen, .. } = course;
        let old = sandbox.look().await?.manifests;
        for file in &trial.manifests {
            sandbox.replace_manifest(file.component(), &host::manifest_text(&file.pod)?).await?;
        }
        kubelet.bring_up(&ORDER, copy).await?;
        here.context.activity("comparing the copy's objects");
        let during = CopyContents::read(course, copy, kubelet).await?;
        compare::compare(course, before, &during).await?;
        let others = before.served_otherwise(&during);
        if !others.is_empty() {
            let old = trial.from.minor_release();
            let message =
                format!("in the copy, the emulation differs from {old} in serving {}", text::list(others, 10));
            seen.add(Observation::warning(message, "do not use those until the trial is finished or rolled back"));
        }

        here.context.activity("rolling the copy's trial back");
        for (component, manifest) in &old {
            sandbox.replace_manifest(component, manifest).await?;
        }
        kubelet.bring_up(&ORDER, copy).await?;
        compare::compare_readable(before, &CopyContents::read(course, copy, kubelet).await?, seen);
        Ok(())
    }
}
