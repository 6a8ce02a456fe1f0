use serde_json::json;

use super::*;

fn pod(flags: &[&str]) -> Value {
    let command: Vec<&str> = ["kube-apiserver"].iter().chain(flags).copied().collect();
    json!({"metadata": {"name": "kube-apiserver"}, "spec": {"containers": [{"command": command, "image": "r/kube-apiserver:v1"}]}})
}

fn edits(live: &Value, [current, target, patched]: [&[&str]; 3], configuration: Value) -> Edits {
    let pods = |flags| [("kube-apiserver".to_owned(), pod(flags))].into();
    find(
        "kube-apiserver",
        live,
        &Rendering { current: pods(current), bare: [].into(), target: pods(target), patched: pods(patched) },
        &configuration,
    )
}

#[test]
fn the_patch_turns_kubeadms_manifest_into_the_edited_one() {
    let stock: &[&str] = &["--a=1", "--b=1", "--c=1", "--d=1"];
    let mut live = pod(&["--x=1", "--a=2", "--b=1", "--x=2", "--d=1"]);
    live["spec"]["volumes"] = json!([{"name": "enc", "hostPath": {"path": "/enc"}}]);
    live["spec"]["containers"][0]["env"] = json!([{"name": "KEY", "value": "hush"}]);
    live["spec"]["containers"][0]["resources"] = json!({"limits": {"cpu": "4"}});
    live["metadata"]["annotations"] = json!({"a.io/b": "c"});
    let found = edits(&live, [stock; 3], json!({}));
    let mut patched = pod(stock);
    json_patch::patch(&mut patched, &serde_json::from_str::<json_patch::Patch>(&found.patch.unwrap()).unwrap())
        .unwrap();
    assert_eq!(items::of(&patched), items::of(&live));
    let shown = crate::model::text::list(found.carried.iter().map(Edit::to_string), 99);
    let expected = "--a=2, the removal of --c, --x=1 --x=2, the variable KEY, the volume enc, the container's resources, the annotation a.io/b";
    assert_eq!((shown.as_str(), found.stuck.len()), (expected, 0));
}

#[test]
fn what_kubeadm_or_the_admins_own_settings_explain_is_no_edit() {
    let none = |found: Edits| found.carried.is_empty() && found.stuck.is_empty();
    let renderings: [&[&str]; 3] = [&["--old=1"], &["--new=1"], &["--new=1", "--patched=1"]];
    for live in [&["--old=1"][..], &["--old=1", "--patched=1"], &["--new=1"]] {
        assert!(none(edits(&pod(live), renderings, json!({}))), "{live:?}");
    }
    for pending in [json!([{"name": "v", "value": "2"}]), json!({"v": "2"})] {
        assert!(none(edits(&pod(&[]), [&["--v=2"]; 3], json!({"apiServer": {"extraArgs": pending}}))));
    }
}

#[test]
fn a_flag_is_carried_over_however_it_is_spelled() {
    let text = "
metadata: {name: kube-apiserver}
spec:
  containers:
  - image: 'r/kube-apiserver:v1' # pinned
    command:
    - kube-apiserver
    # added after the audit
    - --encryption-provider-config
    - /etc/enc.yaml
    - \"--a\"
    - '1'
    - --profiling # for now
    args: [-v, '2', --key_file=one, --key-file, two]";
    let stock: &[&str] = &["--a=1"];
    let found = edits(&serde_saphyr::from_str(text).unwrap(), [stock; 3], json!({}));
    let mut patched = pod(stock);
    json_patch::patch(&mut patched, &serde_json::from_str::<json_patch::Patch>(&found.patch.unwrap()).unwrap())
        .unwrap();
    let flags = [
        "--a=1",
        "--encryption-provider-config=/etc/enc.yaml",
        "--key-file=one",
        "--key-file=two",
        "--profiling=true",
        "--v=2",
    ];
    assert_eq!(patched, pod(&flags));
    assert_eq!(found.stuck, [""; 0]);
}

#[test]
fn a_conflict_or_what_has_no_patch_is_stuck() {
    let (live, one, two): (_, &[&str], &[&str]) = (pod(&["--v=9"]), &["--v=1"], &["--v=2"]);
    let stuck = |found: Edits| found.stuck.concat();
    assert!(stuck(edits(&live, [one, one, two], json!({}))).contains("a patch says otherwise"));
    assert!(stuck(edits(&live, [one, two, two], json!({}))).contains("the new kubeadm changes it too"));
    assert!(
        stuck(edits(&live, [one; 3], json!({"apiServer": {"extraArgs": {"v": "1"}}})))
            .contains("kubeadm-config says otherwise")
    );
    assert!(stuck(edits(&pod(&["--v=9", "stray"]), [&[]; 3], json!({}))).contains("the command"));
    let mut sidecar = pod(&[]);
    sidecar["spec"]["containers"].as_array_mut().unwrap().push(json!({"name": "kms"}));
    assert!(stuck(edits(&sidecar, [&[]; 3], json!({}))).contains("the list of containers"));
}

#[test]
fn a_nodes_own_kubelet_settings_are_told_from_kubeadms() {
    let shared = json!({"maxPods": 110, "evictionHard": {"a": "1%"}, "crashLoopBackOff": {}, "newThere": true});
    let live = json!({"maxPods": 200, "evictionHard": {"a": "1%", "b": "2%"}, "serializeImagePulls": false, "x": "0s", "patched": 1,
                      "resolvConf": "/run/systemd/resolve/resolv.conf", "memorySwap": {}});
    let own = kubelet::own_settings(&live, &shared, &["patched".to_owned()].into());
    assert_eq!(Value::from(own), json!({"maxPods": 200, "evictionHard": {"b": "2%"}, "serializeImagePulls": false}));
}

#[test]
fn a_flag_that_only_the_configuration_overrides_is_applied_with_what_follows_from_it() {
    let bound_to = |address: &str| {
        let mut pod = pod(&[&format!("--bind-address={address}")]);
        pod["spec"]["containers"][0]["livenessProbe"] = json!({"host": address});
        pod
    };
    let pods = |address| crate::facts::Manifests::from([("kube-apiserver".to_owned(), bound_to(address))]);
    let rendering = Rendering { bare: pods("local"), current: pods("any"), target: pods("any"), patched: pods("any") };
    let configuration = json!({"apiServer": {"extraArgs": [{"name": "bind-address", "value": "any"}]}});
    let found = find("kube-apiserver", &bound_to("local"), &rendering, &configuration);
    assert!(found.carried.is_empty() && found.stuck.is_empty(), "{found:?}");
    assert_eq!(found.newly_applied[0].to_string(), "--bind-address=any");
    assert_eq!(find("kube-apiserver", &bound_to("third"), &rendering, &configuration).stuck.len(), 1);
}

#[test]
fn a_kubelet_setting_that_only_looks_blank_is_kept() {
    let own = json!({"reservedSystemCPUs": "0", "resolvConf": "", "evictionHard": {"nodefs.available": "0"}});
    let mut live = json!({"syncFrequency": "0s", "logging": {"options": {"json": {"infoBufferSize": "0"}}}});
    json_patch::merge(&mut live, &own);
    assert_eq!(serde_json::Value::from(kubelet::own_settings(&live, &json!({}), &Default::default())), own);
}
