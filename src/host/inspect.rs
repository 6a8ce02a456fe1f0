//! Reads what the checks need to know about a host.

use std::{collections::BTreeSet, net::IpAddr, sync::LazyLock};

use regex::Regex;
use serde_json::Value;
use x509_parser::{extensions::GeneralName, pem::Pem};

use super::{Error, Remote, decode, facts::certificates, script, yaml};
use crate::{
    facts::{Certificate, Disk, HostInspection, ManifestFile},
    model::{Json, Version, normal_image},
};

impl Remote {
    pub async fn inspect(&self, certificates_dir: &str) -> Result<HostInspection, Error> {
        let mut inspection =
            parse(&self.call(&script!("inspect", after "describe", after "runtime").arg(certificates_dir)).await?);
        // The script is running before the question is put, so the error is half of one round trip.
        let session = self.transport.start(&script!("clock")).await?;
        let asked = jiff::Timestamp::now().as_millisecond();
        session.send("\n").await?;
        let answer = session.finish().await?.stdout;
        let half = (jiff::Timestamp::now().as_millisecond() - asked) / 2;
        let time = milliseconds(&String::from_utf8_lossy(&answer))?;
        inspection.now = time / 1000;
        inspection.clock_offset_ms = time.saturating_sub(asked + half);
        inspection.clock_error_ms = half;
        inspection.dialled = self.address().await;
        Ok(inspection)
    }

    /// Seconds since 1970, by the host's clock.
    pub async fn now(&self) -> Result<i64, Error> {
        Ok(milliseconds(&self.once(&script!("clock")).await?)? / 1000)
    }
}

fn milliseconds(printed: &str) -> Result<i64, Error> {
    printed.trim().parse().map_err(|_| Error::Host("`date` gave no time".into()))
}

fn parse(text: &str) -> HostInspection {
    let mut host = HostInspection::default();
    let mut network_plugins = BTreeSet::new();
    for line in text.lines() {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["certificate", path, pem] => host.certificates.extend(certificate(decode(path), pem)),
            ["sandbox", image] => host.sandbox_image = Some(normal_image(image)),
            ["systemd-cgroups", value] => host.systemd_cgroups = value.parse().ok(),
            ["containerd", version] => host.containerd = Version::find(&version.replace('~', "-")),
            ["crio", version] => host.crio = Version::find(version),
            ["disk", purpose, size, free, ref mount @ ..] => {
                if let (Ok(size), Ok(free)) = (size.parse(), free.parse()) {
                    host.disks.insert(purpose.into(), Disk { mount: mount.join(" "), size, free });
                }
            }
            ["etcd-bytes", bytes] => host.etcd_bytes = bytes.parse().unwrap_or(0),
            ["manifest", name, replaceable, sha256, text] => host.manifest_files.push(ManifestFile {
                name: decode(name),
                sha256: sha256.into(),
                replaceable: replaceable == "yes",
                pod: yaml(&decode(text)),
            }),
            ["kubelet-server", url] => host.kubelet_server = Some(url.into()),
            ["kubeadm-kubelet-config", text] => host.kubeadm_kubelet_config = Some(yaml(&decode(text))),
            ["kubeadm-kubelet-sha256", sum] => host.kubeadm_kubelet_sha256 = sum.into(),
            ["kubelet-config-file", path] => host.kubelet_config_file = decode(path).trim_end().into(),
            // The file comes first, then each drop-in, which the kubelet applies as a merge patch.
            ["kubelet-config", text] => match yaml(&decode(text)) {
                settings if settings.is_object() => json_patch::merge(&mut host.kubelet_config, &settings),
                _ => {}
            },
            ["kubelet-file", file, text] => {
                host.kubelet_flags.extend(flags(file, &decode(text)).into_iter().map(|flag| (flag, file.into())))
            }
            ["network", text] => host.missing_network_plugins.extend(plugins_of(&decode(text))),
            ["network-plugin", name] => network_plugins.extend([name]),
            ["no-cri", _] => host.no_cri = true,
            ["selinux", _] => host.selinux = true,
            ["swap", _] => host.swap = true,
            ["cgroup-v1", _] => host.cgroup_v1 = true,
            _ => {}
        }
    }
    host.missing_network_plugins.retain(|name| !network_plugins.contains(name.as_str()));
    host
}

/// The programs that a CNI configuration names.
fn plugins_of(text: &str) -> Vec<String> {
    let network: Value = serde_json::from_str(text).unwrap_or_default();
    let plugins = network.items("/plugins").iter().chain([&network]);
    plugins.flat_map(|plugin| [plugin.text("/type"), plugin.text("/ipam/type")]).flatten().map(String::from).collect()
}

