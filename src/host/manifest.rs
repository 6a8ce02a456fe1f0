//! What a static pod's manifest says about where it listens and what it reads.

use std::path::{Path, PathBuf};

use k8s_openapi::api::core::v1::{Pod, VolumeMount};

use crate::{
    facts::{EMULATION_FLAG, EtcdClient, HttpProbe, Member, StaticPod, authority},
    model::{Version, flags::canonical, image_version},
};

/// kubeadm mounts the system's trust stores, which are not the cluster's to back up.
const TRUST_STORES: [&str; 5] = [
    "/etc/ssl/certs",
    "/etc/ca-certificates",
    "/etc/pki",
    "/usr/share/ca-certificates",
    "/usr/local/share/ca-certificates",
];

pub fn parse(component: &str, text: &str) -> Result<StaticPod, String> {
    let pod: Pod = serde_saphyr::from_str_with_options(text, serde_saphyr::options! { with_snippet: false })
        .map_err(|error| error.to_string())?;
    let spec = pod.spec.unwrap_or_default();
    let named = spec.containers.iter().find(|container| container.name == component);
    let container = named.or(spec.containers.first()).ok_or("it has no container")?;
    let words = canonical(container.command.iter().chain(&container.args).flatten().map(String::as_str));
    let emulated = emulated(&words);
    let flags: Vec<(&str, &str)> = words.iter().filter_map(|word| word.strip_prefix("--")?.split_once('=')).collect();
    let on_host = |mount: &'_ VolumeMount| {
        let volume = spec.volumes.iter().flatten().find(|volume| volume.name == mount.name)?;
        Some((Path::new(&volume.host_path.as_ref()?.path), mount.clone()))
    };
    let mounts: Vec<_> = container.volume_mounts.iter().flatten().filter_map(on_host).collect();
    // The innermost mount is the one that the container sees.
    let host_path = |path: &str| {
        let inside = mounts
            .iter()
            .filter_map(|(host, mount)| Some((host, Path::new(path).strip_prefix(&mount.mount_path).ok()?)));
        let (host, inside) = inside.min_by_key(|(_, inside)| inside.components().count())?;
        Some(host.components().chain(inside.components()).collect::<PathBuf>().display().to_string())
    };
    let volumes = mounts.iter().filter(|(host, mount)| {
        mount.read_only == Some(true)
            && !TRUST_STORES.iter().any(|store| host.starts_with(store))
            && host.components().count() > 2
    });
    let inputs =
        flags.iter().filter(|(name, _)| !name.ends_with("-dir") && !name.ends_with("log-path") && *name != "log-file");
    let reads = volumes
        .map(|(host, _)| host.display().to_string())
        .chain(inputs.filter_map(|(_, path)| host_path(path)))
        .collect();
    let member = || {
        let name = flag(&flags, "name")?.into();
        let peer_urls = flag(&flags, "initial-advertise-peer-urls")?.into();
        Some(Member { name, peer_urls, data: host_path(flag(&flags, "data-dir")?)? })
    };
    let member = member().filter(|_| flag(&flags, "wal-dir").is_none());
    let encryption = flag(&flags, "encryption-provider-config").and_then(host_path);
    let image = container.image.clone().unwrap_or_default();
    let endpoint = endpoint(component, &flags);
    let emulates = emulated.filter(|old| image_version(&image).is_some_and(|own| own.minors_ahead_of(*old) > 0));
    Ok(StaticPod {
        emulates,
        image,
        image_id: None,
        etcd: etcd_client(&flags, endpoint.as_ref()),
        endpoint,
        probes: HttpProbe::of(&super::yaml(text)).iter().map(HttpProbe::url).collect(),
        reads,
        member,
        encryption,
        has_own_routing: flag(&flags, "enable-aggregator-routing") == Some("true")
            || flag(&flags, "egress-selector-config-file").is_some(),
    })
}

pub fn text(pod: &serde_json::Value) -> Result<String, super::Error> {
    serde_saphyr::to_string(pod).map_err(|error| super::Error::Host(error.to_string()))
}

/// The flag takes a list, in which Kubernetes' own entry may go without its name.
fn emulated(words: &[String]) -> Option<Version> {
    let lists = words.iter().filter_map(|word| word.strip_prefix(EMULATION_FLAG)?.strip_prefix('='));
    lists.flat_map(|list| list.split(',')).find_map(|entry| Version::of_minor(entry.trim_start_matches("kube=")))
}

