//! Passwords, and hosts whose sshd and sudo are locked down.

use super::ssh::{configure, whoami};
use crate::harness::lab::{Lab, NEW, home, release};

const PASSWORD: &str = "pa ss'$(word)";
const EVERYWHERE: [&str; 3] = ["exec", "--", "id -un"];

fn set_password(lab: &Lab, host: &str) {
    lab.on(host, &format!("chpasswd <<'END'\nops:{PASSWORD}\nEND"));
}

fn failures(lab: &Lab) -> usize {
    let count =
        |host| lab.on(host, "journalctl --sync; journalctl -o cat | grep -c 'auth): authentication failure' || true");
    lab.hosts().map(|host| count(host).parse::<usize>().unwrap()).sum()
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_wrong_password_is_tried_once_and_a_right_one_is_asked_for_once() {
    let lab = Lab::shared();
    for host in lab.hosts() {
        set_password(&lab, host);
        lab.on(host, "echo 'ops ALL=(ALL) ALL' >/etc/sudoers.d/zz");
    }
    lab.reconfigure_sshd("master0", "PubkeyAuthentication no");
    lab.reconfigure_sshd(
        "worker0",
        "KbdInteractiveAuthentication yes\nAuthenticationMethods publickey,keyboard-interactive",
    );
    let run =
        |login, sudo| lab.upkeel_with(&[("UPKEEL_SSH_PASSWORD", login), ("UPKEEL_SUDO_PASSWORD", sudo)], &EVERYWHERE);
    let before = failures(&lab);
    lab.upkeel(&EVERYWHERE).exits(1).says("set UPKEEL_SSH_PASSWORD");
    run("wrong", PASSWORD).exits(1).says("was refused elsewhere, and is not tried again");
    run(PASSWORD, "wrong").exits(1).says("the sudo password for ops was refused");
    assert!(failures(&lab) - before <= 3, "{} failures", failures(&lab) - before);
    let ended = run(PASSWORD, PASSWORD).exits(0).says("master0: root").says("worker0: root");
    ended.assert_nothing_on_the_laptop_has("(word)");
    assert_eq!(lab.on("worker0", "journalctl -o cat | grep -F '(word)' || true"), "");

    let answers = [("SSH password for ops", PASSWORD), ("sudo password for ops", "typo"), ("refused. Enter", PASSWORD)];
    let screen = lab.at_a_terminal("-- 'id -un'", &answers);
    assert!(
        screen.contains("ended 0") && screen.matches("Enter the").count() == 3 && !screen.contains("word)"),
        "{screen}"
    );
    for host in lab.hosts() {
        lab.on(host, "rm /etc/sudoers.d/zz");
        lab.reconfigure_sshd(host, "");
    }
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_hardened_host_is_planned_for_and_worked_on() {
    let lab = Lab::shared();
    set_password(&lab, "master0");
    lab.on(
        "master0",
        "printf 'Defaults requiretty, use_pty, umask=0077, timestamp_timeout=0, lecture=always\nops ALL=(root) /usr/bin/sh\n' >/etc/sudoers.d/ops
        chsh -s /bin/tcsh ops; echo 'umask 077; echo welcome' >/home/ops/.tcshrc; mkdir -p /var/lib/upkeel
        for folder in /tmp /var/tmp /var/lib/upkeel; do mount --bind $folder $folder; mount -o remount,bind,noexec $folder; done",
    );
    lab.reconfigure_sshd(
        "master0",
        "DisableForwarding yes\nMaxSessions 1\nMaxStartups 2\nMaxAuthTries 2\nPermitTTY no",
    );
    lab.reconfigure_sshd("gateway", "MaxStartups 1\nMaxSessions 0");
    configure(
        &lab,
        &format!("Host master0 worker0\nProxyCommand ssh -F {}/ssh_config -W %h:%p gateway", home().display()),
    );
    let run = |arguments: &[&str]| lab.upkeel_with(&[("UPKEEL_SUDO_PASSWORD", PASSWORD)], arguments);
    run(&["plan", "--to", NEW, "--bundle", &release()]).exits(0).says("kubeadm-apply");
    let steps = ["uses = 'gate'", "uses = 'copy'\nfrom = '/bin/ls'\nto = '/opt/new/ls'", "run = 'touch /opt/new/made'"];
    run(&["run", &lab.playbook("hard", "master0", &steps), "--yes"]).exits(0);
    assert_eq!(
        lab.on("master0", "stat -c %a /opt/new /opt/new/*; sha256sum </opt/new/ls"),
        format!("755\n755\n644\n{}", lab.shell("sha256sum </bin/ls"))
    );

    lab.on("worker0", "echo 'Defaults noexec' >/etc/sudoers.d/zz");
    whoami(&lab).exits(1).says("cannot run commands as root").says("Permission denied");
    lab.on("worker0", "rm /etc/sudoers.d/zz");
    lab.on(
        "master0",
        "echo 'ops ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/ops; chsh -s /bin/bash ops
        umount -l /tmp /var/tmp /var/lib/upkeel; rm -r /var/lib/upkeel/stage /opt/new",
    );
    ["master0", "gateway"].iter().for_each(|host| lab.reconfigure_sshd(host, ""));
}
