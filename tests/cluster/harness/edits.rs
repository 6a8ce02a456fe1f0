//! Edits in all that kubeadm writes, and a comparison of the whole cluster before and after its upgrade.

use serde_json::Value;

use super::{
    dump::Dump,
    lab::{Lab, home},
    run::Ended,
    state::items,
};

const EDIT: &str = r#"k() { kubectl -n kube-system "$@"; }
k patch deploy coredns --type json -p '[{"op": "add", "path": "/spec/template/spec/tolerations/-", "value": {"key": "infra", "operator": "Exists"}}]'
k set resources deploy coredns --limits memory=333Mi
k patch ds kube-proxy --type json -p '[{"op": "add", "path": "/spec/template/spec/containers/0/command/-", "value": "--v=3"}]'
k set resources ds kube-proxy --requests memory=33Mi
k get cm kube-proxy -o yaml | sed 's,server: https://10.77.0.1:6443,server: https://10.77.0.10:6443,' | kubectl replace -f -
k annotate $(k get service -o name | grep dns) owner=network-team
k label cm kubeadm-config owner=platform-team
k patch serviceaccount kube-proxy -p '{"imagePullSecrets": [{"name": "site"}]}'
kubectl -n kube-public delete --ignore-not-found rolebinding kubeadm:bootstrap-signer-clusterinfo
k patch rolebinding kubeadm:kubelet-config -p '{"subjects": [{"kind": "Group", "name": "system:nodes"}]}'
k get cm kubeadm-config -o yaml | sed 's,^    scheduler: {},    scheduler: {extraArgs: [{name: bind-address\, value: 0.0.0.0}]},' |
  if k get cm kubeadm-config -o yaml | grep -q v1beta4; then kubectl replace -f -; fi
k get cm kubelet-config -o yaml | sed 's,^    kind: KubeletConfiguration,&\n    podPidsLimit: 9999,' | kubectl replace -f -
k rollout status deploy coredns; k rollout status ds kube-proxy
k get rs,controllerrevisions -o name >/root/revisions-before"#;

/// Every pod template that either addon has had since the edits has them, so no pod can have run without.
fn assert_no_revision_lacks_the_edits(lab: &Lab) {
    let before = lab.on("master0", "cat /root/revisions-before");
    let mut newer = 0;
    for revision in items(&lab.get("-n kube-system rs,controllerrevisions")) {
        let name = revision["metadata"]["name"].as_str().unwrap();
        if !before.contains(name) {
            let wanted: &[&str] = if name.starts_with("coredns") { &["333Mi", "infra"] } else { &["33Mi", "--v=3"] };
            assert!(wanted.iter().all(|edit| revision.to_string().contains(edit)), "{revision:#}");
            newer += 1;
        }
    }
    assert!(newer > 0, "no addon was upgraded");
}

fn edits(lab: &Lab) -> String {
    let script = r#"k() { kubectl -n kube-system "$@"; }
        k get deploy/coredns ds/kube-proxy -o 'jsonpath={..resources}{..tolerations}{..command}'
        k get cm kube-proxy -o yaml | grep server:; k get cm coredns -o 'jsonpath={.data}'
        k get cm/kubeadm-config -o 'jsonpath={.metadata.labels}'; k get services -o 'jsonpath={..annotations}'
        k get sa/kube-proxy rolebinding/kubeadm:kubelet-config -o 'jsonpath={..imagePullSecrets}{..subjects}'
        kubectl -n kube-public get rolebindings -o name"#;
    lab.wait_on("master0", script)
}

/// A cluster that has been edited, and the plan of its upgrade.
pub struct Edited<'a> {
    lab: &'a Lab,
    arguments: Vec<String>,
    pub plan: Value,
    before: Dump,
    edits: String,
}

impl<'a> Edited<'a> {
    pub fn begin(lab: &'a Lab, hops: &[&str]) -> Self {
        lab.on("master0", EDIT);
        let mut arguments = vec![format!("--to={}", hops.last().unwrap())];
        arguments.extend(hops.iter().map(|hop| format!("--bundle={}/release/{hop}", home().display())));
        let mut this = Self { lab, arguments, plan: Value::Null, before: lab.dump(), edits: edits(lab) };
        println!("{}", lab.upkeel(&this.command("plan")).exits(0).stdout);
        let plan = lab.upkeel(&[&this.command("plan")[..], &["--output", "json"]].concat()).exits(0);
        this.plan = serde_json::from_str(&plan.stdout).unwrap();
        assert_eq!(this.unannounced(), [""; 0], "a plan changes nothing");
        this
    }

    pub fn command(&self, name: &'static str) -> Vec<&str> {
        [name].into_iter().chain(self.arguments.iter().map(String::as_str)).collect()
    }

    pub fn unannounced(&self) -> Vec<String> {
        let mut hosts: Vec<&str> = Vec::new();
        for step in self.plan["steps"].as_array().unwrap().iter().filter(|step| step["step"] == "kubelet") {
            hosts.push(step["host"].as_str().unwrap());
        }
        self.before.unannounced(&self.lab.dump(), &self.plan, &hosts)
    }

    pub fn upgrade(&self) -> Ended {
        let run = self.lab.start_agreed(&self.command("upgrade")).end().exits(0);
        self.assert_edits_kept();
        assert_no_revision_lacks_the_edits(self.lab);
        let unannounced = self.unannounced();
        assert!(unannounced.is_empty(), "{unannounced:#?}");
        run.lacks(&["message=could not be rehearsed"])
    }

    pub fn assert_edits_kept(&self) {
        assert_eq!(edits(self.lab), self.edits);
    }

    pub fn says(&self, check: &str, part: &str) {
        let fits = |finding: &Value| finding["check"] == check && finding["message"].as_str().unwrap().contains(part);
        assert!(self.plan["findings"].as_array().unwrap().iter().any(fits), "{check} does not say {part:?}");
    }
}
