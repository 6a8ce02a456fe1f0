//! Every link to or in the manual leads somewhere.
#![cfg(test)]

use std::{
    fs,
    path::{Path, PathBuf},
};

use regex::Regex;

fn project() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

/// As GitHub makes them from the headings.
fn anchors(page: &str) -> Vec<String> {
    let prose: String = page.split("```").step_by(2).collect();
    let headings = prose.lines().filter(|line| line.starts_with('#')).map(|line| line.trim_start_matches('#').trim());
    let is_kept = |letter: &char| letter.is_alphanumeric() || matches!(letter, ' ' | '-' | '_');
    headings.map(|words| words.to_lowercase().chars().filter(is_kept).collect::<String>().replace(' ', "-")).collect()
}

fn leads_somewhere(page: &Path, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { page.to_owned() } else { page.parent().unwrap().join(file) };
    target.exists() && (anchor.is_empty() || anchors(&fs::read_to_string(target).unwrap()).contains(&anchor.into()))
}

#[test]
fn no_link_is_broken() {
    let link = Regex::new(r"\]\(([^):]+)\)").unwrap();
    let mut pages = files(&project().join("docs"));
    pages.extend(["README.md", "CHANGELOG.md", "tests/lab/README.md"].map(|name| project().join(name)));
    let mut links = Vec::new();
    for page in pages {
        let text = fs::read_to_string(&page).unwrap();
        links.extend(link.captures_iter(&text).map(|parts| (page.clone(), parts[1].to_owned())));
    }
    assert!(links.len() > 100);
    links.retain(|(page, link)| !leads_somewhere(page, link));
    assert_eq!(links, []);
}

#[test]
fn a_missing_page_or_heading_is_a_broken_link() {
    let leads = |link| leads_somewhere(&project().join("README.md"), link);
    assert!(leads("docs/upgrades.md#etcds-patch-step") && leads("#limits"));
    assert!(!leads("docs/upgrade.md") && !leads("docs/upgrades.md#limits") && !leads("#etcds-patch-step"));
}

#[test]
fn the_pages_that_messages_and_comments_name_exist() {
    let name = Regex::new(r"docs/[\w-]+\.md").unwrap();
    let mut named = Vec::new();
    for file in ["src", "tests/cluster", "inventories", "playbooks"].iter().flat_map(|top| files(&project().join(top)))
    {
        let text = String::from_utf8_lossy(&fs::read(&file).unwrap()).into_owned();
        named.extend(name.find_iter(&text).map(|page| (file.clone(), page.as_str().to_owned())));
    }
    assert!(named.len() > 10);
    named.retain(|(_, page)| !project().join(page).exists());
    assert_eq!(named, []);
}
