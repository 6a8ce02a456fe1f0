use serde_json::json;

use super::*;

const NEW_KUBEADM: Circumstances = Circumstances { can_skip: true, left_out: &|_| false, is_overwritten: false };
const OLD_KUBEADM: Circumstances = Circumstances { can_skip: false, ..NEW_KUBEADM };

fn workload(image: &str, memory: &str, probe: u32) -> Value {
    let container = json!({"name": "dns", "image": image, "memory": memory, "probe": probe});
    json!({"kind": "Deployment", "metadata": {"name": "coredns"},
           "spec": {"replicas": 2, "template": {"spec": {"containers": [container]}}}})
}

fn named(kind: &str, name: &str) -> Value {
    json!({"kind": kind, "metadata": {"name": name}})
}

fn stored(mut object: Value) -> Value {
    object["metadata"]["resourceVersion"] = "7".into();
    object
}

fn untouched(phase: ObjectPhase, object: Value) -> KubeadmObject {
    KubeadmObject { phase, old: object.clone(), new: object.clone(), patched: None, live: stored(object), before: None }
}

/// CoreDNS's Deployment comes first, and the anonymous binding second.
fn cluster() -> Vec<KubeadmObject> {
    let proxy = |tag: &str| workload(&format!("k8s.io/proxy:{tag}"), "0", 0);
    vec![
        KubeadmObject {
            new: workload("k8s.io/dns:2", "170Mi", 2),
            ..untouched(ObjectPhase::Coredns, workload("k8s.io/dns:1", "170Mi", 1))
        },
        untouched(ObjectPhase::BootstrapToken, named("RoleBinding", "anonymous")),
        untouched(ObjectPhase::Coredns, named("ConfigMap", "coredns")),
        untouched(ObjectPhase::KubeProxy, named("ConfigMap", "kube-proxy")),
        KubeadmObject { new: proxy("2"), ..untouched(ObjectPhase::KubeProxy, proxy("1")) },
    ]
}

#[test]
fn kubeadm_is_left_to_write_what_nobody_has_edited() {
    let mut cluster = cluster();
    cluster[0].live["spec"]["replicas"] = 9.into();
    cluster[0].live["spec"]["template"]["spec"]["containers"][0]["image"] = "k8s.io/dns:0.9".into();
    for circumstances in [NEW_KUBEADM, OLD_KUBEADM] {
        let objects = Objects::new(&cluster, &circumstances);
        assert!(objects.withheld.is_empty() && !objects.holds_addons);
        assert!(objects.addons().is_empty() && objects.others(true).is_empty());
    }
}

#[test]
fn an_edited_addon_gets_kubeadms_changes_in_one_write_and_only_once() {
    let mut cluster = cluster();
    cluster[0].live = stored(workload("k8s.io/dns:1", "1Gi", 1));
    let objects = Objects::new(&cluster, &NEW_KUBEADM);
    assert_eq!(objects.all[0].edits, ["spec.template.spec.containers[dns].memory (1Gi)"]);
    assert_eq!(objects.withheld, [ObjectPhase::Coredns].into());
    let [rewrite] = &objects.addons()[..] else { panic!("not one write") };
    let written = rewrite.applied_to(&cluster[0].live);
    assert_eq!(written, stored(workload("k8s.io/dns:2", "1Gi", 2)));

    // An older kubeadm can only be kept from both addons.
    assert_eq!(Objects::new(&cluster, &OLD_KUBEADM).addons().len(), 2);
    cluster[0].live = written;
    assert!(Objects::new(&cluster, &NEW_KUBEADM).addons().is_empty());
}

#[test]
fn the_admin_wins_a_conflict_and_another_image_is_noticed() {
    let mut cluster = cluster();
    cluster[0].live = stored(workload("k8s.io/dns:1", "170Mi", 9));
    let objects = Objects::new(&cluster, &NEW_KUBEADM);
    assert_eq!(objects.all[0].conflicts, ["spec.template.spec.containers[dns].probe"]);
    assert_eq!(objects.addons()[0].applied_to(&cluster[0].live), stored(workload("k8s.io/dns:2", "170Mi", 9)));
    assert_eq!(objects.all[0].other_image, None);
    for image in ["mirror:5000/dns:1", "k8s.io/dns:1@sha256:0"] {
        cluster[0].live = stored(workload(image, "170Mi", 1));
        assert_eq!(Objects::new(&cluster, &NEW_KUBEADM).all[0].other_image, Some((image, "k8s.io/dns:2")));
    }
}

