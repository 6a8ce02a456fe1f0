//! A sealed, throwaway copy of a control plane, which a job holds on that host. `sh/job.sh` builds it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use async_trait::async_trait;

use crate::{
    bundle::Patches,
    facts::{EtcdClient, Member},
    host::{Ahead, Claim, Copy, Error, Payload, Remote, decode, feature_script, with_etcd_client},
    model::Program,
    ssh::{self, Output, Process, Script, Transport, Tunnel},
};

/// What the copy is made from.
pub struct Original<'a> {
    pub etcd_bytes: u64,
    pub etcd: &'a EtcdClient,
    /// What the copy's one etcd member is called, and where its data goes.
    pub member: &'a Member,
    pub encryption: Option<&'a str>,
    /// The host's files and folders that must be there, beyond kubeadm's own.
    pub paths: BTreeSet<&'a str>,
    /// As the runtime holds them. The first has etcd's programs, or is `HOST`.
    pub images: Vec<&'a str>,
}

/// In the place of an image: the host's own programs.
pub const HOST: &str = "host";

/// A static pod's container.
pub struct Container {
    /// Its place among the original's images, or `None` for the host's programs.
    pub image: Option<usize>,
    pub mounts: Vec<Mount>,
    pub environment: Vec<String>,
    pub command: Vec<String>,
}

pub struct Mount {
    /// The `type` of its `hostPath`.
    pub kind: String,
    pub source: String,
    pub target: String,
    pub read_only: bool,
}

pub struct KubeadmRun<'a> {
    pub program: Copy<'a>,
    pub work: &'a str,
    pub configuration: String,
    pub stripped_flags: String,
    pub instance_socket: String,
    /// With these it only works ahead of a restart.
    pub ahead: Option<&'a Ahead>,
    pub patches: Patches,
    pub arguments: Vec<String>,
}

/// The copy at one moment.
#[derive(Default)]
pub struct Look {
    /// Each component's manifest, as text.
    pub manifests: BTreeMap<String, String>,
    /// The exit status of each run that has ended.
    pub ended: BTreeMap<String, u32>,
    pub ports: BTreeSet<u16>,
}

pub struct Sandbox {
    job: String,
    outside: Remote,
    /// Its scripts and tunnels all end inside the copy.
    pub inside: Remote,
}

impl Sandbox {
    /// `job` is the ID that the job is to be started under.
    pub fn new(remote: &Remote, job: &str) -> Self {
        let door = Door { job: job.into(), outside: remote.transport.clone() };
        Self { job: job.into(), outside: remote.clone(), inside: Remote::new(remote.host().clone(), Arc::new(door)) }
    }

    pub fn payload(&self, claim: &Claim, original: &Original) -> Result<Payload, Error> {
        let Original { etcd, member, .. } = original;
        let script = feature_script!("rehearsal/sh/job", after "runtime", after "processes", after "snapshot", own "rehearsal/sh/root", own "rehearsal/sh/images");
        let script = with_etcd_client(script, etcd)
            .set("job", &self.job)
            .set("own_generation", claim.generation)
            .set("etcd_bytes", original.etcd_bytes)
            .set("data", &member.data)
            .set("member", &member.name)
            .set("peer_urls", &member.peer_urls)
            .set("encryption", original.encryption.unwrap_or_default())
            .set("paths", Vec::from_iter(original.paths.clone()).join("\n"))
            .set("images", original.images.join("\n"));
        Payload::of(&script)
    }

    /// Keeps the copy for another minute and a half. Says whether it is ready to be used.
    pub async fn keep(&self) -> Result<bool, Error> {
        Ok(self.outside.call(&door(&self.job, "wanted")).await?.contains("sealed"))
    }

    /// Has the job end the copy, and then itself.
    pub async fn end(&self) -> Result<(), Error> {
        self.outside.call(&door(&self.job, "enough")).await.map(drop)
    }

    async fn ask(&self, arguments: &[&str]) -> Result<String, Error> {
        self.inside.call(&feature_script!("rehearsal/sh/sandbox", own "rehearsal/sh/root").args(arguments)).await
    }

    async fn start(&self, run: &str, script: &Script) -> Result<(), Error> {
        self.ask(&["start", run, &script.program(":")?]).await.map(drop)
    }

    /// `run` is a name that has not been used before.
    pub async fn start_container(&self, run: &str, container: &Container) -> Result<(), Error> {
        let image = container.image.map_or(HOST.into(), |index| index.to_string());
        let mut script = feature_script!("rehearsal/sh/pod", own "rehearsal/sh/root").args([run, &image]);
        for Mount { kind, source, target, read_only } in &container.mounts {
            script = script.args([kind, source, target]).arg(if *read_only { "ro" } else { "rw" });
        }
        self.start(run, &script.arg("--").args(&container.environment).arg("--").args(&container.command)).await
    }

    pub async fn start_kubeadm(&self, run: &str, call: &KubeadmRun<'_>) -> Result<(), Error> {
        let script = feature_script!("rehearsal/sh/kubeadm", after "programs", after "place", after "skipped-releases", after "kubeadm-ahead", own "rehearsal/sh/root");
        let script = call
            .ahead
            .unwrap_or(&Ahead::default())
            .tell(script)
            .set("supply", call.program.argument(Program::Kubeadm))
            .set("work", call.work)
            .set("configuration", &call.configuration)
            .set("stripped_flags", &call.stripped_flags)
            .set("instance_socket", &call.instance_socket)
            .args(call.patches.0.iter().flat_map(|(name, text)| [name, text]));
        self.start(run, &script.arg("--").args(&call.arguments)).await
    }

