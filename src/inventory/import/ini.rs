//! Ansible's INI form.

use std::collections::HashSet;

use super::ansible::{Groups, Variables};
use crate::model::{InputError, source::Source};

pub fn read(source: &Source, groups: &mut Groups) -> Result<(), InputError> {
    let mut group = "ungrouped";
    let mut kind = "hosts";
    // A child joins its parent only once it has a section, and that decides the order of the parent's hosts.
    let mut declared: HashSet<String> = groups.names().cloned().collect();
    let mut awaited = Vec::<(&str, &str)>::new();
    for (index, line) in source.text.lines().map(str::trim).enumerate() {
        let error =
            |why: &str| InputError::line(&source.path, index + 1, why).hint("`ansible-inventory --list` must read it");
        let uncommented = line.split('#').next().unwrap_or(line).trim();
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        let section = uncommented.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        if let Some(section) = section.filter(|inside| !inside.contains([']', ' '])) {
            (group, kind) = section.split_once(':').unwrap_or((section, "hosts"));
            groups.group(group);
            declared.extend((kind != "vars").then(|| group.to_owned()));
            if !matches!(kind, "hosts" | "children" | "vars") {
                return Err(error("a section's kind is `children`, `vars` or nothing"));
            }
        } else if kind == "children" {
            awaited.push((group, uncommented));
        } else if kind == "vars" {
            let (name, value) = line.split_once('=').ok_or_else(|| error("this is not NAME=VALUE"))?;
            groups.group(group).variables.insert(name.trim().into(), literal(value.trim()).into());
        } else {
            let words = shlex::split(before_comment(line)).ok_or_else(|| error("a quote is never closed"))?;
            let Some((pattern, pairs)) = words.split_first() else { continue };
            let pair =
                |word: &String| word.split_once('=').map(|(name, value)| (name.to_owned(), literal(value).into()));
            let variables: Option<Variables> = pairs.iter().map(pair).collect();
            let variables = variables.ok_or_else(|| error("every word after the host must be NAME=VALUE"))?;
            groups.add_hosts(group, pattern, &variables).map_err(|why| error(&why))?;
        }
        for (parent, child) in awaited.extract_if(.., |(_, child)| declared.contains(*child)) {
            groups.group(parent).children.insert(child.to_owned());
        }
    }
    Ok(())
}

/// In a host's line, any `#` that is not quoted begins a comment, even in the middle of a word.
fn before_comment(line: &str) -> &str {
    let mut quote = None;
    let mut letters = line.char_indices();
    while let Some((at, letter)) = letters.next() {
        match (quote, letter) {
            (None, '#') => return line.split_at(at).0,
            (None | Some('"'), '\\') => {
                letters.next();
            }
            (None, '"' | '\'') => quote = Some(letter),
            (Some(open), _) if open == letter => quote = None,
            _ => {}
        }
    }
    line
}

/// Ansible reads a value as Python would: quotes go, and so does a comment after a quoted text or a number.
fn literal(value: &str) -> &str {
    let ends = |rest: &str| rest.trim().is_empty() || rest.trim().starts_with('#');
    let quoted = ['"', '\'']
        .into_iter()
        .find_map(|quote| value.strip_prefix(quote)?.split_once(quote).filter(|(_, rest)| ends(rest)));
    let number = value.split_once('#').map(|(number, _)| number.trim()).filter(|number| number.parse::<u64>().is_ok());
    quoted.map(|(inside, _)| inside).or(number).unwrap_or(value)
}
