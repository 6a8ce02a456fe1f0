//! Compares what two containerds make of one configuration, as each prints it.

use std::collections::BTreeMap;

use toml::Value;
use toml_edit::{DocumentMut, Item, Table};

use crate::model::Version;

const CRI: &str = "io.containerd.grpc.v1.cri";
const IMAGES: &str = "io.containerd.cri.v1.images";
const RUNTIME: &str = "io.containerd.cri.v1.runtime";
const SERVER: &str = "io.containerd.server.v1.grpc";
/// Only 2.2.0 and 2.2.1 print this default.
const USUAL_HOSTS_FOLDERS: &str = "/etc/containerd/certs.d:/etc/docker/certs.d";
const REMOVED_IN_2: [&str; 2] = ["io.containerd.runc.v1", "io.containerd.runtime.v1.linux"];

/// A setting or a table of them, with its path under `plugins` in the file's versions 2 and 3.
struct Meaning {
    name: &'static str,
    paths: [&'static [&'static str]; 2],
}

/// A release may change the defaults of these, so upkeel spells out the old value.
const DEFAULTED: [Meaning; 2] = [
    Meaning { name: "sandbox_image", paths: [&[CRI, "sandbox_image"], &[IMAGES, "pinned_images", "sandbox"]] },
    Meaning { name: "snapshotter", paths: [&[CRI, "containerd", "snapshotter"], &[IMAGES, "snapshotter"]] },
];

const OTHERS: [Meaning; 9] = [
    Meaning { name: "registry", paths: [&[CRI, "registry"], &[IMAGES, "registry"]] },
    Meaning { name: "runtimes", paths: [&[CRI, "containerd", "runtimes"], &[RUNTIME, "containerd", "runtimes"]] },
    Meaning {
        name: "default_runtime_name",
        paths: [&[CRI, "containerd", "default_runtime_name"], &[RUNTIME, "containerd", "default_runtime_name"]],
    },
    Meaning { name: "cni.conf_dir", paths: [&[CRI, "cni", "conf_dir"], &[RUNTIME, "cni", "conf_dir"]] },
    Meaning { name: "cni.bin_dir", paths: [&[CRI, "cni", "bin_dir"], &[RUNTIME, "cni", "bin_dir"]] },
    Meaning { name: "cni.bin_dir", paths: [&[], &[RUNTIME, "cni", "bin_dirs"]] },
    // containerd 2 ignores these three.
    Meaning { name: "systemd_cgroup", paths: [&[CRI, "systemd_cgroup"], &[]] },
    Meaning { name: "default_runtime", paths: [&[CRI, "containerd", "default_runtime"], &[]] },
    Meaning { name: "untrusted_workload_runtime", paths: [&[CRI, "containerd", "untrusted_workload_runtime"], &[]] },
];

/// The values that decide where pods' images come from and how the pods are run, less those that are empty, zero or false.
pub struct Settings(BTreeMap<String, Value>);

impl Settings {
    pub fn parse(text: &str) -> Option<Self> {
        let whole = Value::Table(text.parse().ok()?);
        let is_third = whole.get("version")?.as_integer()? >= 3;
        let mut settings = Self(BTreeMap::new());
        for name in ["root", "state"] {
            settings.add(name, whole.get(name));
        }
        // Version 4 has it under a plugin.
        settings.add("grpc.address", at(&whole, &["plugins", SERVER, "address"]).or(at(&whole, &["grpc", "address"])));
        for Meaning { name, paths } in DEFAULTED.iter().chain(&OTHERS) {
            let path = paths[usize::from(is_third)];
            settings.add(name, whole.get("plugins").filter(|_| !path.is_empty()).and_then(|plugins| at(plugins, path)));
        }
        Some(settings)
    }

    fn add(&mut self, name: &str, value: Option<&Value>) {
        match value {
            None | Some(Value::Boolean(false) | Value::Integer(0)) => {}
            Some(Value::String(text)) if text.is_empty() || text == USUAL_HOSTS_FOLDERS => {}
            Some(Value::Array(items)) if items.len() <= 1 => self.add(name, items.first()),
            Some(Value::Table(table)) => {
                table.iter().for_each(|(key, value)| self.add(&format!("{name}.{key}"), Some(value)));
            }
            Some(value) => {
                self.0.insert(name.into(), value.clone());
            }
        }
    }

    /// The file's text with the old values of the defaults that `new` has changed, and their names.
    pub fn spelt_out(&self, new: &Self, text: &str) -> Option<(String, Vec<String>)> {
        let mut document: DocumentMut = text.parse().ok()?;
        if document.is_empty() {
            document.insert("version", toml_edit::value(2));
        }
        let version = document.get("version").and_then(Item::as_integer).unwrap_or(1);
        let mut names = Vec::new();
        for Meaning { name, paths } in DEFAULTED.iter().filter(|own| self.0.get(own.name) != new.0.get(own.name)) {
            let (key, tables) = paths[usize::from(version >= 3)].split_last()?;
            let mut table = document.as_table_mut() as &mut dyn toml_edit::TableLike;
            for part in ["plugins"].iter().chain(tables) {
                let mut implicit = Table::new();
                implicit.set_implicit(true);
                let part = if version < 2 && *part == CRI { "cri" } else { part };
                table = table.entry(part).or_insert(Item::Table(implicit)).as_table_like_mut()?;
            }
            let old = self.0.get(*name)?.as_str()?;
            table.insert(key, toml_edit::value(old));
            names.push(format!("{name} = {old:?}"));
        }
        (!names.is_empty()).then(|| (document.to_string(), names))
    }

