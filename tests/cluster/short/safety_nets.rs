//! What stays private, and whether the last message is true.

use crate::harness::lab::{Lab, NEW, release};

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn what_the_admins_own_step_prints_stays_on_the_laptop() {
    let lab = Lab::shared();
    lab.inventory("notify.command = 'cat >>told'");
    let step = "name = 'own'\nrun = 'echo error: cannot log in with open$(echo sesame); test -e /root/mended'";
    let playbook = lab.playbook("private", "workers", &[step]);
    let run = lab.start_playbook(&playbook, &[]).end().exits(1).has(&["line=opensesame"]);
    assert!(run.recorded("steps/worker0/own.log").contains("opensesame"));
    let history = lab.on("master0", "find /var/lib/upkeel/history -type f -exec cat {} +");
    for text in [lab.shell("cat told"), run.recorded("report.html"), history] {
        assert!(text.contains("worker0: own failed") && !text.contains("opensesame"), "{text}");
    }
    lab.on("worker0", "touch /root/mended");
    lab.start_playbook(&playbook, &[]).end().exits(0);
    lab.on("worker0", "rm /root/mended");
    lab.assert_tidy();
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_copy_keeps_a_files_mode_and_a_host_that_is_left_out_is_listed() {
    let lab = Lab::shared();
    lab.shell("echo key >key; chmod 640 key");
    lab.on("worker0", "install -m 600 /dev/null /root/old");
    let copy =
        |name: &str, more: &str| format!("name = '{name}'\nuses = 'copy'\nfrom = 'key'\nto = '/root/{name}'\n{more}");
    let playbook = lab.playbook("keys", "all", &[&copy("old", ""), &copy("new", ""), &copy("set", "mode = '0444'")]);
    let run = lab.start_playbook(&playbook, &["--exclude", "master0"]).end().exits(0);
    assert_eq!(lab.on("worker0", "cd /root; stat -c %a old new set | xargs; rm old new set"), "600 640 444");
    assert_eq!(run.events(&["event=run_finished"])[0]["unfinished"], serde_json::json!(["master0"]));
    lab.assert_tidy();
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn two_commands_at_once_can_both_stage_a_program() {
    let lab = Lab::shared();
    let plans = [(); 3].map(|()| lab.start(&["plan", "--to", NEW, "--bundle", &release()]));
    for plan in plans {
        plan.end().exits(0);
    }
    // One whose connection has died unnoticed keeps the file open.
    let sum = lab.shell(&format!("sha256sum <{}/bin/kubeadm | cut -c1-64", release()));
    let hold =
        format!("cd /var/lib/upkeel/stage; exec 5<>{sum}.part; flock --shared 5; touch /run/held; exec sleep 600");
    lab.on("master0", &format!("rm /var/lib/upkeel/stage/*; systemd-run --collect -u holder sh -c '{hold}'"));
    lab.wait_on("master0", "rm /run/held");
    let plan = lab.upkeel(&["plan", "--to", NEW, "--bundle", &release()]);
    lab.on("master0", "systemctl stop holder");
    plan.exits(0);
    for host in lab.hosts() {
        lab.on(host, "test ! -e /root/.rpmdb; rm -rf /var/lib/upkeel/stage");
    }
}
