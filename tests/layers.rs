//! Imports go one way, so that no cycle joins two top-level modules or two features.

#![cfg(test)]

use std::path::{Path, PathBuf};

use regex::Regex;

/// Each may import only those before it. docs/architecture.md has the same order.
const ORDER: &str = "model ssh inventory bundle facts fetch store host cluster evidence survey history action playbook \
    plan engine steps report run probe rehearsal upkeep spread upgrade trial etcd rollback certs checkup exec \
    run_playbook out removal join config cli";

/// These are compiled only for tests, which may import anything.
fn is_for_tests(path: &Path) -> bool {
    let stem = path.file_stem().unwrap().to_str().unwrap();
    stem.ends_with("tests") || ["src/fake", "src/simulation"].iter().any(|folder| path.ends_with(folder))
}

fn sources(folder: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in folder.read_dir().unwrap() {
        let path = entry.unwrap().path();
        if is_for_tests(&path) {
            continue;
        }
        if path.is_dir() {
            found.extend(sources(&path));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            found.push(path);
        }
    }
    found
}

/// The top-level module or the feature that a module's path leads into.
fn layer<'a>(path: &[&'a str]) -> Option<&'a str> {
    match path {
        ["features", feature, ..] => Some(feature),
        ["features"] | [] => None,
        [module, ..] => Some(module),
    }
}

/// Every path in a file that begins with `crate` or `super`, from the crate's root and with its braces multiplied out.
fn paths<'a>(text: &'a str, module: &[&'a str]) -> Vec<Vec<&'a str>> {
    let tokens = Regex::new(r"//.*|::|\w+|\S").unwrap();
    let mut found = Vec::new();
    let mut prefixes: Vec<Vec<&str>> = Vec::new();
    let mut path: Option<Vec<&str>> = None;
    let mut before = "";
    for token in tokens.find_iter(text).map(|token| token.as_str()) {
        match (token, &mut path) {
            ("crate", None) => path = Some(vec![]),
            ("super", None) => path = Some(module[..module.len() - 1].to_vec()),
            (_, None) | ("::", _) => {}
            ("super", Some(path)) => path.truncate(path.len().saturating_sub(1)),
            ("{", Some(path)) if before == "::" => prefixes.push(path.clone()),
            (word, Some(path)) if ["::", "{", ","].contains(&before) && word != "}" => path.push(word),
            (_, Some(_)) => {
                found.extend(path.take().filter(|path| !path.is_empty() && before != "," && before != "}"));
                if token == "}" {
                    prefixes.pop();
                }
                path = prefixes.last().cloned();
            }
        }
        before = token;
    }
    found
}

#[test]
fn grouped_relative_and_inline_paths_are_all_found() {
    let text =
        "use crate::{a::{B, c::D,}, e}; use super::super::f::G; pub(crate) fn h() { crate::i::j(k, l) } // crate::m";
    let found: Vec<String> = paths(text, &["x", "y"]).iter().map(|path| path.join("::")).collect();
    assert_eq!(found, ["a::B", "a::c::D", "e", "f::G", "i::j"]);
}

#[test]
fn imports_go_one_way() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let place = |layer: &str| ORDER.split(' ').position(|listed| listed == layer).expect(layer);
    let mut backwards = Vec::new();
    for file in sources(&source) {
        let name = file.strip_prefix(&source).unwrap().to_str().unwrap();
        let module: Vec<&str> = name.trim_end_matches(".rs").trim_end_matches("/mod").split('/').collect();
        let Some(own) = layer(&module).filter(|own| !["lib", "main"].contains(own)) else { continue };
        let text = std::fs::read_to_string(&file).unwrap();
        for path in paths(text.split("\nmod tests {").next().unwrap(), &module) {
            if layer(&path).is_some_and(|imported| place(imported) > place(own)) {
                backwards.push(format!("{name} imports {}", path.join("::")));
            }
        }
    }
    assert!(backwards.is_empty(), "{backwards:#?}");
}
