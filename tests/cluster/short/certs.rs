//! `certs renew` on a healthy cluster.

use crate::harness::lab::Lab;

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn renewed_certificates_are_served_and_their_ends_are_shown() {
    let lab = Lab::shared();
    let end = || {
        let end = "openssl x509 -noout -enddate -in $LAB/nodes/master0/rootfs/etc/kubernetes/pki/apiserver.crt";
        lab.shell(&format!("date -u +%F -d \"$({end} | cut -d= -f2)\""))
    };
    lab.shorten_certificate("master0", "pki/apiserver.crt", "pki/ca", 100);
    lab.shorten_certificate("master0", "pki/front-proxy-client.crt", "pki/front-proxy-ca", 3000);
    let certificate = |path: &str| lab.on("master0", &format!("cat {path}.crt"));
    let (long_lived, short_lived) = ("/etc/kubernetes/pki/front-proxy-client", "/etc/kubernetes/pki/apiserver");
    let before = [long_lived, short_lived].map(certificate);
    let (old_end, served, processes) = (end(), lab.served_certificate("master0"), lab.component_processes("master0"));
    let untouched = lab.fingerprint();
    lab.upkeel(&["certs", "renew"]).exits(2).says("pass --yes");
    assert_eq!(lab.fingerprint(), untouched);

    let run = lab.start_agreed(&["certs", "renew"]).end().exits(0).lacks(&["host=worker0"]);
    assert_ne!(lab.served_certificate("master0"), served);
    assert_eq!(lab.served_certificate("master0"), lab.on("master0", "cat /etc/kubernetes/pki/apiserver.crt"));
    assert!(lab.component_processes("master0").iter().all(|process| !processes.contains(process)));
    assert_eq!([long_lived, &format!("/var/lib/upkeel/backups/files-*/files{short_lived}")].map(certificate), before);
    lab.on("master0", "rm -r /var/lib/upkeel/backups/files-*; kubeadm certs renew front-proxy-client");
    lab.wait_for_control_plane();
    lab.assert_tidy();

    let run = run.has(&["check=expiry", "severity=handled", "host=master0", &format!("message={old_end}")]);
    let closing = run.events(&["event=run_finished"])[0]["message"].as_str().unwrap().to_owned();
    let has_row = |cells: [&str; 4]| closing.lines().any(|row| cells.iter().all(|cell| row.contains(cell)));
    assert_ne!(end(), old_end);
    assert!(has_row(["HOST", "CERTIFICATE", "BEFORE", "AFTER"]), "{closing}");
    assert!(has_row(["master0", "apiserver", &old_end, &end()]), "{closing}");
}
