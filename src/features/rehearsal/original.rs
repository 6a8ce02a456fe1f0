//! Brings a control plane all that every hop needs, and says what its copy is made from.

use std::collections::BTreeSet;

use super::{
    differences,
    observation::Halt,
    sandbox::{HOST, Original},
};
use crate::{
    facts::{COMPONENTS, HostFacts, Member},
    host::{Copy, Payload, TOP},
    model::{Archive, Artifact, Json, Program, split_image, stored_image},
    plan::Plan,
    steps::{Courier, HostStep, Steps, job, pull},
};

pub struct Supplies {
    /// The host as it is once it has them.
    pub facts: HostFacts,
    /// As the runtime holds them. The first is etcd's.
    images: Vec<String>,
    member: Member,
}

fn is_a_components(image: &str) -> bool {
    let name = split_image(image).0;
    name == "etcd" || COMPONENTS.contains(&name)
}

fn binary<'a>(hop: &'a Plan, facts: &HostFacts, program: Program) -> Option<&'a Artifact> {
    Some(&hop.bundle.contents.binary(program, &facts.arch)?.file)
}

impl Steps<'_> {
    pub(super) async fn supply_hops(&self, here: HostStep<'_>, further_images: &[&str]) -> Result<Supplies, Halt> {
        let context = here.context;
        let courier = Courier { relay: None };
        let mut facts = context.cancellable(here.host.facts()).await?;
        for hop in here.plan.hops() {
            let mut files = Vec::from_iter(binary(hop, &facts, Program::Kubeadm));
            files.extend(
                binary(here.plan, &facts, Program::Kubectl).filter(|_| !facts.programs.contains_key(&Program::Kubectl)),
            );
            let lacking = hop.bundle.contents.images(&facts.arch).filter(|(_, image)| {
                is_a_components(&image.name) && !facts.has_image(image) && !here.options.inventory.sources.pull
            });
            let archives: Vec<Archive> = lacking.map(|(archive, _)| archive.clone()).collect();
            files.extend(archives.iter().filter(|archive| archive.members.is_empty()).map(|archive| &archive.file));
            let layers: Vec<&Artifact> = archives.iter().flat_map(Archive::layers).collect();
            context.cancellable(courier.send(here, &files, &layers)).await?;
            let pulls =
                hop.pulls.get(here.host.name()).into_iter().flatten().any(|image| !facts.has_image_named(image));
            if !archives.is_empty() {
                job::run(here, &Payload::import(&archives, &[], &[])?, job::Extent::Aside).await?;
            }
            if pulls {
                pull::run(here, hop, job::Extent::Aside).await?;
            }
            if pulls || !archives.is_empty() {
                facts = context.cancellable(here.host.facts()).await?;
            }
        }
        let tools = here.plan.etcd_tools(here.host.name(), here.facts, here.survey);
        Supplies::new(facts, here.plan, further_images, tools)
    }
}

impl Supplies {
    /// `tools` is an image with etcd, for a cluster whose own is external.
    fn new(facts: HostFacts, plan: &Plan, further_images: &[&str], tools: Option<&str>) -> Result<Self, Halt> {
        let (etcd, member) = match facts.manifests.get("etcd") {
            Some(pod) => {
                let member =
                    pod.member.clone().ok_or_else(|| cannot("etcd keeps its data in a way that cannot be copied"))?;
                (facts.find_image(&pod.image).ok_or_else(|| cannot("the host lacks etcd's image"))?, member)
            }
            None => {
                let peer_urls = "http://127.0.0.1:2380".into();
                let member = Member { name: "copy".into(), peer_urls, data: format!("{TOP}/copied-etcd") };
                (tools.and_then(|image| facts.find_image(image)).unwrap_or(HOST), member)
            }
        };
        let mut names: BTreeSet<&str> = facts.manifests.values().map(|pod| pod.image.as_str()).collect();
        let listed = plan.hops().flat_map(|hop| &hop.images).map(String::as_str);
        names.extend(listed.chain(further_images.iter().copied()).filter(|name| is_a_components(name)));
        let others: BTreeSet<&str> =
            names.iter().filter_map(|name| facts.find_image(name)).filter(|held| *held != etcd).collect();
        let images = [etcd].into_iter().chain(others).map(String::from).collect();
        Ok(Self { facts, images, member })
    }

    pub fn original<'a>(&'a self, here: HostStep<'a>) -> Result<Original<'a>, Halt> {
        let inspection = here.survey.inspection.as_ref().ok_or_else(|| cannot("the cluster was not inspected"))?;
        let host = here.host.name();
        let volumes = differences::manifests(here.survey, host).flat_map(|pod| pod.items("/spec/volumes"));
        let mut paths: BTreeSet<&str> = volumes.filter_map(|volume| volume.text("/hostPath/path")).collect();
        paths.extend(self.facts.programs.values().map(|installed| installed.path.as_str()));
        paths.insert(here.survey.certificates_dir());
        Ok(Original {
            etcd_bytes: inspection.etcd.0.values().flatten().map(|member| member.size).max().unwrap_or(0),
            etcd: self.facts.etcd_client().ok_or_else(|| cannot("the way to etcd is not known"))?,
            member: &self.member,
            encryption: self.facts.manifests.get("kube-apiserver").and_then(|pod| pod.encryption.as_deref()),
            paths,
            images: self.images.iter().map(String::as_str).collect(),
        })
    }

    /// The image's place among the copy's.
    pub fn image(&self, name: &str) -> Result<usize, Halt> {
        let held = self.facts.find_image(name);
        let place = self.images.iter().position(|image| Some(image.as_str()) == held);
        place.ok_or_else(|| Halt::Cannot(format!("the copy lacks the image {}", stored_image(name))))
    }

    /// For external etcd: the image that a member is run from, if it is not the host's own, and its data folder.
    pub fn own_etcd(&self) -> Option<(Option<usize>, &str)> {
        let image = self.images.first().filter(|image| *image != HOST).map(|_| 0);
        (!self.facts.manifests.contains_key("etcd")).then_some((image, &self.member.data))
    }

    pub fn kubeadm<'a>(&self, hop: &'a Plan) -> Result<Copy<'a>, Halt> {
        match binary(hop, &self.facts, Program::Kubeadm) {
            Some(file) => Ok(Copy::Staged(file)),
            None if self.facts.installed(Program::Kubeadm) == hop.target => Ok(Copy::Installed),
            None => Err(cannot("the bundle has no kubeadm for this host")),
        }
    }

    /// Its path on the host.
    pub fn kubectl(&self, plan: &Plan) -> Option<String> {
        let installed = self.facts.programs.get(&Program::Kubectl).map(|installed| installed.path.clone());
        installed.or_else(|| Some(format!("{TOP}/stage/{}", binary(plan, &self.facts, Program::Kubectl)?.sha256)))
    }
}

fn cannot(why: &str) -> Halt {
    Halt::Cannot(why.into())
}
