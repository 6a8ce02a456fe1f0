//! What a run's last message says of the hosts that it has lost, or gone on without.

use std::collections::BTreeSet;

use super::Ending;
use crate::{
    engine::Lost,
    facts::Survey,
    model::{Next, Role, Verdict, text},
    plan::{Options, Plan},
};

/// Gathered over a run's phases.
#[derive(Default)]
pub struct Absent {
    lost: Vec<Lost>,
    /// The workers that were set aside before a phase began.
    out: BTreeSet<String>,
    dead: BTreeSet<String>,
}

impl Absent {
    pub fn note(&mut self, plan: &Plan, survey: &Survey, lost: &[Lost]) {
        // One that has come back for this phase has been caught up by it.
        self.lost.retain(|earlier| survey.host(&earlier.host.name).is_none());
        self.lost.extend_from_slice(lost);
        if !plan.stages.is_empty() {
            self.out.clone_from(&plan.set_aside.out);
            self.dead.clone_from(&plan.set_aside.lost);
        }
    }

    pub fn set_aside(&self) -> BTreeSet<String> {
        let in_the_run = self.lost.iter().filter(|lost| lost.is_set_aside).map(|lost| &lost.host.name);
        in_the_run.chain(&self.out).chain(&self.dead).cloned().collect()
    }

    pub fn add_to(&self, ending: &mut Ending, options: &Options) {
        for Lost { host, stranded, .. } in &self.lost {
            let Some(stranded) = stranded else { continue };
            let state = "is down: it does not answer, and its Node is not Ready";
            ending.message.push_str(&format!("\n{} {state}{}.", host.name, stranded.describe()));
        }
        let set_aside = self.set_aside();
        if !set_aside.is_empty() {
            let mut arguments = options.command.without(&["--restart"], &["--limit", "--exclude"]);
            arguments.extend(["--limit".into(), Vec::from_iter(set_aside.iter().cloned()).join(",")]);
            let (names, command) = (text::list(&set_aside, 20), options.command.with(&arguments));
            ending.message.push_str(&format!("\nThe run went on without {names}. To catch up later, run `{command}`."));
            ending.unfinished =
                Vec::from_iter(set_aside.into_iter().chain(ending.unfinished.drain(..)).collect::<BTreeSet<_>>());
        }
        if ending.verdict == Verdict::Failed {
            self.choose_next(ending, options);
        }
    }

    fn choose_next(&self, ending: &mut Ending, options: &Options) {
        if let Some(lost) = self.lost.iter().find(|lost| lost.host.is_control_plane() && lost.stranded.is_some()) {
            let name = &lost.host.name;
            ending.message.push_str(&format!(
                "\nIf {name} comes back, run the same command again. If it is gone for good, power it off and remove it."
            ));
            ending.next = Next::Instead(options.host_arguments("remove", name, &["--powered-off"]));
            return;
        }
        let workers = || self.lost.iter().filter(|lost| lost.host.role == Role::Worker);
        // A command about one host takes no --exclude.
        if workers().any(|lost| !lost.is_set_aside) && options.subject.is_none() {
            ending.next = Next::Without(workers().map(|lost| lost.host.name.clone()).collect());
        }
    }
}