#[test]
fn a_removed_object_stays_away_and_a_new_one_is_made() {
    let mut cluster = cluster();
    cluster[1].live = Value::Null;
    let added = named("ClusterRoleBinding", "new");
    cluster.push(KubeadmObject {
        old: Value::Null,
        live: Value::Null,
        ..untouched(ObjectPhase::BootstrapToken, added.clone())
    });
    let objects = Objects::new(&cluster, &NEW_KUBEADM);
    assert_eq!(objects.withheld, [ObjectPhase::BootstrapToken].into());
    let written: Vec<Value> = objects.others(true).iter().map(|rewrite| rewrite.applied_to(&Value::Null)).collect();
    assert_eq!(written, [added]);
}

#[test]
fn what_kubeadm_cannot_be_kept_from_is_put_back_even_by_a_later_run() {
    let mut cluster = cluster();
    let brought_back = std::mem::take(&mut cluster[1].live);
    assert_eq!(Objects::new(&cluster, &OLD_KUBEADM).others(true)[0].applied_to(&brought_back), Value::Null);

    cluster[1].live = brought_back.clone();
    cluster[1].before = Some(Value::Null);
    let cluster: Vec<KubeadmObject> = serde_json::from_value(json!(cluster)).unwrap();
    let resumed = Objects::new(&cluster, &Circumstances { is_overwritten: true, ..OLD_KUBEADM });
    assert_eq!(resumed.others(false)[0].applied_to(&brought_back), Value::Null);
    // Once that has been done, the record is history: the admin may have made the object again.
    assert!(Objects::new(&cluster, &OLD_KUBEADM).others(false).is_empty());
}

#[test]
fn kube_proxys_settings_count_as_edits_only_if_kubeadm_would_change_their_meaning() {
    let withheld = |live: &str, new: &str| {
        let mut cluster = cluster();
        cluster[3].live["data"] = json!({"config.conf": live});
        cluster[3].new["data"] = json!({"config.conf": new});
        !Objects::new(&cluster, &NEW_KUBEADM).withheld.is_empty()
    };
    assert!(!withheld("mode: ipvs", "{mode: ipvs, nftables: {sync: 0s, all: false}}"));
    assert!(!withheld("{mode: '', bindAddress: ''}", "{mode: iptables, bindAddress: 0.0.0.0}"));
    assert!(withheld("clusterCIDR: ''", "clusterCIDR: 10.0.0.0/8"));
    assert!(withheld("{mode: ipvs, unknown: 1}", "mode: ipvs"));
}

#[test]
fn a_blank_that_kubeadm_fills_is_filled_in_a_withheld_addon_too() {
    let mut cluster = cluster();
    cluster[3].live["data"] = json!({"config.conf": "# ours\nmode: \"\"\nunknown: 1\n"});
    cluster[3].new["data"] = json!({"config.conf": "mode: iptables"});
    let objects = Objects::new(&cluster, &NEW_KUBEADM);
    assert_eq!(objects.all[3].edits, ["data.config.conf.unknown"]);
    assert_eq!(objects.changed_fields(&objects.all[3]).unwrap(), ["data.config.conf.mode"]);
    let written = objects.addons()[0].applied_to(&cluster[3].live);
    assert_eq!(written["data"], json!({"config.conf": "# ours\nmode: \"iptables\"\nunknown: 1\n"}));
    cluster[3].live = written;
    assert_eq!(Objects::new(&cluster, &NEW_KUBEADM).addons().len(), 1, "only the DaemonSet is left");
}

#[test]
fn an_addons_patch_takes_effect_whoever_writes_it() {
    let mut cluster = cluster();
    cluster[0].patched = Some(workload("k8s.io/dns:2", "1Gi", 2));
    cluster[0].live = stored(workload("k8s.io/dns:1", "512Mi", 1));
    assert!(Objects::new(&cluster, &NEW_KUBEADM).withheld.is_empty(), "the result of an earlier patch is no edit");

    cluster[0].live["metadata"]["labels"] = json!({"team": "a"});
    let mut expected = stored(workload("k8s.io/dns:2", "1Gi", 2));
    expected["metadata"]["labels"] = json!({"team": "a"});
    assert_eq!(Objects::new(&cluster, &NEW_KUBEADM).addons()[0].applied_to(&cluster[0].live), expected);
    cluster[0].live = expected;
    assert!(Objects::new(&cluster, &NEW_KUBEADM).addons().is_empty());
}
