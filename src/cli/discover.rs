//! `upkeel inventory discover`

use std::{collections::BTreeSet, path::PathBuf, time::Duration};

use super::args::Common;
use crate::{
    inventory::{Draft, Inventory},
    model::{Answer, Host, InputError, Role, source::Source, text},
    report::Format,
    run::{Connections, Recording},
    ssh, survey,
};

#[derive(clap::Args)]
pub struct Args {
    /// A control plane, as you would give it to ssh: [USER@]HOST. It becomes master0
    ssh_host: String,
    /// An OpenSSH configuration file, as with `ssh -F`
    #[arg(short = 'F', long, value_name = "FILE")]
    ssh_config: Option<PathBuf>,
    /// The SSH port
    #[arg(short, long)]
    port: Option<u16>,
    /// A jump host, as with `ssh -J`
    #[arg(short = 'J', long, value_name = "HOST")]
    jump: Option<String>,
}

pub async fn draft(Args { ssh_host, ssh_config, port, jump }: Args) -> Result<Answer<Draft>, InputError> {
    let (user, name) = ssh_host.rsplit_once('@').map_or((None, &*ssh_host), |(user, name)| (Some(user.into()), name));
    let first = Host { name: name.into(), role: Role::ControlPlane, address: None, port, user };
    let mut draft = Draft { hosts: vec![first.clone()], ..Draft::default() };
    draft
        .ssh
        .extend(ssh_config.map(|path| ("config", std::path::absolute(&path).unwrap_or(path).display().to_string())));
    draft.ssh.extend(jump.map(|jump| ("jump", jump)));
    let inventory = Inventory::parse(&Source::new("discover.toml", &draft.render()?))?;
    let connections =
        Common::whole(PathBuf::new(), Format::Text).connect(&inventory, "discover", Recording::Nothing)?;
    Ok(add_the_others(&connections, &inventory, &first, &mut draft).await.map(|()| draft))
}

async fn add_the_others(
    connections: &Connections,
    inventory: &Inventory,
    first: &Host,
    draft: &mut Draft,
) -> Answer<()> {
    let mut survey = survey::hosts(connections.fleet.values()).await;
    connections.survey_cluster(inventory, &mut survey, survey::Reach::Api, Duration::ZERO).await;
    let facts =
        survey.hosts.values().next().ok_or("")?.as_ref().map_err(|why| format!("{}; {}", why.message, why.fix))?;
    if !facts.manifests.contains_key("kube-apiserver") {
        return Err(format!("{} is not a control plane of a kubeadm cluster", first.name));
    }
    let cluster = survey.cluster.as_ref()?;
    let resolver = ssh::Resolver::new(inventory.ssh.clone());
    let resolve = async |host: &Host| resolver.resolve(host).await.map_err(|error| error.to_string());
    let own = resolve(first).await?;
    // The others are reached by the kind of address that this one was.
    let outside = survey.node(&first.name).is_some_and(|node| node.external_address.as_ref() == Some(&own.address));
    let mut others: Vec<(Role, String, Option<String>)> = Vec::new();
    for (name, node) in cluster.nodes.iter().filter(|(name, _)| facts.node_name.as_ref() != Some(name)) {
        let role = if node.components.contains_key("kube-apiserver") { Role::ControlPlane } else { Role::Worker };
        let address = node.external_address.clone().filter(|_| outside).or(node.internal_address.clone());
        others.push((role, name.clone(), address));
    }
    let taken: BTreeSet<&String> =
        cluster.nodes.iter().flat_map(|(name, node)| node.internal_address.iter().chain([name])).collect();
    let servers = facts.etcd_client().filter(|_| cluster.external_etcd).into_iter().flat_map(|client| &client.servers);
    let servers =
        servers.filter_map(|url| Some(url.parse::<http::Uri>().ok()?.host()?.trim_matches(['[', ']']).to_owned()));
    let servers: BTreeSet<String> =
        servers.filter(|host| !taken.contains(host) && !host.starts_with("127.") && host != "localhost").collect();
    others.extend(servers.into_iter().map(|host| (Role::Etcd, host, None)));
    let mut strangers = Vec::new();
    let mut known = 0;
    for (role, name, address) in others {
        let bare = Host { name, role, address: None, port: first.port, user: first.user.clone() };
        // Nothing that the cluster says reaches ssh before it is known to be a host name.
        Draft { hosts: vec![Host { role: Role::ControlPlane, ..bare.clone() }], ..Draft::default() }
            .render()
            .map_err(|error| error.message)?;
        let theirs = resolve(&bare).await?;
        // A name that the OpenSSH configuration knows is left to it. Any other is reached as the first host is.
        draft.hosts.push(if theirs.address.eq_ignore_ascii_case(&bare.name) {
            let port = bare.port.or((theirs.port != own.port).then_some(own.port));
            let user = bare.user.clone().or((theirs.user != own.user).then(|| own.user.clone()));
            strangers.push(theirs);
            Host { address, port, user, ..bare }
        } else {
            known += 1;
            bare
        });
    }
    if let Some(theirs) = strangers.first() {
        let (key, jump, proxied) = own.beyond(theirs);
        if let Some(key) = key {
            draft.key(key.display().to_string());
        }
        match jump {
            Some(jump) if known == 0 => draft.ssh.push(("jump", jump)),
            jump if jump.is_some() || proxied => {
                draft.note(format!("{} is reached through a proxy that the other hosts are not set to use", first.name))
            }
            _ => {}
        }
    }
    draft.notes.extend(
        (!cluster.virtual_nodes.is_empty())
            .then(|| format!("left out, as virtual Nodes: {}", text::list(cluster.virtual_nodes.keys(), 20))),
    );
    Ok(())
}
