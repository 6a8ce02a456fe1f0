//! Hosts that die or are replaced, and the commands that upkeel prints about them.

use super::{
    api::Api,
    lab::{Lab, eventually},
    run::{Ended, Run},
};

impl Lab {
    /// Waits until the cluster has noticed, too.
    pub fn power_off(&self, host: &str) {
        self.control(&["power-off", host]);
        self.kubectl(&format!("wait --for=condition=Ready=Unknown node {host} --timeout=15s"));
    }

    pub fn power_on(&self, host: &str) {
        self.control(&["power-on", host]);
        self.kubectl(&format!("wait --for=condition=Ready node {host} --timeout=15s"));
    }

    /// Runs a command that upkeel has printed, from a laptop that has never run one, and agrees to it.
    pub fn start_as_told(&self, command: &str) -> Run {
        let words = shlex::split(command).unwrap();
        let arguments: Vec<&str> = words[1..].iter().map(String::as_str).collect();
        if arguments.contains(&"--yes") { self.start(&arguments) } else { self.start_agreed(&arguments) }
    }

    pub fn node_names(&self) -> String {
        self.kubectl("get nodes -o jsonpath={.items[*].metadata.name}")
    }

    /// As the member on this control plane lists them. One that has never started has no name.
    pub fn member_names(&self, host: &str) -> Vec<String> {
        let pki = "/etc/kubernetes/pki/etcd";
        let curl = format!("curl -fsS --cacert {pki}/ca.crt --cert {pki}/peer.crt --key {pki}/peer.key -d {{}}");
        let list = self.wait_on(host, &format!("{curl} https://127.0.0.1:2379/v3/cluster/member/list"));
        let list: serde_json::Value = serde_json::from_str(&list).unwrap();
        let members = list["members"].as_array().unwrap().iter();
        let mut names: Vec<String> = members.map(|member| member["name"].as_str().unwrap_or_default().into()).collect();
        names.sort();
        names
    }

    pub fn assert_each_api_server_reads_the_secret(&self) {
        for number in 0..self.masters.len() {
            let secret = eventually(|| Api::of_master(number).get("/api/v1/namespaces/default/secrets/canary"));
            assert_eq!(secret["data"]["a"], "Yg==", "master{number}");
        }
    }

    pub fn join_tokens(&self) -> String {
        self.kubectl("-n kube-system get secrets -l upkeel/join -o jsonpath={.items[*].data.token-secret}")
    }
}

impl Ended {
    /// The command in its last message that has these words.
    #[track_caller]
    pub fn told(&self, words: &str) -> String {
        let message = self.last_event()["message"].as_str().unwrap().to_owned();
        let found = message.split('`').skip(1).step_by(2).find(|command| command.contains(words));
        found.unwrap_or_else(|| panic!("no command has {words:?}: {message}")).into()
    }
}
