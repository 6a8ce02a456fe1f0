//! Inventories that upkeel writes: from a live cluster, and from Ansible's, judged by Ansible itself.

use serde_json::{Value, json};

use crate::harness::{
    lab::{Lab, NEW, attempt, home, release, shell},
    run::upkeel,
};

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn two_commands_lead_from_nothing_to_a_plan() {
    let lab = Lab::shared();
    // Only the first host is in the configuration, and under another name.
    let own = format!("IdentityFile {0}/id_ed25519\nHost *\nUserKnownHostsFile {0}/known_hosts", home().display());
    let config = lab.write("config", &format!("Host boss\nHostName 10.77.0.10\nUser ops\n{own}"));
    let found = lab.upkeel(&["inventory", "discover", "-F", &config, "boss"]).exits(0).stdout;
    assert!(found.contains(r#"{ host = "worker0", address = "10.77.0.20", user = "ops" }"#), "{found}");
    lab.upkeel(&["plan", "-i", &lab.write("found.toml", &found), "--to", NEW, "--bundle", &release()])
        .exits(0)
        .says("boss: gate, drain, kubeadm-apply");
    lab.on("master0", "rm -r /var/lib/upkeel/stage");
    lab.upkeel(&["inventory", "discover", "-F", &config, "-J", "boss", "root@10.77.0.20"]).exits(1);
}

const INI: &str = r#"
spare ansible_host=192.0.2.99
[all]
cp-b ansible_host=192.0.2.2 ip=192.0.2.102 # the first
cp-a:2201 ansible_ssh_host="192.0.2.1" ansible_become_password='hunter 2'
[all:vars]
ansible_user = 'everyone'
ansible_port=22 # usual
; a comment
[kube_control_plane]
cp-b
cp-a
[kube_node:children]
rack
gpus
[kube_node]
cp-a
[kube_node:vars]
ansible_user=nodes
[gpus]
gpu[a:c] ansible_port=2222
[rack]
r[1:2]-n[08:12:2]
gpua
[rack:vars]
ansible_user=racked
[etcd:children]
kube_control_plane
[etcd]
[fd00::5]:23
[calico_rr]
"#;

const YAML: &str = "
all:
  vars: {ansible_user: everyone, ansible_password: hunter 2}
  hosts:
    zeta: &shared {ansible_host: 192.0.2.3, ansible_port: '2200'}
    alpha: {<<: *shared, ansible_host: 192.0.2.4, ansible_user: own}
  children:
    kube-master: {hosts: {zeta: , alpha: }}
    k8s-cluster:
      vars: {ansible_user: cluster}
      children:
        kube-master:
        kube-node: {hosts: {'w[9:11]': , alpha: }}
    calico-rr: {hosts: {reflector: }}
    etcd: {hosts: {}}
";

/// The hosts as Ansible sees them, in the shape of `inventory show`.
fn by_ansible(list: &Value, groups: &[Vec<String>; 3]) -> Value {
    let mut hosts: Vec<Value> = Vec::new();
    for (role, names) in ["control-plane", "worker", "etcd"].iter().zip(groups) {
        for name in names {
            let own = &list["_meta"]["hostvars"][name];
            let address = ["ansible_ssh_host", "ansible_host"].iter().find_map(|key| own[key].as_str()).unwrap_or(name);
            let port: u16 = own["ansible_port"].to_string().trim_matches('"').parse().unwrap_or(22);
            if hosts.iter().all(|host| host["host"] != **name) {
                hosts.push(
                    json!({"host": name, "role": role, "address": address, "port": port, "user": own["ansible_user"]}),
                );
            }
        }
    }
    json!({"hosts": hosts})
}

/// Nothing here connects to a host.
#[test]
#[ignore = "needs root, to install Ansible; see docs/testing.md"]
fn an_import_agrees_with_ansible() {
    let groups =
        [["kube_control_plane", "kube_node,calico_rr", "etcd"], ["kube-master", "kube-node,calico-rr", "etcd"]];
    for ((name, text), groups) in [("hosts.ini", INI), ("hosts.yaml", YAML)].into_iter().zip(groups) {
        let folder = tempfile::tempdir().unwrap();
        let run =
            |script: &str| shell(folder.path(), &format!("export LC_ALL=C.UTF-8 ANSIBLE_HOME=$PWD/home; {script}"));
        std::fs::write(folder.path().join(name), text).unwrap();
        run("$PROJECT/tests/lab/need ansible-core; mkdir -p group_vars/gpus host_vars
            echo 'ansible_user: first' >group_vars/gpus/a.yml; echo 'ansible_user: second' >group_vars/gpus/b.yml
            echo 'ansible_port: 24' | tee host_vars/gpub.yml >host_vars/w10");
        let list: Value = serde_json::from_str(&run(&format!("ansible-inventory -i {name} --list | cat"))).unwrap();
        let members = |pattern| run(&format!("ansible -i {name} --list-hosts {pattern} | sed 1d"));
        let expected =
            by_ansible(&list, &groups.map(|pattern| members(pattern).split_whitespace().map(str::to_owned).collect()));

        let imported = attempt(upkeel().args(["inventory", "import", name]).current_dir(&folder)).unwrap();
        assert!(!imported.contains("hunter"), "{imported}");
        std::fs::write(folder.path().join("i.toml"), &imported).unwrap();
        let shown =
            attempt(upkeel().args(["inventory", "show", "-i", "i.toml", "--output", "json"]).current_dir(&folder));
        assert!(expected["hosts"].as_array().unwrap().len() > 5);
        assert_eq!(serde_json::from_str::<Value>(&shown.unwrap()).unwrap(), expected, "{imported}");
    }
}
