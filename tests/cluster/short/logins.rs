//! If `ssh HOST` works, upkeel does: each case is put to both.

use std::process::{Command, Stdio};

use super::ssh::{configure, whoami};
use crate::harness::{
    lab::{Lab, attempt, eventually, home},
    run::Signal,
};

const WHOAMI: [&str; 5] = ["exec", "--limit", "worker0", "--", "id -un"];
/// Takes a connection and passes its descriptor on, as `nc -F` does.
const PASSER: &str = "import socket, sys
far = socket.create_connection((sys.argv[1], int(sys.argv[2])))
socket.send_fds(socket.socket(fileno=1), [b'x'], [far.fileno()])";

/// Whether the login works, worker0's sshd settings, and the laptop's for worker0. `DIR` is the test's folder.
const CASES: &[(bool, &str, &str)] = &[
    (
        true,
        "KexAlgorithms ecdh-sha2-nistp384\nCiphers aes256-ctr\nMACs hmac-sha2-512\nHostKeyAlgorithms ecdsa-sha2-nistp256",
        "UserKnownHostsFile DIR/all",
    ),
    (true, "KexAlgorithms diffie-hellman-group14-sha256", "KexAlgorithms +diffie-hellman-group14-sha256"),
    (false, "KexAlgorithms diffie-hellman-group14-sha256", "KexAlgorithms curve25519-sha256"),
    (true, "KexAlgorithms sntrup761x25519-sha512@openssh.com", ""),
    (true, "Ciphers aes128-ctr\nMACs umac-128-etm@openssh.com", ""),
    (false, "Ciphers aes128-ctr", "Ciphers aes256-ctr"),
    (false, "HostKeyAlgorithms ssh-ed25519", "HostKeyAlgorithms rsa-sha2-512"),
    (false, "", "HostKeyAlgorithms rsa-sha2-512\nRequiredRSASize 8192\nUserKnownHostsFile DIR/all"),
    (false, "", "PubkeyAcceptedAlgorithms rsa-sha2-512"),
    (true, "", "ProxyJump %r@gateway"),
    (true, "", "ProxyJump ops@example.com@gateway"),
    (false, "", "ProxyJump nobody@gateway"),
    (true, "Port 22\nPort 2222", "Port 2222\nStrictHostKeyChecking yes\nUserKnownHostsFile DIR/all"),
    (false, "Port 22\nPort 2222", "Port 2222\nStrictHostKeyChecking yes\nUserKnownHostsFile DIR/other"),
    (true, "AllowUsers ops@10.77.0.2", "BindAddress 10.77.0.2\nAddressFamily inet"),
    (false, "", "BindAddress 127.0.0.1"),
    (false, "", "AddressFamily inet6"),
    (false, "", "BindInterface no-such"),
    (true, "", "ProxyCommand python3 DIR/passer.py %h %p\nProxyUseFdpass yes"),
];

fn by_ssh(lab: &Lab, environment: &[(&str, &str)]) -> Result<String, String> {
    let mut ssh = Command::new("ssh");
    ssh.args(["-F", "ssh_config", "-oBatchMode=yes", "worker0", "true"]);
    attempt(ssh.current_dir(&lab.scratch).envs(environment.iter().copied()))
}

