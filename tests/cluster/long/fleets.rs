//! Fleets as admins have them: packages, bastions, mirrors, external etcd and a backlog.

use crate::harness::{
    client::Client,
    history::History,
    lab::{Lab, NEW, OLD, home, release},
    mirror::Mirror,
    packages::{adopt_by, assert_packaged},
};

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn packages_behind_a_bastion_with_a_sudo_password() {
    let lab = Lab::fresh(1, 4);
    lab.shell(&format!("$PROJECT/tests/lab/packages {OLD} {NEW}"));
    let mirror = Mirror::start("10.77.0.2", false);
    let owners = [("master0", "apt"), ("worker0", "dnf"), ("worker1", "apt"), ("worker2", "apt"), ("worker3", "dnf")];
    for (host, manager) in owners {
        lab.on(host, &adopt_by(manager, &mirror));
        lab.on(host, "echo ops:sesame | chpasswd; printf 'Defaults requiretty\nops ALL=(ALL) ALL\n' >/etc/sudoers.d/ops
            nft 'add table ip wall; add chain ip wall in { type filter hook input priority 0; }; add rule ip wall in ip saddr != 10.77.0.1 tcp dport 22 reject'");
    }
    lab.reconfigure_sshd("master0", "DisableForwarding yes\nMaxSessions 2");
    lab.shell("! ssh -F $LAB/ssh_config master0 true");
    lab.inventory("ssh.jump = 'gateway'\nrollout.max_unavailable = 2");
    let upgrade = |bundle: &str, hosts: &str| {
        let arguments = ["upgrade", "--to", NEW, "--bundle", bundle, "--yes", "--output", "json", "--limit", hosts];
        lab.upkeel_with(&[("UPKEEL_SUDO_PASSWORD", "sesame")], &arguments)
    };

    let before = lab.fingerprint();
    lab.on("master0", "mv /etc/apt/keyrings/k.asc /root; : >/etc/apt/keyrings/k.asc");
    upgrade(&release(), "master0").exits(3).has(&["check=packages", "message=NO_PUBKEY"]);
    lab.on("master0", "mv /root/k.asc /etc/apt/keyrings/");
    assert_eq!(lab.fingerprint(), before);

    let history = History::record();
    upgrade(&release(), "master0,worker0,worker1").exits(0).has(&["check=packages", "severity=handled"]);
    for (host, manager) in &owners[..3] {
        assert_packaged(&lab, host, manager, NEW);
        lab.on(host, "grep -rh stable:/v1.33/ /etc/apt/sources.list.d /etc/yum.repos.d -s | grep .");
    }

    // The other two take the bundle's packages, and their new kubelet fails the first time.
    let bundle = lab.bundle_with(&[("packages/README", "")]);
    lab.shell("ln -s $LAB/packages/core:/stable:/v1.33/*/*.{deb,rpm} bundle/packages/");
    let drop_in = "/etc/systemd/system/kubelet.service.d";
    for (host, manager) in &owners[3..] {
        lab.on(host, &format!("mkdir -p {drop_in}; printf '[Service]\nExecStartPre=sh -c \"kubelet --version | grep {OLD}\"\n' >{drop_in}/x.conf"));
        upgrade(&bundle, host).exits(1).says("the previous kubelet and its configuration are back, and it is running");
        assert_packaged(&lab, host, manager, OLD);
        lab.on(host, &format!("rm {drop_in}/x.conf"));
    }
    drop(mirror);
    upgrade(&bundle, "all").exits(0);
    owners.iter().for_each(|(host, manager)| assert_packaged(&lab, host, manager, NEW));
    lab.assert_upgraded();
    history.assert_budget_kept();
}

/// Debian 13 has containerd 1.7. worker1 keeps 1.6.
const NEWER_RUNTIME: &str = r#"from=$LAB/containerd-trixie
  if [ ! -e $from/usr/bin/ctr ]; then
    rm -rf $from
    ${LAB_TOOL%/*}/outside mmdebstrap --quiet --variant=extract --include=containerd trixie $from
  fi
  for node in master0 worker0; do install $from/usr/bin/{ctr,containerd,containerd-shim-runc-v2} $LAB/nodes/$node/rootfs/usr/bin; done"#;

/// etcd runs on the gateway, with its own CA. The hosts know the site's registry, and have its images under its name.
const SITE: &str = r#"pki=$LAB/nodes/master0/rootfs/etc/site gateway=$LAB/nodes/gateway/rootfs
  mkdir -p $pki; cd $pki; new="openssl req -x509 -newkey rsa:2048 -nodes -days 90"
  $new -subj /CN=ca -keyout ca.key -out ca.crt 2>/dev/null
  $new -subj /CN=etcd -keyout etcd.key -out etcd.crt -CA ca.crt -CAkey ca.key -addext subjectAltName=IP:10.77.0.1 -addext basicConstraints=CA:FALSE 2>/dev/null
  cp -r $pki $gateway/etc; install $LAB/parts/usr/bin/etcd $gateway/usr/bin
  $LAB_TOOL exec gateway systemd-run -q etcd --data-dir /var/lib/etcd --listen-client-urls https://10.77.0.1:2379 \
    --advertise-client-urls https://10.77.0.1:2379 --client-cert-auth --trusted-ca-file /etc/site/ca.crt \
    --cert-file /etc/site/etcd.crt --key-file /etc/site/etcd.key
  for node in master0 worker0; do
    $LAB_TOOL exec $node sh -ec 'printf "[plugins.\"io.containerd.grpc.v1.cri\".registry]\nconfig_path = \"/etc/containerd/certs.d\"\n" >>/etc/containerd/config.toml; systemctl start containerd'
    for image in $($LAB/release/v1.32.3/bin/kubeadm config images list --kubernetes-version v1.32.3 | grep -v etcd); do
      name=${image##*/}
      $LAB_TOOL exec $node sh -ec "ctr -n k8s.io images import -; ctr -n k8s.io images tag $image hub.lab/k8s/$name" <$LAB/release/v1.32.3/images/${name%:*}.tar >/dev/null
    done
  done"#;

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn external_etcd_and_the_sites_own_registry() {
    let etcd = "{endpoints: ['https://10.77.0.1:2379'], caFile: /etc/site/ca.crt, certFile: /etc/site/etcd.crt, keyFile: /etc/site/etcd.key}";
    let lab = Lab::custom(OLD, 1, SITE, &format!("imageRepository: hub.lab/k8s\\netcd: {{external: {etcd}}}"));
    let images = |host| lab.on(host, "ctr -n k8s.io images ls -q");
    lab.upkeel(&["push", "--bundle", &release()]).exits(0).says("under another repository's name");
    assert!(images("worker0").contains(&format!("hub.lab/k8s/kube-proxy:{NEW}")));

    let mirror = Mirror::start("10.77.0.2", false);
    mirror.publish(NEW);
    for host in lab.hosts() {
        lab.on(
            host,
            &format!("ctr -n k8s.io images rm $(ctr -n k8s.io images ls -q | grep -e {NEW} -e 3.5.21 -e v1.12)"),
        );
    }
    lab.inventory(&format!("{}\nartifacts.pull = true", mirror.settings()));
    let upgrade = || lab.upkeel(&["upgrade", "--to", NEW, "--yes", "--output", "json"]);
    let before = lab.fingerprint();
    upgrade().exits(3).has(&["check=rehearsal", "message=could not pull hub.lab/k8s/"]);
    let unrehearsed = lab.upkeel(&["upgrade", "--to", NEW, "--yes", "--output", "json", "--skip-rehearsal"]);
    unrehearsed
        .exits(1)
        .has(&["event=diagnosis", "cause=the host could not pull hub.lab/k8s/"])
        .lacks(&["step=backup"]);
    assert_eq!(lab.fingerprint(), before);
    for host in lab.hosts() {
        let folder = "/etc/containerd/certs.d/hub.lab";
        lab.on(host, &format!("mkdir -p {folder}; echo '[host.\"http://{}\"]' >{folder}/hosts.toml", mirror.registry));
    }
    let etcdctl =
        "$LAB/parts/usr/bin/etcdctl --endpoints https://10.77.0.1:2379 --cacert ca.crt --cert etcd.crt --key etcd.key";
    let etcdctl = format!("unset https_proxy HTTPS_PROXY; cd $LAB/nodes/gateway/rootfs/etc/site; {etcdctl}");
    lab.shell(&format!("{etcdctl} member add ghost --learner --peer-urls=http://127.0.0.1:1"));
    upgrade().exits(3).has(&["check=etcd", "message=still a learner"]);
    lab.shell(&format!("{etcdctl} member remove $({etcdctl} member list | grep unstarted | cut -d, -f1)"));

    upgrade().exits(0).has(&["step=pull", "outcome=ok", "host=worker0"]);
    assert!(!images("worker0").contains(&format!("kube-apiserver:{NEW}")));
    assert_eq!(lab.shell(&format!("cd cache/upkeel/bundles/{NEW}; find bin images -type f 2>/dev/null | wc -l")), "3");
    lab.on("master0", "cd /var/lib/upkeel/backups/*; grep -q totalKey etcd-status.json; grep -qa /registry/deployments/default/web etcd.db");
    lab.hosts().for_each(|host| assert_eq!(lab.kubelet_version(host), NEW));
    assert!(lab.kubectl("get --raw /version").contains(NEW));
    lab.kubectl("rollout status deployment web");
    lab.assert_tidy();
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_backlog_of_five_minor_releases_from_a_mirror_and_a_created_bundle() {
    const LAST: &str = "v1.34.3";
    let (lab, mirror) = (Lab::custom("v1.29.4", 2, NEWER_RUNTIME, ""), Mirror::start("127.0.0.1", false));
    let hops = ["v1.30.3", "v1.31.4", OLD, NEW];
    hops.iter().chain([&LAST]).for_each(|version| mirror.publish(version));
    assert_eq!(lab.kubectl("get nodes -o wide").matches("containerd://1.7.").count(), 2);
    lab.inventory(&mirror.settings());
    let bundle = |version: &str| format!("--bundle={}/release/{version}", home().display());
    let all: Vec<String> = hops.iter().chain([&LAST]).map(|version| bundle(version)).collect();
    let plan = ["plan", "--to", LAST].into_iter().chain(all.iter().map(String::as_str)).collect::<Vec<_>>();
    lab.upkeel(&plan).exits(3).says("the step to v3.6.5 is not safe (on the hop to v1.34.3)");
    lab.on("master0", "rm -r /var/lib/upkeel/stage");

    let (history, client, started) = (History::record(), Client::start(), std::time::Instant::now());
    let run = lab.upkeel(&["upgrade", "--to", NEW, "--yes", "--output", "json"]).exits(0).was_rehearsed_and_probed();
    assert_eq!(run.events(&["event=step_finished", "step=rehearse"]).len(), 1);
    assert_eq!(run.events(&["step=rehearse", "line=SUCCESS!"]).len(), 4);
    println!("four hops took {:.0?}", started.elapsed());
    assert_eq!(run.events(&["event=step_finished", "step=kubeadm-apply"]).len(), 4);
    // Every hop's backup stays, and the programs and pinned images of the last hop.
    let kept = lab.on("master0", "cd /var/lib/upkeel; echo backups/*/etcd.db previous/*");
    let backups = hops.map(|hop| format!("backups/before-{hop}/etcd.db")).join(" ");
    assert_eq!(kept, format!("{backups} previous/before-{NEW}"));
    let pinned = lab.on(
        "worker0",
        "ctr -n k8s.io images ls | grep pinned=pinned | grep -o '^[^ ]*kube-proxy:[^ ]*' | cut -d: -f2 | xargs",
    );
    assert_eq!(pinned, format!("{OLD} {NEW}"));
    let (sent, failed) = client.stop();
    println!("{} of {sent} requests failed: {failed:#?}", failed.len());
    assert!(failed.len() * 100 < sent, "the workload was not up");
    lab.assert_upgraded();

    lab.on("master0", r"kubectl -n kube-system get cm kubeadm-config -o yaml | sed 's/^\( *\)dataDir:.*/&\n\1imageTag: 3.5.21-0/' | kubectl replace -f -");
    lab.upkeel(&["bundle", "create", "made", "--to", LAST, "-i", "lab.toml"]).exits(0).says("etcd:3.5.21-0");
    drop(mirror);
    let upgrade = |bundle, hosts| lab.upkeel(&["upgrade", "--to", LAST, "--bundle", bundle, "--yes", "--limit", hosts]);
    let before = lab.fingerprint();
    lab.shell(
        "cp -al made cut; cp -al made altered; f=$(ls cut/images/*proxy*); head -c -9999 $f >x; mv x $f
        f=altered/bin/amd64/kubelet; { cat $f; echo; } >x; mv x $f",
    );
    upgrade("cut", "all").exits(2).says("kube-proxy_v1.34.3-amd64.tar");
    upgrade("altered", "all").exits(2).says("bin/amd64/kubelet does not match");
    assert_eq!(lab.fingerprint(), before);
    for hosts in ["control-planes", "workers"] {
        upgrade("made", hosts).exits(0);
        assert_eq!(lab.kubelet_version("worker1"), if hosts == "workers" { LAST } else { NEW });
    }
    lab.hosts().for_each(|host| assert_eq!(lab.kubelet_version(host), LAST));
    assert!(lab.kubectl("get --raw /version").contains(LAST));
    lab.assert_healthy();
    lab.assert_tidy();
    history.assert_budget_kept();
}

/// Six hundred names for one machine, which counts its connections. The first host's has been closed by then.
#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn more_hosts_than_connections() {
    let lab = Lab::machines(2);
    let address = lab.shell("ssh -F $LAB/ssh_config -G worker1 | sed -n 's/^hostname //p'");
    let own = format!("IdentityFile {0}/id_ed25519\nUserKnownHostsFile {0}/known_hosts", home().display());
    lab.write(
        "names",
        &format!("Include {}/ssh_config\nHost n*\nHostName {address}\nUser root\n{own}", home().display()),
    );
    lab.write("lab.toml", "control_planes = ['worker0']\nworkers = ['n[001:600]']\nssh.config = 'names'");
    let count =
        lab.playbook("count", "n001", &["name = 'count'\nrun = 'ss -Htn state established sport = :22 | wc -l'"]);
    let run = lab.start_playbook(&count, &[]).end().exits(0).lacks(&["event=finding"]).lacks(&["message=was lost"]);
    let open: usize = run.events(&["event=step_output", "step=count"])[0]["line"].as_str().unwrap().parse().unwrap();
    assert!((500..=513).contains(&open), "{open} connections");
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn of_600_hosts_no_more_than_512_keep_an_idle_connection() {
    let mut lab = Lab::machines(2);
    // All these names lead to one machine, which can then count the connections.
    lab.shell("sed 's/^Host worker1$/Host name*/' $LAB/ssh_config >ssh_config");
    lab.workers = (0..600).map(|number| format!("name{number}")).collect();
    lab.inventory("ssh.config = 'ssh_config'");
    let count = "ss -Htn state established sport = :22 | wc -l";
    let run = lab.upkeel(&["exec", "--limit", "workers", "--max-unavailable", "8", "--output", "json", "--", count]);
    let run = run.exits(0).lacks(&["message=the SSH connection was lost"]);
    let lines = run.events(&["event=step_output"]);
    let counts: Vec<usize> = lines.iter().map(|event| event["line"].as_str().unwrap().parse().unwrap()).collect();
    assert_eq!(counts.len(), 600);
    let most = counts.iter().max().unwrap();
    assert!((512..=520).contains(most), "{most}");
}
