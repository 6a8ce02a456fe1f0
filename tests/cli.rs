//! The command line, as far as it goes without a cluster. Only loopback is connected to.
#![cfg(test)]

use std::{
    fs,
    process::{Command, Output, Stdio},
};

use serde_json::{Value, json};

const ONE_HOST: &str =
    "control_planes = [{ host = 'm', address = '127.0.0.1', port = PORT }]\nssh.config = 'ssh_config'";

/// Runs upkeel in a folder with this inventory, whose `PORT` is one that nothing listens on.
fn upkeel(inventory: &str, arguments: &str) -> Output {
    let folder = tempfile::tempdir().unwrap();
    let reserved = tokio::net::TcpSocket::new_v4().unwrap();
    reserved.bind(([127, 0, 0, 1], 0).into()).unwrap();
    fs::write(
        folder.path().join("i.toml"),
        inventory.replace("PORT", &reserved.local_addr().unwrap().port().to_string()),
    )
    .unwrap();
    fs::write(folder.path().join("ssh_config"), "Host b\n HostName 192.0.2.7\n Port 2200\nHost *\n User ops\n")
        .unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_upkeel"));
    command
        .args(arguments.split(' '))
        .current_dir(&folder)
        .env("XDG_STATE_HOME", folder.path())
        .stdin(Stdio::null())
        .output()
        .unwrap()
}

#[test]
fn inventory_show_resolves_hosts_through_openssh() {
    let inventory = "control_planes = ['b', 'a']\nworkers = [{ host = 'w', address = 'fd00::1', user = 'root' }]\netcd = ['e']\nssh.config = 'ssh_config'";
    let output = upkeel(inventory, "inventory show -i i.toml --output json");
    let host = |host, role, address, port, user| json!({"host": host, "role": role, "address": address, "port": port, "user": user});
    let expected = [
        host("b", "control-plane", "192.0.2.7", 2200, "ops"),
        host("a", "control-plane", "a", 22, "ops"),
        host("w", "worker", "fd00::1", 22, "root"),
        host("e", "etcd", "e", 22, "ops"),
    ];
    assert_eq!(serde_json::from_slice::<Value>(&output.stdout).unwrap(), json!({"hosts": expected}));
}

#[test]
fn the_example_inventory_is_valid() {
    let output = upkeel(include_str!("../inventories/example.toml"), "inventory show -i i.toml");
    assert_eq!(String::from_utf8(output.stdout).unwrap().lines().count(), 1 + 3 + 41);
}

#[test]
fn files_are_validated_with_no_cluster_and_have_schemas() {
    let playbook = concat!(env!("CARGO_MANIFEST_DIR"), "/playbooks/rolling-reboot.toml");
    let output = upkeel(ONE_HOST, &format!("validate -i i.toml --playbook {playbook}"));
    assert!(output.status.success() && String::from_utf8(output.stdout).unwrap().contains("for `upkeel run`"));
    assert_eq!(upkeel(ONE_HOST, "validate --playbook i.toml").status.code(), Some(2));
    for (kind, key) in
        [("inventory", "/properties/rollout/properties/soak"), ("playbook", "/properties/stage/items/properties/hosts")]
    {
        let schema: Value = serde_json::from_slice(&upkeel("", &format!("schema {kind}")).stdout).unwrap();
        assert!(
            schema.pointer(key).unwrap()["description"].is_string() && schema["additionalProperties"] == false,
            "{schema}"
        );
    }
}

#[test]
fn bad_input_exits_2_and_says_where() {
    for (extra, arguments, expected) in [
        ("wokers = []", "status -i i.toml", "i.toml:3: unknown key `wokers`\n  hint: did you mean `workers`?"),
        ("timeouts.drian = '1m'", "inventory show -i i.toml", "i.toml:3: there is no step named `drian`"),
        ("", "status -i absent.toml", "absent.toml: cannot read it"),
        (
            "artifacts.binaries = 'http://127.0.0.1:PORT'",
            "plan -i i.toml --to 1.33",
            "the newest release of 1.33 is not known",
        ),
        ("", "plan -i i.toml --to 1.33.4-1.1 --allow Budgets", "budgets"),
        ("", "plan -i i.toml --to 1.33.4 --timeout drain=15M,gaet=1h", "did you mean `gate`"),
        (
            "ssh.port = '22'",
            "validate -i i.toml",
            "i.toml:3: `ssh.port` cannot be this text\n  hint: write it like port = 22",
        ),
        ("", "plan -i i.toml --to 1.33.4 --bundle .", "this is not a bundle"),
        ("", "plan -i i.toml --to 1.33.4 --limit nobody", "no host in the inventory matches `nobody`"),
        ("", "plan -i i.toml --to 1.33.4 --exclude all", "leave no host"),
        ("", "plan -i i.toml --to 1.33.4 --allow skew", "not a check that can be overridden"),
        ("", "plan -i i.toml --to 1.33.4 --timeout drian=1m", "did you mean `drain`"),
        ("", "upgrade -i i.toml --to 1.33.4", "pass --yes"),
        ("", "upgrade -i i.toml --to 1.33.4 --yes --until 2020-01-01T05:30:00Z", "that window ended"),
        ("", "upgrade -i i.toml --to 1.33.4 --yes --until dawn", "05:30"),
    ] {
        let output = upkeel(&format!("{ONE_HOST}\n{extra}"), arguments);
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.code() == Some(2) && output.stdout.is_empty() && stderr.contains(expected),
            "{arguments}: {stderr}"
        );
    }
}

