//! What Kubespray means by an Ansible inventory.

use std::{collections::BTreeSet, path::Path};

use indexmap::IndexMap;

use super::{
    ansible::{self, Groups, Resolved},
    kubespray_settings,
};
use crate::{
    inventory::Draft,
    model::{Host, InputError, Role, text},
};

const ROLES: [(Role, &[&str]); 3] = [
    (Role::ControlPlane, &["kube_control_plane", "kube-master"]),
    (Role::Worker, &["kube_node", "kube-node", "calico_rr", "calico-rr"]),
    (Role::Etcd, &["etcd"]),
];

/// Whether a file speaks of anything that upkeel would take from it.
pub fn may_matter(text: &str) -> bool {
    let groups = ROLES.iter().take(2).flat_map(|(_, names)| *names);
    groups.chain(&["[etcd", "ansible_", "$ANSIBLE_VAULT"]).any(|word| text.contains(word))
}

/// Variables that are left behind, and what takes their place.
const LEFT: [(&[&str], &str); 4] = [
    (
        &["ansible_password", "ansible_ssh_pass", "ansible_ssh_password"],
        "upkeel asks for it, or reads UPKEEL_SSH_PASSWORD",
    ),
    (
        &["ansible_become_password", "ansible_become_pass", "ansible_sudo_pass"],
        "upkeel asks for it, or reads UPKEEL_SUDO_PASSWORD",
    ),
    (&["ansible_become_method", "ansible_become_exe", "ansible_become_flags"], "upkeel uses plain sudo"),
    (&["ansible_connection"], "upkeel reaches every host over SSH"),
];

/// One host's variables, and where to say what is wrong with them.
struct Reading<'a> {
    variables: &'a Resolved<'a>,
    draft: &'a mut Draft,
}

impl Reading<'_> {
    /// The last of these names that is set, as with Ansible. A template is followed only if it is one plain variable.
    fn get(&mut self, names: &[&str]) -> Option<String> {
        let (name, value) = names.iter().rev().find_map(|name| Some((name, *self.variables.get(name)?)))?;
        let Some(value) = ansible::followed(self.variables, value) else {
            self.draft.note(format!("{name} is a template or is encrypted, so it was left out"));
            return None;
        };
        ansible::text(value).filter(|value| !value.is_empty())
    }

    fn host(&mut self, name: &str, role: Role) -> Result<Host, String> {
        let port = self.get(&["ansible_port", "ansible_ssh_port"]).map(|port| port.parse()).transpose();
        let port = port.map_err(|_| format!("the ansible_port of {name} is not a port"))?;
        let address = self.get(&["ansible_host", "ansible_ssh_host"]);
        let user = self.get(&["ansible_user", "ansible_ssh_user"]);
        for (names, instead) in LEFT {
            let usual = |name: &str| self.variables.get(name).is_none_or(|value| *value == "sudo" || *value == "ssh");
            for name in names.iter().filter(|name| !usual(name)) {
                self.draft.note(format!("{name} was not copied; {instead}"));
            }
        }
        Ok(Host { name: name.into(), role, address, port, user })
    }

    /// The jump host in the extra arguments for ssh. Any other option is named, without its value.
    fn jump(&mut self) -> Option<String> {
        let all =
            ["ansible_ssh_common_args", "ansible_ssh_extra_args"].map(|name| self.get(&[name]).unwrap_or_default());
        let mut words = shlex::split(&all.join(" ")).unwrap_or_default().into_iter();
        let mut jump = None;
        while let Some(word) = words.next() {
            let Some((flag, joined)) = word.split_at_checked(2).filter(|(flag, _)| flag.starts_with('-')) else {
                continue;
            };
            let value = if joined.is_empty() && matches!(flag, "-o" | "-J") {
                words.next().unwrap_or_default()
            } else {
                joined.into()
            };
            match (flag, value.split_once(['=', ' '])) {
                ("-J", _) => jump = Some(value),
                ("-o", Some((option, to))) if option.eq_ignore_ascii_case("ProxyJump") => jump = Some(to.into()),
                (_, option) => {
                    let option = option.filter(|_| flag == "-o").map_or(flag, |(option, _)| option);
                    self.draft
                        .note(format!("the ssh option {option} was left out; put it in your OpenSSH configuration"));
                }
            }
        }
        jump
    }
}

