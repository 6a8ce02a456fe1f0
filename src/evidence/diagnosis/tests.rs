//! The logs here are made up, in the programs' own formats.

use serde_json::json;

use super::diagnose;

fn cause_of(pieces: &[(&str, &str)]) -> String {
    let pieces: Vec<_> = pieces.iter().map(|(name, text)| (name.to_string(), text.to_string())).collect();
    diagnose(&pieces).cause
}

fn cause(log: &str) -> String {
    cause_of(&[("saved.txt", log)])
}

fn journal(lines: &[(&str, &str, &str)]) -> String {
    let line =
        |(time, program, text): &(&str, &str, &str)| format!("2026-01-01T{time}+00:00 w1 {program}[7]: {text}\n");
    lines.iter().map(line).collect::<Vec<_>>().concat()
}

const GIVES_UP: &str = r#"E0101 00:00:01.000000 7 run.go:72] "command failed" err="reading /etc/a.yaml: bad indent""#;

#[test]
fn with_no_rule_the_cause_is_the_program_and_its_first_fatal_error() {
    let log = journal(&[
        ("00:00:00", "kubelet", "Flag --x has been deprecated, and will fail one day"),
        ("00:00:01", "kubelet", GIVES_UP),
        ("00:00:02", "systemd", "kubelet.service: Main process exited, code=exited, status=1/FAILURE"),
        ("00:00:12", "kubelet", r#"E0101 00:00:12.000000 7 run.go:72] "command failed" err="the lock is held""#),
    ]);
    assert_eq!(cause(&log), "the kubelet failed: reading /etc/a.yaml: bad indent");
}

#[test]
fn each_framing_gives_the_same_error() {
    let (start, end) = GIVES_UP.split_at(50);
    let logs = [
        format!("Jan  1 00:00:01 w1 kube-proxy[7]: {GIVES_UP}"),
        format!("2026-01-01T00:00:01Z stderr P {start}\n2026-01-01T00:00:01Z stderr F {end}"),
        json!({"log": GIVES_UP, "time": "2026-01-01T00:00:01Z"}).to_string(),
        json!({"ts": 1.0, "msg": "command failed", "err": "reading /etc/a.yaml: bad indent"}).to_string(),
        format!("starting\r{GIVES_UP}\r"),
        format!("\x1b[31m{GIVES_UP}\x1b[0m\r\n"),
    ];
    for log in logs {
        assert_eq!(
            cause_of(&[("kube-proxy.log", &log)]),
            "kube-proxy failed: reading /etc/a.yaml: bad indent",
            "{log}"
        );
    }
}

#[test]
fn a_program_is_named_only_if_something_names_it() {
    let crash = "2026-01-01T00:00:00Z stderr F Error: unknown flag: --old";
    assert_eq!(cause(crash), "the program does not know the flag --old");
    let named = "kube-apiserver does not know the flag --old";
    assert_eq!(cause_of(&[("kept-pods/kube-apiserver-ab12-0.log", crash)]), named);
    assert_eq!(cause(&format!("root@m1:~# cat /var/log/containers/kube-apiserver-m1.log\n{crash}")), named);
}

#[test]
fn a_line_that_a_step_repeats_is_laid_to_who_printed_it() {
    let line = |process: u32| {
        format!(r#"E0101 00:00:01.000000 {process} run.go:72] "command failed" err="unrecognized feature gate: Old""#)
    };
    let step = format!("upkeel: it said:\n{}\nw1: kubelet failed: the new kubelet does not stay up\n", line(7));
    let by = |program: &str, process| format!("2026-01-01T00:00:01+0000 w1 {program}[{process}]: {}\n", line(process));
    let cause_with = |journal: String| cause_of(&[("step.log", &step), ("kubelet.log", &journal)]);

    assert_eq!(cause_with(by("kubelet", 7)), "the kubelet does not know the feature gate Old");
    let unnamed = "the program does not know the feature gate Old";
    assert_eq!(cause_with(by("kubelet", 8)), unnamed);
    assert_eq!(cause_with(by("kubelet", 7) + &by("containerd", 7)), unnamed);
}

#[test]
fn kubeadms_phase_is_given_also_from_inside_ansibles_result() {
    let error =
        "error execution phase addon/coredns: unable to patch \"kube-dns\"\nTo see the stack trace of this error";
    let expected = "kubeadm failed in its phase addon/coredns: unable to patch \"kube-dns\"";
    assert_eq!(cause(error), expected);
    let result = json!({"cmd": ["timeout", "9", "/usr/bin/kubeadm"], "stderr": error, "msg": "non-zero return code"});
    assert_eq!(cause(&format!("10:00:00 ERROR ci - fatal: [m1]: FAILED! => {result}")), expected);
}

#[test]
fn a_kill_is_laid_to_who_was_killed() {
    let log = "[upgrade/prepull] Pulling images required for setting up a Kubernetes cluster\nError: signal: killed";
    assert!(
        cause(log).starts_with("kubeadm was killed, and had last said: [upgrade/prepull] Pulling"),
        "{}",
        cause(log)
    );
}

#[test]
fn a_panic_is_laid_to_the_program_in_its_trace() {
    let log = "panic: page 7 is freed twice\n\ngoroutine 1 [running]:\ngo.etcd.io/etcd/server/v3/mvcc.open()";
    assert_eq!(cause(log), "etcd failed: panic: page 7 is freed twice");
}

#[test]
fn a_known_fault_just_before_the_end_comes_first() {
    let expired = "E0101 00:00:00.000000 7 bootstrap.go:1] the client certificate is expired: 2025-01-01";
    let found = cause(&journal(&[("00:00:00", "kubelet", expired), ("00:00:01", "kubelet", GIVES_UP)]));
    assert!(
        found.starts_with("the kubelet reports: the client certificate is expired") && found.ends_with("bad indent")
    );
}

#[test]
fn a_timeout_is_told_after_what_kept_failing() {
    let once = "E0101 00:00:00.000000 7 a.go:1] the cache is cold\n";
    let again = "W0101 00:00:01.000000 7 b.go:1] the policy x.example.com says no\n".repeat(9);
    let found = cause(&format!("{once}{again}F0101 00:01:00.000000 7 c.go:1] timed out waiting for the condition"));
    assert_eq!(found, "the policy x.example.com says no; and timed out waiting for the condition");
}

#[test]
fn what_was_said_before_the_step_is_noise() {
    let usual = r#"E0101 00:00:00.000000 7 dns.go:1] "Could not open resolv conf" err="no such file""#;
    let mut lines = vec![("00:00:00", "kubelet", usual), ("00:01:01", "kubelet", usual)];
    let cause_with = |lines: &[_]| {
        let log = journal(lines);
        cause_of(&[("step.log", ""), ("step-began.txt", "2026-01-01T00:01:00Z"), ("kubelet.log", &log)])
    };
    assert_eq!(cause_with(&lines), "no known cause fits");
    lines.extend([
        ("00:01:02", "systemd", "Starting kubelet.service..."),
        ("00:01:02", "check-disk", "/data is not mounted"),
        ("00:01:02", "systemd", "kubelet.service: Control process exited, code=exited, status=1/FAILURE"),
    ]);
    assert_eq!(
        cause_with(&lines),
        "check-disk failed in a command of kubelet.service, such as its ExecStartPre: /data is not mounted"
    );
}

#[test]
fn a_known_fault_that_persists_outweighs_an_error_that_has_passed() {
    let at_the_start =
        r#"E0101 00:00:01.000000 1 controller.go:145] "Failed to ensure lease exists" err="no namespace""#;
    let cause_with = |warning: &str, times| {
        let later = format!("W0101 00:09:00.000000 1 logging.go:55] failed to connect: {warning}\n").repeat(times);
        cause_of(&[("pods/kube-apiserver-a-0.log", at_the_start), ("pods/kube-apiserver-a-1.log", &later)])
    };
    let expired = "x509: certificate has expired or is not yet valid";
    assert!(cause_with(expired, 9).contains(expired));
    assert!(cause_with(expired, 1).contains("no namespace"));
    assert!(cause_with("the peer is slow", 9).contains("no namespace"));

    let timed_out = "F0101 00:09:20.000000 1 instance.go:226] Error creating leases: context deadline exceeded";
    let last = format!("W0101 00:09:00.000000 1 logging.go:55] failed to connect: {expired}\n").repeat(9) + timed_out;
    let noise = format!("{at_the_start}\n").repeat(9);
    assert!(
        cause_of(&[("pods/kube-apiserver-a-0.log", &noise), ("pods/kube-apiserver-a-1.log", &last)]).contains(expired)
    );
}

#[test]
fn facts_come_before_logs() {
    let log = journal(&[("00:00:01", "kubelet", GIVES_UP)]);
    let with = |name, text| cause_of(&[("kubelet.log", &log), (name, text)]);
    assert!(with("room.txt", "900 4096 9 99 /\n0 4096 9 99 /var\n").starts_with("the disk at /var is full"));
    let held = json!([{"name": "shop/db-0", "leaving": true, "finalizers": ["example.com/backup"]}]).to_string();
    assert_eq!(
        with("awaited.json", &held),
        "shop/db-0 is being deleted, and is held by the finalizer example.com/backup"
    );
    let crashing =
        json!([{"name": "net/cni-x", "daemon_set": "net/cni", "crash": "exit 1", "leaving": false, "finalizers": []}]);
    assert!(
        with("awaited.json", &crashing.to_string()).starts_with("net/cni-x, of the DaemonSet net/cni, keeps crashing")
    );
}

#[test]
fn a_healthy_log_has_no_cause() {
    let log = "I0101 00:00:00.000000 7 server.go:1] \"Started kubelet\"\nFlag --x has been deprecated, use the file";
    assert_eq!(cause(log), "no known cause fits");
}

fn fix(log: &str) -> String {
    diagnose(&[("saved.txt".into(), log.into())]).fix
}

#[test]
fn a_package_managers_reason_is_told_from_its_last_line() {
    let apt = "Reading package lists...\nThe following packages have unmet dependencies:\n \
        kubelet : Depends: kubernetes-cni (>= 9.1) but 8.0 is to be installed\nE: Unable to correct problems, you have held broken packages.";
    assert!(
        cause(apt).contains("kubernetes-cni (>= 9.1)") && fix(apt).contains("fitting kubernetes-cni"),
        "{}",
        cause(apt)
    );
    let dnf = "Error: \n Problem: cannot install the best candidate\n  - nothing provides cri-tools >= 9 needed by kubeadm\n(try to add '--skip-broken')";
    assert!(fix(dnf).contains("fitting cri-tools"), "{}", cause(dnf));
    let key = "Err:2 https://packages.invalid  InRelease\n  The following signatures were invalid: EXPKEYSIG 12AB\nE: Some index files failed to download.";
    assert!(cause(key).contains("EXPKEYSIG") && fix(key).contains("signing key"), "{}", cause(key));
}

#[test]
fn a_wrappers_prefix_and_last_line_are_seen_through() {
    let lines = [
        "[preflight] Running pre-flight checks",
        "error execution phase preflight: the lock is held",
        "To see the stack trace of this error",
    ];
    let bare = cause(&lines.join("\n"));
    for prefix in ["    master: ", "[10.0.0.N] ", "null_resource.up[N] (remote-exec): ", "10.0.0.1:22\t", "node-N  | "]
    {
        let wrapped =
            (1..).zip(lines).map(|(number, line)| format!("{}{line}\n", prefix.replace('N', &number.to_string())));
        let log = wrapped.collect::<String>() + "Error: Process exited with status 1";
        assert_eq!(cause(&log), bare, "{log}");
    }
}

#[test]
fn a_warning_or_an_ignored_check_is_never_the_cause_of_an_error() {
    let warnings = "W0101 00:00:01.000000 7 utils.go:69] The recommended value for \"clusterDNS\" in \"KubeletConfiguration\" is: [1]\n\
        [preflight] The system verification failed. Printing the output from the verification:\n\
        \t[WARNING Swap]: running with swap on is not supported\n";
    assert_eq!(
        cause(&format!("{warnings}error: timed out waiting for the condition")),
        "timed out waiting for the condition"
    );
    assert!(cause(warnings).starts_with("there is no error, only a warning: ") && cause(warnings).contains("swap"));
}

#[test]
fn the_fix_is_for_what_is_really_wrong() {
    for (log, word) in [
        (r#"Error: failed calling webhook "a.b": Post "https://a.svc/x": Proxy Authentication Required"#, "NO_PROXY"),
        ("Error: part of the existing bootstrap client certificate is expired: 2020-01-01", "kubelet.conf"),
        (
            "Error: x509: certificate has expired or is not yet valid: current time 2020-01-01T00:00:00Z is before 2021",
            "clock is wrong",
        ),
        (
            "Error: x509: certificate has expired or is not yet valid: current time 2022-01-01T00:00:00Z is after 2021",
            "certs renew",
        ),
        ("error when evicting pods/a: Cannot evict pod as it would violate the pod's disruption budget.", "get pdb"),
        ("Error: kubelet is configured to not run on a host using cgroup v1", "failCgroupV1"),
        (r#"Error: failed to pull image "a/b:1": 429 Too Many Requests"#, "limits pulls"),
        ("Error: [invalid kernel flag: kernel/panic, expected value: 10, actual value: 0]", "sysctl"),
        (r#"Error: nodes "a.b" is forbidden: node "a" is not allowed to modify node "a.b""#, "--hostname-override"),
        (
            r#"Error: plugin type="x" failed (add): no IP addresses available in range set: 10.0.0.1-10.0.0.9"#,
            "/var/lib/cni",
        ),
        (r#"Error: plugin type="x" failed (add): Unauthorized"#, "network plugin x"),
        ("panic: failed to recover v3 backend from snapshot", "etcd restore"),
        ("[ERROR ControlPlaneNodesReady]: there are NotReady control-planes in the cluster: [b]", "that control plane"),
        ("Error: package a-1.x86_64 from x conflicts with runc provided by runc-1.x86_64", "their own runc"),
        ("Error: invalid Node Allocatable configuration. Resource \"memory\" has a reservation of 9Gi", "kubeReserved"),
        ("Error: unknown 'kubernetes.io' labels specified with --node-labels: [kubernetes.io/x]", "kubectl label"),
        (r#"Error: could not init cloud provider "x": unknown cloud provider "x""#, "set it to external"),
        ("Error: failed to load Kubelet config file /a.yaml, error open /a.yaml: no such file", "phase kubelet-config"),
        ("Error: open /run/systemd/resolve/resolv.conf: no such file or directory", "start systemd-resolved"),
        ("Error: failed to build map of initial containers from runtime: no PodsandBox found", "crictl rm"),
        ("Error: runc create failed: apparmor failed to apply profile: invalid argument", "apparmor package"),
        ("Error: ip6tables-restore v1.8.9 (nf_tables): unknown option \"--xor-mark\"", "netfilter module"),
        ("[FATAL] plugin/loop: Loop (127.0.0.1:4 -> :53) detected for zone \".\"", "real name servers"),
        ("Error: listen tcp :53: bind: permission denied", "NET_BIND_SERVICE"),
        (r#"Error: Get "https://a:10250/containerLogs/b": remote error: tls: internal error"#, "get csr"),
        ("Error: member 8e9e05c52164694d has already been bootstrapped", "as a new member"),
        ("panic: cluster cannot be downgraded (current version: 3.5.21)", "--restore-etcd"),
        ("Error: kubeadm can upgrade only 1 minor version at a time", "each minor release in turn"),
        ("Error: can not mix '--config' with arguments [patches]", "UpgradeConfiguration"),
        ("Error: your configuration file uses an old API spec: \"kubeadm.k8s.io/v1beta2\"", "config migrate"),
        ("Error: node a doesn't have kubeadm.alpha.kubernetes.io/cri-socket annotation", "annotate node"),
        (r#"Error: nodes is forbidden: User "kubernetes-admin" cannot list resource "nodes""#, "super-admin.conf"),
        (
            "Error: rename /etc/kubernetes/manifests/a /etc/kubernetes/tmp/a: invalid cross-device link",
            "one file system",
        ),
        ("error: cannot delete Pods with local storage (use --delete-emptydir-data): a/b", "consent"),
        ("Error: open /etc/kubernetes/pki/ca.key: no such file or directory", "external CA"),
        ("Error: open /etc/audit.yaml: no such file or directory", "put /etc/audit.yaml on this host"),
        (
            " end of file on stdin at conffile prompt\nE: Sub-process /usr/bin/dpkg returned an error code (1)",
            "--force-confold",
        ),
    ] {
        assert!(fix(log).contains(word), "{log}: {}", fix(log));
    }
}

#[test]
fn a_log_that_was_not_read_is_called_so() {
    let folder = tempfile::tempdir().unwrap();
    let cause_in = |name: &str, bytes: &[u8]| {
        std::fs::write(folder.path().join(name), bytes).unwrap();
        diagnose(&crate::store::read_evidence(&folder.path().join(name)).unwrap()[0].1).cause
    };
    let mut packer = flate2::write::GzEncoder::new(vec![], flate2::Compression::fast());
    std::io::Write::write_all(&mut packer, b"Error: the lock is held\n").unwrap();
    let packed = packer.finish().unwrap();
    assert_eq!(cause_in("a.log.gz", &packed), "the lock is held");
    assert!(cause_in("a.log", &packed).contains("is not text"));
    assert_eq!(cause_in("b.log", b"\n"), "the log is empty");
    assert!(cause_in("c.log", &vec![b' '; 17 << 20]).starts_with("only a part of c.log was read"));
}

#[test]
fn kubeadms_advice_on_an_errors_line_does_not_hide_the_error() {
    let log = "\t[WARNING Swap]: swap is on
error execution phase preflight: [preflight] Some fatal errors occurred:
dial unix /run/gone.sock: no such file[preflight] If you know what you are doing, you can make a check non-fatal
To see the stack trace of this error execute with --v=5 or higher";
    assert_eq!(cause(log), "kubeadm failed in its phase preflight: dial unix /run/gone.sock: no such file");
}

#[test]
fn a_kubelet_that_cannot_start_its_container_manager_has_failed() {
    let log = r#"E0101 00:00:01.000000 7 kubelet.go:98] "Unable to read a file" err="it is not there"
E0101 00:00:02.000000 7 kubelet.go:1688] "Failed to start ContainerManager" err="two policies""#;
    assert_eq!(cause(log), "the kubelet failed: Failed to start ContainerManager: two policies");
}