fn configure_worker(lab: &Lab, lines: &str) {
    configure(
        lab,
        &format!("Host worker0\n{}\nHost *", lines.replace("DIR", &lab.scratch.path().display().to_string())),
    );
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn ssh_and_upkeel_give_the_same_verdict() {
    let lab = Lab::shared();
    lab.write("passer.py", PASSER);
    lab.on(
        "worker0",
        "cd /etc/ssh; for kind in ecdsa rsa; do ssh-keygen -q -t $kind -N '' -f ssh_host_${kind}_key; done",
    );
    lab.write("all", &lab.on("worker0", "sed 's/^/10.77.0.20 /' /etc/ssh/ssh_host_*.pub"));
    lab.shell("echo 10.77.0.20 $(cat $LAB/id_ed25519.pub) >other");
    lab.on("gateway", "getent passwd ops | sed 's/^ops:x/ops@example.com:*/' >>/etc/passwd");
    let mut wrong = Vec::new();
    for (works, server, client) in CASES {
        lab.reconfigure_sshd("worker0", server);
        configure_worker(&lab, client);
        let by_ssh = by_ssh(&lab, &[]);
        let by_upkeel = attempt(&mut lab.command(&WHOAMI).0);
        if [by_ssh.is_ok(), by_upkeel.is_ok()] != [*works; 2] {
            wrong.push(format!("{server:?}, {client:?}: {by_ssh:?}, {by_upkeel:?}"));
        }
    }
    // The one difference: a changed key is refused whatever the configuration says, even in a login that is left to ssh.
    lab.reconfigure_sshd("worker0", "KexAlgorithms sntrup761x25519-sha512@openssh.com");
    configure_worker(&lab, "StrictHostKeyChecking no\nUserKnownHostsFile DIR/other");
    let (by_ssh, by_upkeel) = (by_ssh(&lab, &[]), whoami(&lab));
    lab.on("worker0", "rm /etc/ssh/ssh_host_[er][cs]*");
    lab.reconfigure_sshd("worker0", "");
    by_ssh.unwrap();
    by_upkeel.exits(1).says("Host key verification failed");
    lab.on("gateway", "sed -i /^ops@/d /etc/passwd");
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_running_control_master_is_used_as_a_host_and_as_a_jump_host() {
    let lab = Lab::shared();
    let sockets = format!("ControlPath {}/%n", lab.scratch.path().display());
    configure(&lab, &sockets);
    let masters = ["worker0", "gateway"].map(|host| {
        let mut ssh = Command::new("ssh");
        ssh.args(["-F", "ssh_config", "-M", host, "cat"]).current_dir(&lab.scratch);
        let master = ssh.stdin(Stdio::piped()).spawn().unwrap();
        eventually(|| lab.scratch.path().join(host).metadata().map_err(|error| error.to_string()));
        master
    });
    // No new login to either would work.
    configure(
        &lab,
        &format!("{sockets}\nHost worker0 gateway\nPubkeyAuthentication no\nHost master0\nProxyJump gateway"),
    );
    by_ssh(&lab, &[]).unwrap();
    lab.upkeel(&["exec", "--", "id -un"]).exits(0).says("worker0: root").says("master0: root");
    for mut master in masters {
        assert!(master.try_wait().unwrap().is_none());
        drop(master.stdin.take());
        master.wait().unwrap();
    }
    by_ssh(&lab, &[]).unwrap_err();
    whoami(&lab).exits(1).says("refused the login");
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_control_master_that_goes_silent_is_given_up() {
    let lab = Lab::shared();
    configure(&lab, &format!("ControlPath {}/%n", lab.scratch.path().display()));
    let mut ssh = Command::new("ssh");
    ssh.args(["-F", "ssh_config", "-M", "worker0", "cat"]).current_dir(&lab.scratch);
    let mut master = ssh.stdin(Stdio::piped()).spawn().unwrap();
    eventually(|| lab.scratch.path().join("worker0").metadata().map_err(|error| error.to_string()));
    let step = "name = 'wait'\ntimeout = '2m'\nrun = 'echo begun; until rm /root/go 2>/dev/null; do sleep 0.2; done'";
    let run = lab.start_playbook(&lab.playbook("wait", "worker0", &[step]), &[]).until(&["line=begun"]);
    // As after a change of network, that connection is never answered again, and new ones are.
    let signal = |signal| rustix::process::kill_process(rustix::process::Pid::from_child(&master), signal).unwrap();
    signal(Signal::STOP);
    lab.on("worker0", "touch /root/go");
    let ended = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| run.end()));
    master.kill().unwrap();
    master.wait().unwrap();
    ended.unwrap().exits(0).has(&["activity=reconnecting"]);
    lab.assert_tidy();
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_kerberos_login_carries_commands_files_and_the_api() {
    let lab = Lab::shared();
    let folder = lab.scratch.path().display().to_string();
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let config = format!(
        "[libdefaults]\ndefault_realm = LAB\ndns_canonicalize_hostname = false\nqualify_shortname = \"\"\nrdns = false
        udp_preference_limit = 1\n[realms]\nLAB = {{\nkdc = 127.0.0.1:{port}\nkdc_listen = \"\"\nkdc_tcp_listen = 127.0.0.1:{port}
        database_name = {folder}/database\nkey_stash_file = {folder}/stash\n}}\n"
    );
    let (config, cache) = (lab.write("krb5.conf", &config), format!("{folder}/tickets"));
    let kerberos = [("KRB5_CONFIG", &*config), ("KRB5_KDC_PROFILE", &config), ("KRB5CCNAME", &cache)];
    let run = |script: &str| attempt(Command::new("sh").args(["-ec", script]).envs(kerberos).current_dir(&folder));
    lab.shell("$PROJECT/tests/lab/need krb5-kdc krb5-admin-server krb5-user");
    run("kdb5_util create -s -P lab
        for name in ops host/10.77.0.10 host/10.77.0.20; do kadmin.local addprinc -randkey $name; kadmin.local ktadd -k keytab $name; done")
    .unwrap();
    let mut kdc = Command::new("krb5kdc").arg("-n").envs(kerberos).stderr(Stdio::null()).spawn().unwrap();
    let keytab = lab.shell("base64 -w0 keytab");
    for host in lab.hosts() {
        lab.on(host, &format!("echo {keytab} | base64 -d >/etc/krb5.keytab; echo ops@LAB >/home/ops/.k5login"));
        lab.reconfigure_sshd(host, "GSSAPIAuthentication yes\nGSSAPIStrictAcceptorCheck no\nPubkeyAuthentication no");
    }
    configure(&lab, "GSSAPIAuthentication yes");
    by_ssh(&lab, &kerberos).unwrap_err();
    lab.upkeel_with(&kerberos, &WHOAMI).exits(1).says("Permission denied");

    eventually(|| run("kinit -k -t keytab ops"));
    by_ssh(&lab, &kerberos).unwrap();
    lab.upkeel_with(&kerberos, &["status"]).exits(0).says("Ready");
    lab.upkeel_with(&kerberos, &["exec", "--limit", "worker0", "--", "echo odd >&2; exit 255"]).exits(1).says("odd");
    let sum = lab.shell("head -c 5000000 /dev/urandom >file; sha256sum <file");
    let step = "[[stage]]\nname = 's'\nhosts = 'workers'\nstep = [{ uses = 'copy', from = 'file', to = '/root/file' }]";
    lab.upkeel_with(&kerberos, &["run", &lab.write("copy.toml", step), "--yes"]).exits(0);
    assert_eq!(lab.on("worker0", "sha256sum </root/file; rm /root/file"), sum);

    // No ssh outlives an upkeel that is killed. It is kept waiting by a worker that never answers.
    let silent = "Host worker0\nConnectTimeout 600\nProxyCommand sh -c 'cat >/dev/null; true'";
    configure(&lab, &format!("GSSAPIAuthentication yes\n{silent}"));
    let (mut command, laptop) = lab.command(&["status"]);
    command.envs(kerberos).env("TMPDIR", &folder);
    let masters = || attempt(Command::new("pgrep").args(["-f", &format!("^ssh.*{folder}/")]));
    let waiting = crate::harness::run::Run::spawn((command, laptop));
    eventually(masters);
    waiting.signal(Signal::KILL).end();
    eventually(|| masters().map_or(Ok(()), Err));

    kdc.kill().and_then(|()| kdc.wait()).unwrap();
    for host in lab.hosts() {
        lab.on(host, "rm /etc/krb5.keytab /home/ops/.k5login");
        lab.reconfigure_sshd(host, "");
    }
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_proxy_command_and_a_token_may_ask_at_the_terminal() {
    let lab = Lab::shared();
    // It refuses only after it has closed its output, by when the connection has already failed.
    let proxy = format!(
        "printf 'Code: ' >&2; read -rs code </dev/tty
        [ $code = 1234 ] || {{ exec >&-; awk 'BEGIN {{ print \"no such code\" }}' >&2; exit 1; }}
        exec ssh -F {}/ssh_config -W $1 gateway",
        home().display()
    );
    configure_worker(&lab, &format!("ProxyCommand bash {} %h:%p", lab.write("proxy", &proxy)));
    let with = |answers| lab.at_a_terminal("--limit worker0 -- 'id -un'", answers);
    let screen = with(&[("Code:", "9"), ("no such code", "1234")]);
    assert!(screen.contains("worker0: root") && screen.contains("ended 0"), "{screen}");
    configure_worker(&lab, "ProxyCommand sh -c 'echo your session has expired >&2'");
    whoami(&lab).exits(1).says("its ProxyCommand said: your session has expired");

    let public = lab.shell(
        "$PROJECT/tests/lab/need softhsm2; export HOME=$PWD; mkdir -p tokens .config/softhsm2
        echo directories.tokendir = $PWD/tokens >.config/softhsm2/softhsm2.conf
        ssh-keygen -q -t rsa -b 2048 -m PKCS8 -N '' -f key
        { softhsm2-util --init-token --free --label card --pin 4321 --so-pin 4321
          softhsm2-util --import key --token card --label key --id 01 --pin 4321; } >&2; rm key; cat key.pub",
    );
    lab.on("worker0", &format!("echo '{public}' >/etc/ssh/card"));
    lab.reconfigure_sshd("worker0", "AuthorizedKeysFile /etc/ssh/card");
    configure_worker(&lab, "PKCS11Provider /usr/lib/softhsm/libsofthsm2.so");
    let screen = with(&[("PIN for", "4321")]);
    lab.reconfigure_sshd("worker0", "");
    assert!(screen.contains("worker0: root") && screen.contains("ended 0"), "{screen}");
}
