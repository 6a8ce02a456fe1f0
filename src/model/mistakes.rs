//! Says what is wrong with a TOML file in the admin's words: the key, the line, and an example from the file's schema.

use std::ops::Range;

use serde_json::Value;
use toml::de::{DeTable, DeValue};

use super::{InputError, Json, source::Source, text};

impl Source {
    /// `manual` is the page that describes the format.
    pub(super) fn explain(&self, error: &toml::de::Error, schema: &Value, manual: &str) -> InputError {
        let span = error.span().unwrap_or(0..0);
        let said = error.message().trim();
        let mut names = said.split('`').skip(1).step_by(2);
        let Ok(table) = DeTable::parse(&self.text) else {
            return self.bad_syntax(span, said.contains("duplicate"), schema, manual);
        };
        if said.starts_with("unknown field ") {
            let key = names.next().unwrap_or_default();
            return self.mistake(span, format!("unknown key `{key}`"), text::suggest(key, names));
        }
        let mut path = Vec::new();
        let found = find(table.get_ref(), span.start, &mut path);
        let message = match (said.starts_with("missing field "), found) {
            (true, _) => {
                path.extend(names.next());
                format!("`{}` is missing", path.join("."))
            }
            (false, Some(value)) => format!("`{}` cannot be {}", path.join("."), kind(value)),
            (false, None) => "this does not belong here".into(),
        };
        self.mistake(span, message, hint(schema, &path, manual))
    }

    fn bad_syntax(&self, span: Range<usize>, is_repeated: bool, schema: &Value, manual: &str) -> InputError {
        let number = self.line(&span);
        if let Some(error) = self.of_another_tool(number).or_else(|| self.odd_space(number, false)) {
            return error;
        }
        let lines: Vec<&str> = self.text.lines().take(number).map(str::trim).collect();
        let line = lines.last().copied().unwrap_or_default();
        if line.contains(['“', '”', '‘', '’']) {
            return self.mistake(span, "this line has a curly quote", "type plain quotes instead");
        }
        if is_repeated {
            let name = self.text.get(span.clone()).unwrap_or_default();
            return self.mistake(span, format!("`{name}` is given twice"), "keep one");
        }
        // A list or a table may go on for several lines.
        let goes_on = |line: &str| line.is_empty() || line.starts_with(['"', '\'', '{', ']', '#']);
        let Some(key) = lines.iter().rev().find(|line| !goes_on(line)).and_then(|line| key_of(line)) else {
            let hint = format!("{manual} describes the format");
            return self.mistake(span, "this line is neither `key = value` nor a [section]", hint);
        };
        let section = lines.iter().rfind(|line| line.starts_with('[')).and_then(|line| line.split(']').next());
        let path: Vec<&str> =
            section.into_iter().chain([key]).flat_map(|name| name.trim_matches('[').split('.')).collect();
        let message =
            format!("the value of `{}` cannot be read; look at its quotes, commas and brackets", path.join("."));
        self.mistake(span, message, hint(schema, &path, manual))
    }

    /// For a file that is no TOML at this line.
    fn of_another_tool(&self, number: usize) -> Option<InputError> {
        let line = self.text.lines().nth(number.checked_sub(1)?)?;
        let (message, hint) = if line.contains("{{") || line.contains("{%") {
            ("this is a Jinja template", "give upkeel the file that it renders to")
        } else if is_ansibles_or_sealoss(&self.text) {
            ("this is Ansible's or sealos's inventory, not upkeel's", "convert it with `upkeel inventory import FILE`")
        } else {
            return None;
        };
        Some(InputError::line(&self.path, number, message).hint(hint))
    }
}

/// By its words, or by a group with a bare name under it.
fn is_ansibles_or_sealoss(text: &str) -> bool {
    let words = ["kube_control_plane", "kube-master", "ansible_host", "sealos.io/"];
    let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with(['#', ';', '-']));
    let (first, second) = (lines.next().unwrap_or_default(), lines.next().unwrap_or_default());
    let is_bare = second.starts_with(char::is_alphanumeric) && !second.contains('=');
    words.iter().any(|word| text.contains(word)) || first == "all:" || (first.starts_with('[') && is_bare)
}

fn key_of(line: &str) -> Option<&str> {
    let key = line.split_once('=')?.0.trim();
    key.chars().all(|letter| letter.is_ascii_alphanumeric() || "._-".contains(letter)).then_some(key)
}

/// The innermost value that starts at this byte or holds it. Its keys are added to `path`.
fn find<'a>(table: &'a DeTable<'a>, at: usize, path: &mut Vec<&'a str>) -> Option<&'a DeValue<'a>> {
    for (key, value) in table {
        path.push(key.get_ref());
        if let Some(found) = find_in(value, at, path) {
            return Some(found);
        }
        path.pop();
    }
    None
}

fn find_in<'a>(value: &'a toml::Spanned<DeValue<'a>>, at: usize, path: &mut Vec<&'a str>) -> Option<&'a DeValue<'a>> {
    let inner = match value.get_ref() {
        DeValue::Table(table) => find(table, at, path),
        DeValue::Array(items) => items.iter().find_map(|item| find_in(item, at, path)),
        _ => None,
    };
    inner.or(value.span().contains(&at).then(|| value.get_ref()))
}

/// The value itself may be a secret.
fn kind(value: &DeValue) -> &'static str {
    match value {
        DeValue::String(_) => "this text",
        DeValue::Integer(_) | DeValue::Float(_) => "this number",
        DeValue::Boolean(_) => "true or false",
        DeValue::Datetime(_) => "a date or a time",
        DeValue::Array(_) => "this list",
        DeValue::Table(_) => "a section or a table",
    }
}

fn hint(schema: &Value, path: &[&str], manual: &str) -> String {
    let found = path.iter().try_fold(schema, |schema, key| member(schema, key));
    let examples = found.iter().flat_map(|schema| schema.items("/examples"));
    let examples: Vec<String> = examples.filter_map(|one| Some(toml::Value::try_from(one).ok()?.to_string())).collect();
    match (path.last(), found) {
        (Some(key), _) if !examples.is_empty() => format!("write it like {key} = {}", examples.join(" or ")),
        (Some(_), Some(found)) if found.get("items").is_some() => {
            format!("write [[{}]] above each one's keys", path.join("."))
        }
        (Some(_), Some(_)) => format!("write [{}] above its keys", path.join(".")),
        _ => format!("{manual} describes the format"),
    }
}

/// The schema of a table's key, through any lists and alternatives.
fn member<'a>(schema: &'a Value, key: &str) -> Option<&'a Value> {
    let own = schema["properties"].get(key).or(schema.get("additionalProperties").filter(|any| any.is_object()));
    own.or_else(|| schema.items("/anyOf").iter().chain(schema.get("items")).find_map(|inner| member(inner, key)))
}