    /// Returns once the run has ended.
    pub async fn stop(&self, run: &str, gently: bool) -> Result<(), Error> {
        self.ask(&["stop", run, if gently { "TERM" } else { "KILL" }]).await.map(drop)
    }

    pub async fn log(&self, run: &str) -> Result<String, Error> {
        self.ask(&["log", run]).await
    }

    pub async fn look(&self) -> Result<Look, Error> {
        let mut look = Look::default();
        for line in self.ask(&["look"]).await?.lines() {
            match line.split(' ').collect::<Vec<_>>()[..] {
                ["manifest", component, text] => {
                    look.manifests.insert(component.into(), decode(text));
                }
                ["ended", run, status] => {
                    look.ended.insert(run.into(), status.parse().unwrap_or(1));
                }
                ["port", port, _] => look.ports.extend(port.parse::<u16>()),
                _ => {}
            }
        }
        Ok(look)
    }

    /// Points every kubeconfig at this URL, since no load balancer can be reached.
    pub async fn aim(&self, server: &str) -> Result<(), Error> {
        self.ask(&["aim", server]).await.map(drop)
    }

    pub async fn retag_etcd(&self, from: &str, to: &str) -> Result<(), Error> {
        self.ask(&["retag", from, to]).await.map(drop)
    }

    pub async fn place_rendered(&self, work: &str, components: &[&str]) -> Result<(), Error> {
        self.ask(&[&["place", work], components].concat()).await.map(drop)
    }

    pub async fn replace_manifest(&self, component: &str, text: &str) -> Result<(), Error> {
        self.ask(&["manifest", component, text]).await.map(drop)
    }

    /// The certificates in a PEM file, without any key.
    pub async fn certificate(&self, path: &str) -> Result<String, Error> {
        self.ask(&["certificate", path]).await
    }

    pub async fn mark(&self) -> Result<(), Error> {
        self.ask(&["mark"]).await.map(drop)
    }

    /// The host's files that were written since `mark`.
    pub async fn written(&self) -> Result<Vec<String>, Error> {
        Ok(self.ask(&["written"]).await?.lines().map(String::from).collect())
    }

    /// Each Helm release, with the API version and kind of its objects. Its values stay on the host.
    pub async fn helm_releases(&self, kubectl: &str) -> Result<BTreeMap<String, BTreeSet<(String, String)>>, Error> {
        Ok(helm_kinds(&self.ask(&["helm", kubectl]).await?))
    }
}

fn helm_kinds(listing: &str) -> BTreeMap<String, BTreeSet<(String, String)>> {
    let mut releases = BTreeMap::<String, BTreeSet<_>>::new();
    let mut object = BTreeMap::new();
    for line in listing.lines() {
        let [release, field, value] = line.split(' ').collect::<Vec<_>>()[..] else { continue };
        object.insert(field, value);
        if let (Some(version), Some(kind)) = (object.get("apiVersion"), object.get("kind")) {
            releases.entry(release.into()).or_default().insert((version.to_string(), kind.to_string()));
            object.clear();
        } else if field == "next" {
            object.clear();
        }
    }
    releases
}

impl Remote {
    /// Why the image's registry does not give it to this host, in ctr's words. It is empty if the registry does.
    pub async fn registry_refusal(&self, image: &str) -> Result<String, Error> {
        Ok(self.call(&feature_script!("rehearsal/sh/resolve", after "runtime").arg(image)).await?.trim().to_owned())
    }
}

fn door(job: &str, verb: &str) -> Script {
    feature_script!("rehearsal/sh/door").args([job, verb])
}

struct Door {
    job: String,
    outside: Arc<dyn Transport>,
}

#[async_trait]
impl Transport for Door {
    async fn call(&self, script: &Script, output: &mut Output<'_>) -> Result<(u32, String), ssh::Error> {
        self.outside.call(&door(&self.job, "run").arg(script.program(":")?), output).await
    }

    async fn start(&self, _: &Script) -> Result<Box<dyn Process>, ssh::Error> {
        Err(ssh::Error::Local("nothing is sent into the copy".into()))
    }

    async fn tunnel(&self, address: &str, port: u16) -> Result<Tunnel, ssh::Error> {
        let script = door(&self.job, "tunnel").arg(ssh::tunnel_script(address, port).program(":")?);
        self.outside.start(&script).await?.into_tunnel().await
    }

    async fn address(&self) -> String {
        self.outside.address().await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_is_paired_with_its_own_objects_version_in_either_order() {
        let listing = "a/x apiVersion v2\na/x next -\na/x kind Job\na/x apiVersion batch/v1\na/x next -\nb/y apiVersion v1\nb/y kind Pod";
        let pair = |version: &str, kind: &str| BTreeSet::from([(version.to_owned(), kind.to_owned())]);
        assert_eq!(
            helm_kinds(listing),
            [("a/x".into(), pair("batch/v1", "Job")), ("b/y".into(), pair("v1", "Pod"))].into()
        );
    }
}
