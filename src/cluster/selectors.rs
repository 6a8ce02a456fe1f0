//! The inventory's pod selectors that select nothing.

use kube::{
    ResourceExt,
    core::{Selector, SelectorExt},
};

use super::{Cluster, pods, replicas::workload_name, trimmed::Pod, view::Store};
use crate::{facts::IdleSelector, model::consent::lasting_name};

impl Cluster {
    pub(super) fn idle_selectors(&self, all: &Store<Pod>) -> Vec<IdleSelector> {
        let Some(rules) = self.pod_rules.get() else { return vec![] };
        let mut idle = Vec::new();
        for (setting, selectors) in [("leave", &rules.leave), ("wait_for", &rules.wait_for)] {
            let is_idle = |selector: &&Selector| !all.all().any(|pod| selector.matches(pod.labels()));
            for text in selectors.0.iter().filter(is_idle).map(Selector::to_string) {
                idle.push(IdleSelector { setting: setting.into(), is_a_name: is_a_name(&text, all), text });
            }
        }
        idle
    }
}

/// A label key's prefix is a domain, and a namespace has no dot.
fn is_a_name(text: &str, all: &Store<Pod>) -> bool {
    let is_called = |name: &str| name.split_once('/').is_some_and(|(_, own)| own == text);
    match text.split_once('/') {
        _ if text.contains(['=', '!', ' ', ',']) => false,
        Some((prefix, _)) => !prefix.contains('.'),
        None => all.all().any(|pod| is_called(&pods::full_name(pod)) || is_called(lasting_name(&workload_name(pod)))),
    }
}
