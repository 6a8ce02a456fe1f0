//! An inventory that upkeel has worked out, on its way to becoming a file.

use std::collections::BTreeMap;

use super::Inventory;
use crate::model::{Host, InputError, Role, source::Source};

#[derive(Debug, Default)]
pub struct Draft {
    pub name: Option<String>,
    pub hosts: Vec<Host>,
    /// The `[ssh]` keys that hold text.
    pub ssh: Vec<(&'static str, String)>,
    /// The keys of the other tables, by table.
    pub settings: BTreeMap<&'static str, BTreeMap<&'static str, toml::Value>>,
    /// What could not be carried over, and what to do about it.
    pub notes: Vec<String>,
}

fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}

impl Draft {
    pub fn note(&mut self, note: impl Into<String>) {
        let note = note.into();
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// Sets `ssh.key`, unless the file is not on this machine, which would make the inventory invalid.
    pub fn key(&mut self, path: String) {
        match Source::new("", "").resolve(&path).exists() {
            true => self.ssh.push(("key", path)),
            false => self.note(format!("the key {path} is not on this machine; set key under [ssh]")),
        }
    }

    /// Sets a key, unless an inventory cannot have that value. `from` is the setting's name in the other tool.
    pub fn set(&mut self, table: &'static str, key: &'static str, value: impl Into<toml::Value>, from: &str) {
        let value = value.into();
        let trial = format!("control_planes = ['m']\n{table}.{key} = {value}");
        match Inventory::parse(&Source::new("", &trial)) {
            Ok(_) => {
                self.settings.entry(table).or_default().insert(key, value);
            }
            Err(_) => self.note(format!("{from} was left out; {table}.{key} cannot take its value")),
        }
    }

    fn shared<T: PartialEq>(&self, value: impl Fn(&Host) -> Option<T>) -> Option<T> {
        let first = value(self.hosts.first()?);
        self.hosts.iter().all(|host| value(host) == first).then_some(first).flatten()
    }

    /// The file's text, which is known to be a valid inventory.
    pub fn render(&self) -> Result<String, InputError> {
        let user = self.shared(|host| host.user.clone());
        let port = self.shared(|host| host.port);
        let entry = |host: &Host| {
            let mut fields = vec![format!("host = {}", quoted(&host.name))];
            fields.extend(
                host.address.iter().filter(|own| **own != host.name).map(|own| format!("address = {}", quoted(own))),
            );
            fields.extend(host.port.filter(|_| port.is_none()).map(|own| format!("port = {own}")));
            fields.extend(host.user.iter().filter(|_| user.is_none()).map(|own| format!("user = {}", quoted(own))));
            if fields.len() == 1 {
                format!("  {},\n", quoted(&host.name))
            } else {
                format!("  {{ {} }},\n", fields.join(", "))
            }
        };
        let mut text = String::from("format = 1\n");
        text.extend(self.name.iter().map(|name| format!("name = {}\n", quoted(name))));
        for (key, role) in [("control_planes", Role::ControlPlane), ("workers", Role::Worker), ("etcd", Role::Etcd)] {
            let entries: String = self.hosts.iter().filter(|host| host.role == role).map(entry).collect();
            text.extend((!entries.is_empty()).then(|| format!("{key} = [\n{entries}]\n")));
        }
        let mut ssh: String = user.iter().map(|user| format!("user = {}\n", quoted(user))).collect();
        ssh.extend(port.map(|port| format!("port = {port}\n")));
        ssh.extend(self.ssh.iter().map(|(key, value)| format!("{key} = {}\n", quoted(value))));
        text.extend((!ssh.is_empty()).then(|| format!("\n[ssh]\n{ssh}")));
        for (table, keys) in &self.settings {
            text += &format!("\n[{table}]\n");
            text.extend(keys.iter().map(|(key, value)| format!("{key} = {value}\n")));
        }
        let invalid = |error: InputError| InputError::new(format!("that makes no valid inventory: {}", error.message));
        Inventory::parse(&Source::new("inventory.toml", &text)).map(|_| text).map_err(invalid)
    }
}
