//! `tests/cluster/short/inventories.rs` holds the Ansible forms to Ansible itself.

use super::*;
use crate::inventory::{Inventory, MaxUnavailable};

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
        ("a.ini", "[kube_control_plane]\nm ansible_host='a b'", "has a space"),
        ("a.ini", "[a:children]\nb\n[b:children]\na\n[a]\nm", "no host in kube_control_plane"),
        ("a.yml", "all:\n  hosts: 'hunter2", "/a.yml:2: this is not an Ansible inventory"),
        ("a.yml", "all:\n  hosts: [hunter2]", "the `hosts` of all must be a map"),
        ("a.yml", "all:\n  hosts:\n\tm: {ansible_password: hunter2}", "/a.yml:3: this line has a tab"),
        ("a.yml", &format!("a: {}", "[".repeat(80) + &"]".repeat(80)), "deeper than the limit of 64 levels"),
        ("a.yml", &format!("a: {}", "[".repeat(9000)), "deeper than the limit of 64 levels"),
        (
            "a.yml",
            &(1..9).fold("a0: &a0 1".into(), |text: String, n| {
                format!("{text}\na{n}: &a{n} [{}]", format!("*a{},", n - 1).repeat(9))
            }),
            "past the limit of",
        ),
        ("a.yml", "all:\n  hosts:\n    m:\n      ansible_host:\u{a0}a", "/a.yml:4: this line has a no-break space"),
        ("a.yml", "plugin: aws_ec2", "it is a dynamic inventory"),
        ("a", "$ANSIBLE_VAULT;1.1", "it is encrypted"),
    ] {
        let error = imported(name, text).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_worker_that_is_in_etcd_too_gets_a_note() {
    let told = imported("hosts", "[kube_control_plane]\nm\n[kube_node]\nw1\nw2\n[etcd]\nm\nw2").unwrap();
    assert!(told.contains("though in etcd too: w2;"), "{told}");
}

const HOSTS: &str = "[kube_control_plane]\nm1\nm2\n[kube_node]\nw\n[etcd]\ne\n";

/// What becomes of Kubespray's inventory with these files beside it: the inventory that upkeel reads, and the notes.
fn with_variables(files: &[(&str, &str)]) -> (Inventory, String) {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [("inventory.ini", HOSTS)].iter().chain(files) {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    let draft = import(folder.path()).unwrap();
    let text = draft.render().unwrap();
    assert!(!format!("{text}{:?}", draft.notes).contains("hunter"));
    (Inventory::parse(&Source::new("i.toml", &text)).unwrap(), draft.notes.join("\n"))
}

fn cluster_wide(variables: &str) -> (Inventory, String) {
    with_variables(&[("group_vars/k8s_cluster/k8s-cluster.yml", variables)])
}

#[test]
fn kubespray_skips_the_addons_that_it_does_not_leave_to_kubeadm() {
    let both = "addon/coredns addon/kube-proxy";
    for (variables, skipped) in [
        ("", "addon/coredns"),
        ("kube_proxy_remove: yes", both),
        ("calico_bpf_enabled: true", both),
        ("calico_bpf_enabled: true\nkube_network_plugin: flannel", "addon/coredns"),
        ("kube_network_plugin: cilium\ncilium_kube_proxy_replacement: strict", both),
        ("kube_network_plugin: cilium\ncilium_kube_proxy_replacement: '{{ ours }}'\nours: 'True'", both),
        ("kube_network_plugin: cilium\ncilium_kube_proxy_replacement: partial", "addon/coredns"),
        ("kube_network_plugin: kube-router\nkube_router_run_service_proxy: true", both),
        ("kubeadm_init_phases_skip_default: []\nkube_proxy_remove: true", "addon/kube-proxy"),
        ("kubeadm_init_phases_skip: [bootstrap-token, show-join-command]\nkube_proxy_remove: true", "bootstrap-token"),
    ] {
        assert_eq!(cluster_wide(variables).0.kubeadm.skip_phases.join(" "), skipped, "{variables}");
    }
}

#[test]
fn kubesprays_settings_are_carried_from_wherever_ansible_takes_them() {
    let ini =
        format!("{HOSTS}[all:vars]\nkubeadm_ignore_preflight_errors=['Swap', \"Mem\"]\nserial=3\ndrain_retries=9");
    let (inventory, _) = with_variables(&[
        ("inventory.ini", &ini),
        ("group_vars/kube_control_plane.yml", "kubeadm_upgrade_auto_cert_renewal: false"),
        ("group_vars/all/drain.yml", "drain_timeout: 5m\ndrain_retries: 1"),
        ("group_vars/all/patches.yml", "kubeadm_patches: {enabled: true, source_dir: '{{ inventory_dir }}/ours'}"),
        ("host_vars/e", "serial: 7"),
        ("ours/etcd+merge.yaml", "{}"),
    ]);
    assert_eq!(inventory.kubeadm.ignore_preflight_errors, ["Swap", "Mem"]);
    assert_eq!(inventory.kubeadm.renew_certificates, Some(false));
    assert!(inventory.kubeadm.patches.unwrap().ends_with("ours"));
    assert_eq!(inventory.max_unavailable, MaxUnavailable::Hosts(3));
    assert_eq!(inventory.timeouts["drain"].0.as_secs(), 600);
    assert_eq!(cluster_wide("serial: 20%").0.max_unavailable, MaxUnavailable::Percent(20));
}

#[test]
fn every_upgrade_setting_that_stays_behind_is_named() {
    let variables = "kube_version: 1.32.3
etcd_version: 3.5.16
tls_min_version: VersionTLS13
kubeadm_init_phases_skip: \"{{ kubeadm_init_phases_skip_default + ['addon/kube-proxy'] }}\"
kubeadm_init_phases_skip_default: [addon/coredns, show-join-command]
kubeadm_upgrade_node_phases_skip_default: [preflight]
kubeadm_ignore_preflight_errors: [all]
kubeadm_upgrade_auto_cert_renewal: true
kube_cert_validity_period: 87600h
kubeadm_patches: [{target: etcd, patch: {metadata: {labels: {a: hunter2}}}}]
remove_anonymous_access: true
serial: 0
drain_timeout: 0s
drain_grace_period: 30
drain_pod_selector: app!=db
upgrade_node_confirm: true
upgrade_node_post_upgrade_pause_seconds: 60
upgrade_node_fail_if_drain_fails: false
upgrade_anything_newer: 1
system_upgrade: true
files_repo: https://me:hunter2@mirror.example";
    let (inventory, notes) =
        with_variables(&[("group_vars/all.yml", variables), ("host_vars/w.yml", "drain_retries: 9")]);
    assert_eq!(inventory.kubeadm.skip_phases, ["addon/coredns"]);
    assert!(inventory.kubeadm.ignore_preflight_errors.is_empty() && inventory.timeouts.is_empty());
    assert_eq!((inventory.kubeadm.renew_certificates, inventory.kubeadm.patches), (None, None));
    insta::assert_snapshot!(notes);
    for unused in ["kubeadm_patches: []", "kubeadm_patches: {enabled: false, source_dir: /}"] {
        let (inventory, notes) = cluster_wide(unused);
        assert!(inventory.kubeadm.patches.is_none() && !notes.contains("patches"), "{notes}");
    }
}

#[test]
fn a_clusterfiles_kubeadm_documents_in_either_spelling() {
    let text = "apiVersion: apps.sealos.io/v1beta1
kind: Cluster
spec: {hosts: [{ips: [192.0.2.1], roles: [master]}]}
---
kind: InitConfiguration
CertificateKey: hunter2
NodeRegistration: {IgnorePreflightErrors: [Swap]}
Patches: null
SkipPhases: [preflight, addon/kube-proxy]
---
kind: JoinConfiguration
nodeRegistration: {ignorePreflightErrors: [Swap, NumCPU]}
patches: {directory: /etc/kubernetes/patches}
skipPhases: ['{{ .Values.phase }}']
---
kind: ClusterConfiguration
DNS: {Disabled: true}
certificateValidityPeriod: 876000h
---
kind: KubeletConfiguration";
    insta::assert_snapshot!(imported("Clusterfile", text).unwrap());
}

/// The hosts of a folder with these files, as `name=address`, then the jump host, and the notes.
fn from_folder(files: &[(&str, &str)]) -> (String, String) {
    let (inventory, notes) = with_variables(&[&[("inventory.ini", "[kube_control_plane]\n# m9\n")], files].concat());
    let hosts =
        inventory.hosts.iter().map(|host| format!("{}={}", host.name, host.address.as_deref().unwrap_or_default()));
    (hosts.chain(inventory.ssh.jump).collect::<Vec<_>>().join(" "), notes)
}

#[test]
fn a_folders_inventories_are_merged_and_its_other_files_are_not_taken_for_hosts() {
    let (hosts, notes) = from_folder(&[
        ("00-addresses", "n ansible_host=192.0.2.3\nbastion ansible_host=192.0.2.9 ansible_user=ops"),
        (
            "a.ini",
            "[kube_control_plane] # a, b\nm ansible_host=\"192.0.2.1\"# Lee's\n[kube_node:children]\nrack\n[rack]\nw",
        ),
        ("a.ini.bak", "[kube_node]\ngone"),
        ("more/hosts.yaml", "kube_node: {hosts: n}\nrack: {hosts: {w: '', 12x: []}, note: 1}"),
        ("credentials/key.creds", "hunter2"),
        ("patches/etcd+merge.yaml", "apiVersion: v1\nmetadata: {labels: {a: b}}"),
    ]);
    assert_eq!(hosts, "m=192.0.2.1 n=192.0.2.3 w= 12x= ops@192.0.2.9");
    assert!(notes.contains("key.creds was not read as an inventory"), "{notes}");
}

#[test]
fn a_broken_inventory_in_a_folder_is_not_passed_over() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.ini"), HOSTS).unwrap();
    std::fs::write(folder.path().join("b.yml"), "kube_node: {hosts: {w2: ").unwrap();
    assert!(import(folder.path()).err().unwrap().to_string().contains("b.yml:1: "));
}

#[test]
fn no_variable_that_upkeel_has_no_use_for_stops_an_import() {
    let values = [
        "{9000: default/echo, true: 1, ~: 2, 1.5: 3}",
        "[.inf, -.inf, .nan, 1e999, 0o17, 017, 1_000, 12:30:45, 2027-01-09, 340282366920938463463374607431768211456]",
        "[!unsafe '{{ a }}', !!binary /w==, !!set {a, b}, !!str 1, !!omap [a: 1], !!float 1, !!timestamp 2027-01-09]",
        "{<<: [{a: 1}, {b: 2}], a: 3, a: 4}",
    ];
    for value in values {
        let variables = format!("unused: {value}\nserial: 3\n7: seven");
        assert_eq!(cluster_wide(&variables).0.max_unavailable, MaxUnavailable::Hosts(3), "{value}");
    }
}