/// The first certificate of a chain, or the longest-lived of a bundle of CAs.
fn certificate(path: String, encoded: &str) -> Option<Certificate> {
    let all = certificates(encoded);
    let mut spans = all.iter().filter_map(|pem| {
        let validity = pem.parse_x509().ok()?.validity.clone();
        Some((validity.not_after.timestamp(), validity.not_before.timestamp()))
    });
    let (not_after, not_before) = if path.ends_with("ca.crt") { spans.max() } else { spans.next() }?;
    Some(Certificate { path, not_before, not_after, names: all.first().and_then(names).unwrap_or_default() })
}

fn names(pem: &Pem) -> Option<Vec<String>> {
    let name = |name: &GeneralName| match *name {
        GeneralName::DNSName(name) => Some(name.to_owned()),
        GeneralName::IPAddress(bytes) => {
            let address =
                <[u8; 4]>::try_from(bytes).map(IpAddr::from).or(<[u8; 16]>::try_from(bytes).map(IpAddr::from));
            Some(address.ok()?.to_string())
        }
        _ => None,
    };
    Some(pem.parse_x509().ok()?.subject_alternative_name().ok()??.value.general_names.iter().filter_map(name).collect())
}

/// The kubelet's flags in a unit file or an environment file.
fn flags(file: &str, text: &str) -> Vec<String> {
    static FLAG: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r#"(?:^|[ \t="'])(--[a-z][a-z0-9_-]*)(?:=\\?["']?([^ \t"'\\]*))?"#).ok());
    let unit = file.ends_with(".service") || file.contains(".service.d/");
    let text = text.replace("\\\n", " ");
    let counts = |line: &&str| {
        if unit { line.starts_with("ExecStart=") || line.starts_with("Environment=") } else { !line.starts_with('#') }
    };
    let found = text
        .lines()
        .map(str::trim)
        .filter(counts)
        .flat_map(|line| FLAG.iter().flat_map(move |flag| flag.captures_iter(line)));
    found
        .filter_map(|found| {
            Some(format!("{}={}", found.get(1)?.as_str(), found.get(2).map_or("true", |value| value.as_str())))
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use base64::{Engine, engine::general_purpose::STANDARD};

    use super::*;

    #[test]
    fn a_network_plugin_that_is_named_and_not_there_is_missing() {
        let network = r#"{"plugins": [{"type": "calico", "ipam": {"type": "host-local"}, "policy": {"type": "k8s"}}]}"#;
        let text = format!("network {}\nnetwork-plugin calico\n", STANDARD.encode(network));
        assert_eq!(parse(&text).missing_network_plugins, ["host-local".to_owned()].into());
    }

    #[test]
    fn drop_ins_are_merged_as_the_kubelet_does() {
        let files = [
            "{maxPods: 1, clusterDNS: [a, b], featureGates: {A: true}, failSwapOn: false}",
            "# nothing yet",
            "{clusterDNS: [c], featureGates: {B: true}, failSwapOn: null}",
        ];
        let text = files.map(|file| format!("kubelet-config {}\n", STANDARD.encode(file))).concat();
        assert_eq!(
            parse(&text).kubelet_config,
            yaml("{maxPods: 1, clusterDNS: [c], featureGates: {A: true, B: true}}")
        );
    }

    #[test]
    fn kubeadms_file_is_told_from_the_one_that_the_kubelet_reads() {
        let lines = [
            ("kubeadm-kubelet-config", "maxPods: 1"),
            ("kubelet-config-file", "/srv/kubelet.yaml\n"),
            ("kubelet-config", "maxPods: 2"),
        ];
        let host = parse(&lines.map(|(key, text)| format!("{key} {}\n", STANDARD.encode(text))).concat());
        assert_eq!(host.kubeadm_kubelet_config, Some(yaml("maxPods: 1")));
        assert_eq!(host.kubelet_config_file, "/srv/kubelet.yaml");
        assert_eq!(host.kubelet_config, yaml("maxPods: 2"));
    }

    #[test]
    fn finds_the_kubelets_flags_and_nobody_elses() {
        let unit = "ExecStartPre=/bin/mkdir --parents /x\n# --old=1\nEnvironment=\"A=--v=2 --fail-swap-on\"\n\
                    ExecStart=/usr/bin/kubelet \\\n  --feature-gates=A=true,B=false $A";
        assert_eq!(
            flags("/x/kubelet.service.d/10.conf", unit),
            ["--v=2", "--fail-swap-on=true", "--feature-gates=A=true,B=false"]
        );
        assert_eq!(flags("/etc/default/kubelet", "#X=--a=1\nX=\"--node-labels='a=b--c'\""), ["--node-labels=a=b--c"]);
    }
}
