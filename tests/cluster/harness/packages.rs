//! Hosts whose programs belong to a package manager.

use super::{
    lab::{Lab, OLD},
    mirror::Mirror,
};

/// Has apt or dnf own the three programs, at the old version and held.
pub fn adopt_by(manager: &str, mirror: &Mirror) -> String {
    adopt_at(OLD, manager, mirror)
}

pub fn adopt_at(version: &str, manager: &str, mirror: &Mirror) -> String {
    let (minor, _) = version.rsplit_once('.').unwrap();
    let packages = format!("http://{}/packages", mirror.files);
    let (repository, names) = (format!("{packages}/core:/stable:/{minor}"), "kubeadm kubelet kubectl");
    match manager {
        "apt" => format!(
            "curl -sf {packages}/Release.key >/etc/apt/keyrings/k.asc; : >/etc/apt/sources.list
            echo 'deb [signed-by=/etc/apt/keyrings/k.asc] {repository}/deb/ /' >/etc/apt/sources.list.d/kubernetes.list
            apt-get update -qq; apt-get install -qq {names}; apt-mark hold {names} cri-tools; echo '# mine' >/etc/default/kubelet"
        ),
        _ => format!(
            "rm /etc/dnf/plugins/local.conf /usr/lib/python3/dist-packages/dnf-plugins/local.py
            mkdir -p /etc/yum.repos.d /etc/dnf/vars /etc/rpm; echo 1 >/etc/dnf/vars/releasever; echo '%_dbpath /var/lib/rpm' >/etc/rpm/macros
            printf '[k]\nname=k\nbaseurl={repository}/rpm/\ngpgcheck=1\ngpgkey={packages}/Release.key\nexclude={names} cri-tools\n' >/etc/yum.repos.d/k.repo
            dnf -qy install --disableexcludes=k {names}; dnf -q --disablerepo=k versionlock add kubelet"
        ),
    }
}

pub fn assert_packaged(lab: &Lab, host: &str, manager: &str, kubelet: &str) {
    let (number, own) = (
        kubelet.trim_start_matches('v'),
        if manager == "apt" { "cri-tools kubeadm kubectl kubelet # mine" } else { "" },
    );
    let (script, expected) = match manager {
        "apt" => (
            "dpkg -V kubeadm kubelet kubectl | grep -v ' c ' || true; dpkg-query -Wf '${Version} ' kubelet; apt-mark showhold; cat /etc/default/kubelet",
            format!("{number}-1.1 {own}"),
        ),
        _ => (
            "rpm -V kubeadm kubelet kubectl; rpm -q kubelet; dnf -q --disablerepo=k versionlock list",
            format!("kubelet-{number}-1.1.x86_64 kubelet-0:{number}-1.1.*"),
        ),
    };
    assert_eq!(lab.on(host, script).replace('\n', " "), expected, "{host}");
}