#[test]
fn diagnose_explains_a_saved_log_or_admits_that_it_cannot() {
    let said = |log: &str| String::from_utf8(upkeel(log, "diagnose i.toml").stdout).unwrap();
    let hash =
        "static Pod hash for component etcd on Node m did not change after 5m0s: timed out waiting for the condition";
    assert!(said(hash).contains("cause: the kubelet never reported a new etcd"));
    let unknown = said("fine\nerror: odd, token=hush\nfine");
    assert!(unknown.contains("cause: odd, token=[redacted]"), "{unknown}");
    assert!(said("fine\nfine").contains("no known cause fits"));
    assert_eq!(upkeel("", "diagnose absent").status.code(), Some(2));
}

#[test]
fn an_unreachable_host_blocks_with_exit_3() {
    let output = upkeel(ONE_HOST, "plan -i i.toml --to 1.33.4 --output json");
    let findings = &serde_json::from_slice::<Value>(&output.stdout).unwrap()["findings"];
    assert_eq!(output.status.code(), Some(3));
    assert_eq!([&findings[0]["check"], &findings[0]["severity"], &findings[0]["host"]], ["ssh", "blocker", "m"]);
    assert_eq!([&findings[1]["check"], &findings[1]["severity"]], ["api", "unknown"]);

    let output = upkeel(ONE_HOST, "upgrade -i i.toml --to 1.33.4 --yes --output json");
    let events: Vec<Value> =
        String::from_utf8(output.stdout).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(output.status.code(), Some(3));
    assert!(events.iter().all(|event| event["time"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok()));
    assert_eq!([&events.last().unwrap()["event"], &events.last().unwrap()["outcome"]], ["run_finished", "blocked"]);
}

#[test]
fn completions_and_the_man_page_are_made_and_a_closed_pipe_is_no_error() {
    let said = |arguments| String::from_utf8(upkeel("", arguments).stdout).unwrap();
    assert!(said("completions bash").contains("--max-unavailable") && said("man").contains(".TH upkeel 1"));
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output =
        Command::new(env!("CARGO_BIN_EXE_upkeel")).args(["completions", "zsh"]).stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), vec![]));
}

#[test]
fn a_bundle_is_verified_only_by_checksums_which_it_can_be_given() {
    let bundle = tempfile::tempdir().unwrap();
    let kubelet = bundle.path().join("bin/kubelet");
    fs::create_dir(bundle.path().join("bin")).unwrap();
    fs::write(&kubelet, "#!/bin/sh\necho whole\n").unwrap();
    let status =
        |command: &str| upkeel("", &format!("bundle {command} {}", bundle.path().display())).status.code().unwrap();
    assert_eq!([status("verify"), status("checksums"), status("verify")], [1, 0, 0]);
    fs::write(&kubelet, "#!/bin/sh\n").unwrap();
    assert_eq!([status("checksums"), status("verify")], [2, 2]);
}

/// 0.0.0.0 leads to this machine, and is no loopback address.
#[test]
fn a_login_is_not_sent_in_clear() {
    let (folder, listener) = (tempfile::tempdir().unwrap(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let mirror = format!("http://0.0.0.0:{}", listener.local_addr().unwrap().port());
    let mut command = Command::new(env!("CARGO_BIN_EXE_upkeel"));
    command.args(["bundle", "create", "out", "--to", "v1.33.4", "--binaries", &mirror, "--registry", &mirror]);
    let output = command.env_clear().env("UPKEEL_MIRROR_LOGIN", "site:secret").current_dir(&folder).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("has no TLS"), "{output:?}");
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err(), "it connected");
}