fn flag<'a>(flags: &[(&str, &'a str)], name: &str) -> Option<&'a str> {
    flags.iter().rev().find(|(key, _)| *key == name).map(|(_, value)| *value)
}

/// How the API server reaches etcd, or how kubeadm's health-check client reaches this etcd.
fn etcd_client(flags: &[(&str, &str)], own: Option<&(String, u16)>) -> Option<EtcdClient> {
    let flag = |name| flag(flags, name).map(str::to_owned);
    if let Some(servers) = flag("etcd-servers") {
        let files = ["etcd-cafile", "etcd-certfile", "etcd-keyfile"].map(|name| flag(name).unwrap_or_default());
        return Some(EtcdClient { servers: servers.split(',').map(str::to_owned).collect(), http_server: None, files });
    }
    let ca = flag("trusted-ca-file")?;
    let files = ["ca.crt", "healthcheck-client.crt", "healthcheck-client.key"];
    let files = files.map(|name| Path::new(&ca).with_file_name(name).display().to_string());
    let http_server = flag("listen-client-http-urls")
        .and_then(|urls| Some(format!("{}://{}", urls.split_once("://")?.0, authority(&first_listener(&urls)?))));
    Some(EtcdClient { servers: vec![format!("https://{}", authority(own?))], http_server, files })
}

fn is_specific(address: &&str) -> bool {
    !matches!(*address, "0.0.0.0" | "::")
}

fn first_listener(urls: &str) -> Option<(String, u16)> {
    let (address, port) = urls.split(',').next()?.split_once("://")?.1.rsplit_once(':')?;
    let address = Some(address.trim_matches(['[', ']'])).filter(is_specific).unwrap_or("127.0.0.1");
    Some((address.into(), port.parse().ok()?))
}

fn endpoint(component: &str, flags: &[(&str, &str)]) -> Option<(String, u16)> {
    let flag = |name| flag(flags, name);
    if component == "etcd" {
        return first_listener(flag("listen-client-urls")?);
    }
    let address = flag("bind-address").filter(is_specific).or(flag("advertise-address")).unwrap_or("127.0.0.1");
    let usual = match component {
        "kube-controller-manager" => 10257,
        "kube-scheduler" => 10259,
        _ => 6443,
    };
    Some((address.into(), flag("secure-port").and_then(|port| port.parse().ok()).unwrap_or(usual)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_files_that_a_manifest_refers_to() {
        let pod = parse(
            "kube-apiserver",
            "apiVersion: v1\nkind: Pod\nspec:
  containers:
  - name: kube-apiserver
    command: [kube-apiserver, '--advertise-address=fd00::1', --audit-policy-file=/audit/policy.yaml, --audit-log-path=/audit/log]
    volumeMounts: [{name: a, mountPath: /audit}, {name: e, mountPath: /enc, readOnly: true}, {name: c, mountPath: /c, readOnly: true}]
  volumes: [{name: a, hostPath: {path: /srv/audit}}, {name: e, hostPath: {path: /srv/enc}}, {name: c, hostPath: {path: /etc/ssl/certs}}]",
        )
        .unwrap();
        assert_eq!(Vec::from_iter(pod.reads), ["/srv/audit/policy.yaml", "/srv/enc"]);
        assert_eq!(pod.endpoint, Some(("fd00::1".into(), 6443)));
    }

    #[test]
    fn etcds_http_port_is_told_from_its_grpc_port() {
        let flags = "--trusted-ca-file=/ca.crt, '--listen-client-urls=https://127.0.0.1:2379', '--listen-client-http-urls=https://[::]:2382'";
        let etcd = parse("etcd", &format!("spec: {{containers: [{{name: etcd, command: [etcd, {flags}]}}]}}"))
            .unwrap()
            .etcd
            .unwrap();
        assert_eq!(
            (&*etcd.servers[0], etcd.http_server.as_deref()),
            ("https://127.0.0.1:2379", Some("https://127.0.0.1:2382"))
        );
    }

    #[test]
    fn a_flag_is_read_however_it_is_spelled() {
        for flag in ["--encryption-provider-config=/enc/keys", "--encryption_provider_config, /enc/keys"] {
            let text = format!(
                "spec: {{containers: [{{name: a, command: [a, {flag}], volumeMounts: [{{name: e, mountPath: /enc}}]}}],
                volumes: [{{name: e, hostPath: {{path: /srv/enc}}}}]}}"
            );
            assert_eq!(parse("a", &text).unwrap().encryption.as_deref(), Some("/srv/enc/keys"), "{flag}");
        }
    }
}