/// `folder` is the one that has `group_vars/`.
pub fn draft(path: &Path, folder: &Path, mut groups: Groups) -> Result<Draft, InputError> {
    let error = |why: String| InputError::file(path, why);
    // Kubespray makes this group at run time, and its variables are usually the cluster's.
    let nodes = ROLES.iter().take(2).flat_map(|(_, names)| names.iter().map(|name| (*name).to_owned()));
    groups.group("k8s_cluster").children.extend(nodes);
    groups.add_folders(folder)?;
    let variables = groups.resolved();
    let mut draft = Draft::default();
    let mut roles = IndexMap::new();
    for (role, names) in ROLES {
        for host in names.iter().flat_map(|name| groups.members(name)) {
            roles.entry(host).or_insert(role);
        }
    }
    let members: Vec<&str> =
        groups.members("etcd").into_iter().filter(|host| roles.get(host) == Some(&Role::Worker)).collect();
    if !members.is_empty() {
        draft.note(format!("listed only as workers, though in etcd too: {}; upkeel sees that on the hosts, and takes each alone, behind the quorum gate", text::list(members, 20)));
    }
    if roles.values().all(|role| *role != Role::ControlPlane) {
        return Err(
            error("it has no host in kube_control_plane or kube-master".into()).hint("give it Kubespray's inventory")
        );
    }
    let none = Resolved::new();
    let mut keys = BTreeSet::new();
    let mut jumps = BTreeSet::new();
    for (name, role) in &roles {
        let mut reading = Reading { variables: variables.get(name).unwrap_or(&none), draft: &mut draft };
        let host = reading.host(name, *role).map_err(error)?;
        keys.insert(reading.get(&["ansible_private_key_file", "ansible_ssh_private_key_file"]));
        jumps.insert(reading.jump());
        draft.hosts.push(host);
    }
    let mut bastions = groups.members("bastion");
    bastions.extend(groups.hosts().map(String::as_str).find(|host| *host == "bastion"));
    if let Some(name) = bastions.first() {
        let mut reading = Reading { variables: variables.get(name).unwrap_or(&none), draft: &mut draft };
        let Host { name, address, port, user, .. } = reading.host(name, Role::Worker).map_err(error)?;
        let address = address.unwrap_or(name);
        let address = if address.contains(':') { format!("[{address}]") } else { address };
        let user = user.map(|user| format!("{user}@"));
        let port = port.map(|port| format!(":{port}"));
        jumps = [Some(format!("{}{address}{}", user.unwrap_or_default(), port.unwrap_or_default()))].into();
    }
    for (what, values) in [("key", keys), ("jump", jumps)] {
        match Vec::from_iter(values).as_slice() {
            [None] => {}
            [Some(key)] if what == "key" && key.starts_with(['/', '~']) => draft.key(key.clone()),
            [Some(key)] if what == "key" => {
                draft.key(std::path::absolute(key).unwrap_or_default().display().to_string())
            }
            [Some(jump)] => draft.ssh.push(("jump", jump.clone())),
            _ => draft
                .note(format!("the hosts do not share one SSH {what}; set each one's in your OpenSSH configuration")),
        }
    }
    let idle: Vec<&String> =
        groups.hosts().filter(|host| !roles.contains_key(host.as_str()) && !bastions.contains(host.as_str())).collect();
    if !idle.is_empty() {
        draft.notes.push(format!("left out, for want of a role: {}", text::list(idle, 20)));
    }
    draft.notes.extend(groups.unread.iter().cloned());
    let hosts: Vec<_> = roles.iter().map(|(name, role)| (*role, variables.get(name).unwrap_or(&none))).collect();
    kubespray_settings::carry(&hosts, folder, &mut draft);
    Ok(draft)
}
