//! Which Nodes are down. A large cluster is listed once, and from then on only asked what has changed.

use std::collections::BTreeSet;

use futures::TryStreamExt;
use k8s_openapi::api::core::v1::Node;
use kube::{
    Api, ResourceExt,
    api::{ListParams, WatchEvent, WatchParams},
};
use tokio::{sync::Mutex, time::Instant};

use super::{Cluster, Error, drain, pods};

/// A watch takes a second, and listing this many takes less.
const FEW: usize = 10;

#[derive(Default)]
pub struct Down(Mutex<View>);

#[derive(Default)]
struct View {
    down: BTreeSet<String>,
    /// The version to watch from.
    version: Option<String>,
    asked: Option<Instant>,
}

impl View {
    fn note(&mut self, node: &Node) {
        match pods::node_is_ready(node) || node.annotations().contains_key(drain::EVICTED) {
            true => self.down.remove(&node.name_any()),
            false => self.down.insert(node.name_any()),
        };
    }
}

impl Cluster {
    /// The Nodes that are not Ready now, other than those that upkeel is working on. Callers share one answer.
    pub async fn nodes_down(&self) -> Result<BTreeSet<String>, Error> {
        let wanted = Instant::now();
        let mut view = self.nodes_down.0.lock().await;
        if view.asked.is_none_or(|asked| asked < wanted) {
            let asked = Instant::now();
            if !self.catch_up(&mut view).await {
                let (mut fresh, mut count) = (View::default(), 0);
                let visit = |node: Node| {
                    fresh.note(&node);
                    count += 1;
                };
                let version = self.pages(ListParams::default(), visit).await?;
                *view = View { version: version.filter(|_| count > FEW), ..fresh };
            }
            view.asked = Some(asked);
        }
        Ok(view.down.clone())
    }

    /// False if the changes since last time are not to be had.
    async fn catch_up(&self, view: &mut View) -> bool {
        let Some(version) = &view.version.take() else { return false };
        let changes = self.read(|client| async move {
            Api::<Node>::all(client)
                .watch(&WatchParams::default().timeout(1), version)
                .await?
                .try_collect::<Vec<_>>()
                .await
        });
        let (Ok(changes), mut version) = (changes.await, Some(version.clone())) else { return false };
        for change in changes {
            match change {
                WatchEvent::Added(node) | WatchEvent::Modified(node) => {
                    view.note(&node);
                    version = node.resource_version();
                }
                WatchEvent::Bookmark(mark) => version = Some(mark.metadata.resource_version),
                WatchEvent::Deleted(_) | WatchEvent::Error(_) => return false,
            }
        }
        view.version = version;
        true
    }
}
