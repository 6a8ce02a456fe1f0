//! The inventory's lists of hosts, and the checks on their names.

use std::{collections::HashMap, net::IpAddr, ops::Range};

use schemars::JsonSchema;
use serde::{Deserialize, de};

use super::{
    MAX_HOSTS,
    file::File,
    range::{self, Pattern},
};
use crate::model::{
    Host, InputError, Role,
    source::Source,
    written::{Spanned, Text},
};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Table {
    /// A name or a range.
    #[schemars(example = &"n1")]
    host: String,
    /// Where it is reached, if not by its name.
    #[schemars(example = &"10.0.0.1")]
    address: Option<String>,
    /// Its SSH port.
    #[schemars(example = 22)]
    port: Option<Spanned<i64>>,
    /// Who logs in.
    #[schemars(example = &"ops")]
    user: Text,
}

// Read by hand, because `untagged` would hide which key is wrong.
#[derive(JsonSchema)]
#[schemars(with = "EntryForms")]
pub struct Entry(Table);

#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "only its schema is used")]
enum EntryForms {
    Name(String),
    Table(Table),
}

impl<'de> Deserialize<'de> for Entry {
    fn deserialize<D: de::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Table;

            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("a host name in quotes, or a table like { host = \"n1\", address = \"10.0.0.1\" }")
            }

            fn visit_str<E>(self, host: &str) -> Result<Table, E> {
                Ok(Table { host: host.to_owned(), ..Table::default() })
            }

            fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Table, A::Error> {
                Table::deserialize(de::value::MapAccessDeserializer::new(map))
            }
        }
        deserializer.deserialize_any(Visitor).map(Self)
    }
}

pub fn parse(source: &Source, file: &File) -> Result<Vec<Host>, InputError> {
    let control_planes = match &file.control_planes {
        Some(list) if !list.get_ref().is_empty() => list.get_ref(),
        none => {
            let span = none.as_ref().map_or(0..0, Spanned::span);
            let hint = "list them like control_planes = [\"master0\"], above the first [section]";
            return Err(source.mistake(span, "there is no control plane", hint));
        }
    };
    let default_user = word(source, &file.ssh.user, "user")?;
    let default_port = port(source, &file.ssh.port)?;
    let mut hosts = Vec::new();
    let mut seen: HashMap<String, Range<usize>> = HashMap::new();
    for (role, entries) in
        [(Role::ControlPlane, control_planes), (Role::Worker, &file.workers), (Role::Etcd, &file.etcd)]
    {
        for entry in entries {
            let table = &entry.get_ref().0;
            let (login, pattern) = table.host.trim().rsplit_once('@').unzip();
            let names = names(source, entry, pattern.unwrap_or(&table.host), MAX_HOSTS - hosts.len())?;
            let address = table.address.as_deref().map(|text| machine(source, entry.span(), text)).transpose()?;
            let user = match (login, word(source, &table.user, "user")?) {
                (Some(_), Some(_)) => return Err(source.mistake(entry.span(), "this host has two users", "keep one")),
                (Some(login), None) => Some(for_ssh(source, entry.span(), login, "user")?),
                (None, user) => user.or_else(|| default_user.clone()),
            };
            let port = port(source, &table.port)?.or(default_port);
            for name in names {
                let place = format!("{} port {}", address.as_ref().unwrap_or(&name), port.unwrap_or(22));
                for what in [format!("host {name}"), format!("address {place}")] {
                    if let Some(first) = seen.insert(what.to_lowercase(), entry.span()) {
                        let hint = format!(
                            "it is also on line {}; list each machine once, under one role",
                            source.line(&first)
                        );
                        return Err(source.mistake(entry.span(), format!("{what} is listed twice"), hint));
                    }
                }
                hosts.push(Host { name, role, address: address.clone(), port, user: user.clone() });
            }
        }
    }
    Ok(hosts)
}

