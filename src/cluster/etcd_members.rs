//! Takes a member out of an etcd that kubeadm runs.

use serde_json::{Value, json};

use super::{Cluster, Endpoint, Error, Pending, WRITE_TIME};

impl Cluster {
    /// One try. It waits while the other members would have no quorum.
    pub async fn remove_etcd_member(&self, id: &str) -> Result<Pending, Error> {
        let etcd = self.etcd().await;
        let Some(view) = etcd.view().filter(|view| view.has_leader) else {
            return Ok(Some("waiting for etcd to have a leader".into()));
        };
        if !view.members.contains_key(id) {
            return Ok(None);
        }
        if let Some(why) = etcd.objection_to_removing(id) {
            return Ok(Some(format!("waiting because {why}")));
        }
        let answers = || etcd.0.iter().filter_map(|(place, answer)| Some((place, answer.as_ref().ok()?)));
        let stays = answers().find(|(_, member)| member.id != id && member.has_leader && view.votes(&member.id));
        let Some((place, successor)) = stays else { return Ok(Some("waiting for another etcd member".into())) };
        // The others would otherwise have to notice that their leader has gone, and take no write until then.
        if let Some((leader, _)) = answers().find(|(_, member)| member.id == id && member.leads) {
            self.change_etcd(leader, "/v3/maintenance/transfer-leadership", json!({"targetID": successor.id})).await?;
        }
        self.change_etcd(place, "/v3/cluster/member/remove", json!({"ID": id})).await.map(|()| None)
    }

    /// etcd refuses a change of members until the others have been connected for some seconds, so every error passes.
    async fn change_etcd(&self, place: &str, path: &str, body: Value) -> Result<(), Error> {
        let fence = self.fence.get().ok_or_else(|| Error::lasting("etcd cannot be changed without the lock"))?;
        let endpoint: &Endpoint = self.etcd.at(place).ok_or_else(|| Error::lasting("etcd's members have changed"))?;
        let body = &body.to_string();
        let request = |client: kube::Client| async move {
            let request = http::Request::post(path).body(body.clone().into_bytes());
            client.request::<Value>(request.map_err(kube::Error::HttpError)?).await
        };
        let answer = endpoint.ask_once(Some(fence), WRITE_TIME, request).await;
        answer.map(drop).map_err(|error| Error::passing(format!("etcd on {place}: {error}")))
    }
}
