//! The runtime and the OS with no Kubernetes hop, by apt and by dnf.

use crate::harness::{
    lab::{Lab, OLD},
    packages::adopt_by,
    upkeep::Updates,
};

const CONFIG: &str = "/etc/containerd/config.toml";
const CRI: &str = "plugins.\"io.containerd.grpc.v1.cri\"";
/// Changes with any of containerd's programs, its unit or its configuration.
const INSTALLED: &str = "sha256sum $(which containerd ctr containerd-shim-runc-v2 runc) /etc/containerd/config.toml; systemctl cat containerd | grep ^Exec";

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn containerd_and_the_os_with_no_hop() {
    let lab = Lab::fresh(1, 2);
    lab.shell(&format!("$PROJECT/tests/lab/packages {OLD}"));
    let updates = Updates::serve(&lab);
    lab.on("worker1", &adopt_by("dnf", updates.mirror()));
    for (host, manager) in [("master0", "apt"), ("worker0", "apt"), ("worker1", "dnf")] {
        updates.offer(&lab, host, manager);
    }
    // So SELinux can.
    let no_pipes = r#"#!/bin/sh\ncase "$*" in *--pipe*) exit 1 ;; esac\nexec /usr/bin/systemd-run "$@"\n"#;
    lab.on("worker0", &format!("cd /usr/local/bin; printf '{no_pipes}' >systemd-run; chmod +x systemd-run"));
    lab.inventory(&updates.settings());
    let upgrade = |more: &[&str]| lab.start_agreed(&[&["upgrade"], more].concat()).end();
    let configure = |host, script: &str| lab.on(host, &format!("{script}; systemctl restart containerd"));

    // What containerd 2 would ignore, or not start with, blocks before any change.
    let tls = format!(
        "[{CRI}.registry.configs.hub.tls]\ninsecure_skip_verify = true\n[{CRI}.registry.configs.hub.auth]\npassword = \"s3cret-w0rd\""
    );
    configure("worker0", &format!("cp {CONFIG} /root; echo '{tls}' >>{CONFIG}"));
    configure(
        "worker1",
        &format!("cp {CONFIG} /root; sed -i '/sandbox_image/a image_pull_progress_timeout = \"soon\"' {CONFIG}"),
    );
    let before = lab.fingerprint();
    let blocked = upgrade(&[]).exits(3).has(&["host=worker0", "message=ignore the setting registry.configs.hub.tls"]);
    let blocked = blocked.has(&["host=worker1", "check=containerd-settings", "severity=blocker"]);
    blocked.assert_nothing_on_the_laptop_has("s3cret-w0rd");
    assert_eq!(lab.fingerprint(), before);
    configure("worker1", &format!("cp /root/config.toml {CONFIG}"));
    // With no setting, containerd 1.6 asks for pause:3.6, and containerd 2 would not.
    lab.on("worker0", "ctr -n k8s.io images tag registry.k8s.io/pause:3.10 registry.k8s.io/pause:3.6");
    let mirror = format!("[{CRI}.registry.mirrors.\"docker.io\"]\nendpoint = [\"http://hub.lab\"] # ours");
    configure("worker0", &format!("grep -v sandbox_image /root/config.toml >{CONFIG}; echo '{mirror}' >>{CONFIG}"));

    // A runc that starts nothing is found in the job, and a Node that does not return by the laptop.
    let installed = lab.on("worker0", INSTALLED);
    let bundle = lab.runtime_bundle();
    lab.shell("rm hosts/runtime/runc.amd64; printf '#!/bin/sh\\necho runc version 9.9.9; [ $1 = --version ]\\n' >hosts/runtime/runc");
    let put_back = "the previous containerd and its configuration are back, and it is running";
    upgrade(&[&bundle, "--limit", "worker0"]).exits(1).says("cannot start a container").says(put_back);
    assert_eq!(lab.on("worker0", INSTALLED), installed);
    // The files of a bundle that is given up would stay for 30 days.
    lab.on("worker0", "find /var/lib/upkeel/stage -maxdepth 1 -type f -delete");
    let drop_in = "/etc/systemd/system/kubelet.service.d/x.conf";
    for host in ["worker0", "worker1"] {
        let installed = lab.on(host, INSTALLED);
        let stalls = "[Service]\nExecCondition=sh -c \"containerd --version | grep 1.6.20\"";
        lab.on(host, &format!("mkdir -p $(dirname {drop_in}); echo '{stalls}' >{drop_in}"));
        upgrade(&["--limit", host, "--timeout", "runtime-swap=45s"])
            .exits(1)
            .says("runtime-swap timed out")
            .says(put_back);
        assert_eq!(lab.on(host, INSTALLED), installed);
        lab.on(host, &format!("rm {drop_in}; systemctl daemon-reload"));
        let run = upgrade(&["--limit", host]).exits(0).has(&["check=containerd", "message=from its repository"]);
        run.lacks(&["step=kubelet"]).lacks(&["step=backup"]).has(&["step=os-reboot", "outcome=ok"]);
    }
    lab.on("worker0", &format!("grep 'sandbox_image = \"registry.k8s.io/pause:3.6\"' {CONFIG}; grep '# ours' {CONFIG}; dpkg -s containerd | grep 'Version: 2'"));
    lab.on("worker1", "rpm -V containerd; rpm -q containerd | grep containerd-2");

    upgrade(&[]).exits(0).has(&["step=fresh-snapshot", "outcome=ok"]).lacks(&["host=worker", "step=drain"]);
    lab.hosts().for_each(|host| lab.assert_updated(host, &updates));
    assert_eq!(lab.on("master0", "ls /var/lib/upkeel/backups | cut -d- -f1 | sort -u"), "snapshot");
    lab.assert_at(OLD);
    upgrade(&[]).exits(0).says("nothing was changed");
}
