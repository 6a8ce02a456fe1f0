//! `tests/cluster/short/inventories.rs` holds the Ansible forms to Ansible itself.

use super::*;

fn imported(name: &str, text: &str) -> Result<String, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), text).unwrap();
    let told = import(&folder.path().join(name)).and_then(|draft| Ok(draft.render()? + &draft.notes.join("\n")));
    let told = told.map_err(|error| error.to_string().replace(&*folder.path().to_string_lossy(), ""));
    assert!(!format!("{told:?}").contains("hunter"), "{told:?}");
    told
}

#[test]
fn a_clusterfile() {
    let text = "apiVersion: apps.sealos.io/v1beta1
kind: Cluster
metadata: {name: shop}
spec:
  image: ['labring/kubernetes:v1.32.3']
  ssh:
    passwd: hunter2
    pkPasswd: {{ .Values.phrase }}
    pk: /no/such/key
  {{- if .Values.hosts }}
  hosts:
  - {ips: ['192.0.2.9', '192.0.2.3:22'], roles: [node, amd64], ssh: {user: ops, port: 2222}}
  - {ips: ['192.0.2.3:22', '192.0.2.3:23', '[fd00::1]:22'], roles: [master, arm64]}
  - {ips: [192.0.2.50], roles: [registry]}
  {{- end }}
---
{apiVersion: kubeadm.k8s.io/v1beta3, kind: ClusterConfiguration}";
    insta::assert_snapshot!(imported("Clusterfile", text).unwrap());
    assert!(imported("c", &text.replace("192.0.2.9", "{{ env \"A\" }}")).unwrap_err().contains("come from a template"));
}

#[test]
fn a_kubespray_inventory_with_what_cannot_be_carried_over() {
    let text = "[kube_control_plane]
m1 ansible_host='{{ ip }}' ip=192.0.2.1 ansible_ssh_pass=hunter2 ansible_connection=local
m2 ansible_host=\"{{ lookup('env', 'A') }}\" ansible_user='{{ ansible_ssh_pass }}' ansible_ssh_pass=hunter2
[bastion]
jump ansible_host=192.0.2.200 ansible_user=me ansible_port=2022
[all]
idle
[all:vars]
ansible_ssh_common_args='-o ProxyCommand=\"sshpass -p hunter2 ssh -W %h:%p x\"'";
    insta::assert_snapshot!(imported("hosts", text).unwrap());
    let vaulted =
        "kube_control_plane:\n hosts:\n  m:\n   ansible_become_pass: !vault |\n    $ANSIBLE_VAULT;1.1;AES256\n    00";
    assert!(imported("hosts", vaulted).unwrap().contains("ansible_become_pass was not copied"));
}

#[test]
fn a_mistake_is_named_without_quoting_the_line() {
    for (name, text, expected) in [
        ("a.ini", "[kube_control_plane]\nm ansible_password='hunter2", "/a.ini:2: a quote is never closed"),
        ("a.ini", "[kube_control_plane]\nm ansible_password hunter2", "/a.ini:2: every word after the host"),
        ("a.ini", "[kube_control_plane]\nm[0:999999]", "more than 20000 hosts"),
        ("a.ini", "[kube_control_plane]\nm ansible_host='a b'", "is not a host name"),
        ("a.ini", "[a:children]\nb\n[b:children]\na\n[a]\nm", "no host in kube_control_plane"),
        ("a.yml", "all:\n  hosts: hunter2", "/a.yml:2: this is not an Ansible inventory"),
        ("a", "$ANSIBLE_VAULT;1.1", "it is encrypted"),
    ] {
        let error = imported(name, text).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}