    /// Says of each setting that `new` does not keep what becomes of it.
    pub fn lost_in(&self, new: &Self, version: Version) -> BTreeMap<String, String> {
        let mut lost = BTreeMap::new();
        // A sandbox's mode has become the name of its sandboxer.
        for (name, old) in self.0.iter().filter(|(name, _)| !name.ends_with(".sandbox_mode")) {
            let fate = match new.0.get(name) {
                None => "it would ignore".into(),
                // A registry's settings hold passwords.
                Some(new) if new != old && name.starts_with("registry.") => "it would change".into(),
                Some(new) if new != old => format!("it would have {new}, not {old}, for"),
                Some(_) if version.major >= 2 && old.as_str().is_some_and(|kind| REMOVED_IN_2.contains(&kind)) => {
                    format!("it no longer has the {old} of")
                }
                Some(_) => continue,
            };
            lost.insert(name.clone(), format!("{fate} the setting {name}"));
        }
        // The kubelet takes its cgroup driver from containerd 2.
        for name in new.0.keys().filter(|name| name.ends_with(".SystemdCgroup") && !self.0.contains_key(*name)) {
            lost.insert(name.clone(), format!("it would turn on the setting {name}"));
        }
        lost
    }
}

fn at<'a>(value: &'a Value, path: &[&str]) -> Option<&'a Value> {
    path.iter().try_fold(value, |value, key| value.get(key))
}

#[cfg(test)]
mod tests {
    use super::*;

    const TWO: Version = Version::new(2, 1, 9);

    fn old(more: &str) -> Settings {
        let cri = "sandbox_image = 'pause:3.6'\ncni.bin_dir = '/cni'\ncontainerd.runtimes.runc.options.CriuPath = ''";
        Settings::parse(&format!("version = 2\n[plugins.'{CRI}']\n{cri}\n{more}")).unwrap()
    }

    fn new(sandbox: &str, images: &str, runtime: &str) -> Settings {
        let images = format!("[plugins.'{IMAGES}']\npinned_images.sandbox = '{sandbox}'\n{images}");
        let runtime = format!("[plugins.'{RUNTIME}']\ncni = {{ bin_dir = '', bin_dirs = ['/cni'] }}\n{runtime}");
        Settings::parse(&format!("version = 3\n{images}\n{runtime}")).unwrap()
    }

    #[test]
    fn a_setting_that_has_only_moved_is_kept() {
        let mirror = "registry.mirrors.'docker.io'.endpoint = ['http://hub']";
        let driver = "containerd.runtimes.runc.options.SystemdCgroup = true";
        let (old, new) = (old(&format!("{mirror}\n{driver}")), new("pause:3.6", mirror, driver));
        assert_eq!(old.lost_in(&new, TWO), BTreeMap::new());
        assert_eq!(old.spelt_out(&new, "version = 2"), None);
    }

    #[test]
    fn the_fourth_version_moves_the_socket_and_drops_a_default() {
        let third = format!(
            "version = 3\ngrpc.address = '/a'\n[plugins.'{IMAGES}'.registry]\nconfig_path = '{USUAL_HOSTS_FOLDERS}'"
        );
        let lost = |address: &str| {
            let fourth = Settings::parse(&format!("version = 4\nplugins.'{SERVER}'.address = '{address}'")).unwrap();
            Vec::from_iter(Settings::parse(&third).unwrap().lost_in(&fourth, Version::new(2, 3, 4)).into_keys())
        };
        assert_eq!(lost("/a"), [""; 0]);
        assert_eq!(lost("/b"), ["grpc.address"]);
    }

    #[test]
    fn a_changed_default_is_spelt_out_in_the_files_own_version() {
        let spelt = |text| old("").spelt_out(&new("pause:3.10", "", ""), text).unwrap().0;
        let own = format!("# mine\nversion = 2\n[plugins.\"{CRI}\"]\ndisable_apparmor = true # why\n");
        assert_eq!(spelt(&own), format!("{own}sandbox_image = \"pause:3.6\"\n"));
        assert_eq!(spelt(""), format!("version = 2\n\n[plugins.\"{CRI}\"]\nsandbox_image = \"pause:3.6\"\n"));
        assert!(spelt("root = '/data'\n").contains("[plugins.cri]\nsandbox_image"));
        assert!(spelt("version = 3\n").contains(".pinned_images]\nsandbox = \"pause:3.6\""));
    }

    #[test]
    fn what_is_dropped_or_switched_on_is_named_and_no_password_is() {
        let hub = |password| format!("registry.configs.hub.auth.password = '{password}'");
        let legacy = "containerd.runtimes.runc.runtime_type = 'io.containerd.runc.v1'";
        let old = old(&format!("registry.configs.hub.tls.ca_file = '/ca'\n{}\n{legacy}", hub("s3cret")));
        let new = new(
            "pause:3.6",
            &hub("0ther"),
            &format!("{legacy}\ncontainerd.runtimes.runc.options.SystemdCgroup = true"),
        );
        let said = [
            "it would change the setting registry.configs.hub.auth.password",
            "it would ignore the setting registry.configs.hub.tls.ca_file",
            "it would turn on the setting runtimes.runc.options.SystemdCgroup",
            "it no longer has the \"io.containerd.runc.v1\" of the setting runtimes.runc.runtime_type",
        ];
        assert_eq!(Vec::from_iter(old.lost_in(&new, TWO).into_values()), said);
    }
}