fn names(source: &Source, entry: &Spanned<Entry>, text: &str, room: usize) -> Result<Vec<String>, InputError> {
    let text = text.trim();
    let text = if ip(text).is_some() { text.trim_matches(['[', ']']) } else { text };
    if text.len() > 253 {
        let message = "this host name is longer than 253 characters";
        return Err(source.mistake(entry.span(), message, "use a shorter alias"));
    }
    let hint = "a range looks like n[01:40]; a port goes in a table, like { host = \"n1\", port = 2222 }";
    // Beside an address, `10.0.0.1-22` is only a name, as `inventory import` makes them.
    let spelt = if entry.get_ref().0.address.is_some() { Ok(text.into()) } else { range::in_brackets(text) };
    let spelt = spelt.map_err(|why| source.mistake(entry.span(), why, hint))?;
    let pattern = Pattern::parse(&spelt).map_err(|why| source.mistake(entry.span(), why, hint))?;
    if pattern.count() > room {
        let message = format!("`{text}` takes the inventory past its limit of {MAX_HOSTS} hosts");
        return Err(source.mistake(entry.span(), message, "check the ends of the range"));
    }
    pattern.expand().iter().map(|name| machine(source, entry.span(), name)).collect()
}

/// An IP address, with or without brackets and a zone.
fn ip(text: &str) -> Option<IpAddr> {
    let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
    let (address, zone) = bare.split_once('%').unwrap_or((bare, ""));
    address.parse().ok().filter(|_| zone.chars().all(is_name_char))
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_')
}

fn machine(source: &Source, span: Range<usize>, text: &str) -> Result<String, InputError> {
    let text = text.trim();
    if ip(text).is_some() {
        return Ok(text.trim_matches(['[', ']']).to_owned());
    }
    if !text.is_empty() && !text.starts_with(['-', '.']) && text.chars().all(is_name_char) {
        return Ok(text.to_owned());
    }
    if text.contains("{{") {
        return Err(source.mistake(span, "this is a Jinja template", "give upkeel the file that it renders to"));
    }
    let plain_space = text.contains([' ', '\n', ',']).then(|| "a space, a line break or a comma".into());
    if let Some(name) = text.chars().find_map(crate::model::text::odd_space).or(plain_space) {
        return Err(source.mistake(span, format!("{text:?} has {name} in it"), "write one host in each string"));
    }
    let hint = "use letters, digits, `.`, `-` and `_`; a port goes in a table, \
                like { host = \"n1\", port = 2222 }";
    Err(source.mistake(span, format!("{text:?} is not a host name or an IP address"), hint))
}

/// A value that is handed to `ssh`, which may put it in a ProxyCommand.
pub fn word(source: &Source, value: &Text, what: &str) -> Result<Option<String>, InputError> {
    value.as_ref().map(|value| for_ssh(source, value.span(), value.get_ref(), what)).transpose()
}

fn for_ssh(source: &Source, span: Range<usize>, text: &str, what: &str) -> Result<String, InputError> {
    let text = text.trim();
    if text.is_empty()
        || text.starts_with('-')
        || (what == "user" && text.contains(':'))
        || !text.chars().all(|c| c.is_alphanumeric() || "._-@:,[]\\".contains(c))
    {
        let hint = "write it as you would for ssh, without spaces or options";
        // What comes before a host's `@` may be a password.
        return Err(source.mistake(span, format!("this is not a {what}"), hint));
    }
    Ok(text.to_owned())
}

pub fn port(source: &Source, value: &Option<Spanned<i64>>) -> Result<Option<u16>, InputError> {
    let check = |value: &Spanned<i64>| {
        let error = || source.mistake(value.span(), format!("{} is not a port", value.get_ref()), "use 1 to 65535");
        u16::try_from(*value.get_ref()).ok().filter(|&port| port > 0).ok_or_else(error)
    };
    value.as_ref().map(check).transpose()
}
