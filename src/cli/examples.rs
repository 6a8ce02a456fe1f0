//! Every example that the project ships is one that upkeel accepts, and the manual leaves out no command or flag.

use std::{fs, path::PathBuf};

use clap::{CommandFactory, Parser};

use super::Cli;
use crate::{
    inventory::{Inventory, Support},
    model::source::Source,
    playbook::{Playbook, Purpose},
};

fn files(folder: &str) -> impl Iterator<Item = (PathBuf, String)> {
    let paths =
        fs::read_dir(format!("{}/{folder}", env!("CARGO_MANIFEST_DIR"))).unwrap().map(|entry| entry.unwrap().path());
    let wanted = paths
        .filter(|path| path.ends_with("README.md") || path.parent().is_some_and(|parent| !parent.join("src").exists()));
    wanted.filter_map(|path| Some((path.clone(), fs::read_to_string(path).ok()?)))
}

fn blocks(language: &str) -> Vec<(PathBuf, String)> {
    let of_page = |(path, text): (PathBuf, String)| {
        let inside =
            text.split("```").skip(1).step_by(2).filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'));
        inside.map(|block| (path.clone(), block.to_owned())).collect::<Vec<_>>()
    };
    files("docs").chain(files("")).flat_map(of_page).collect()
}

#[test]
fn inventories_and_playbooks_parse() {
    let all: Vec<_> = blocks("toml").into_iter().chain(files("inventories")).chain(files("playbooks")).collect();
    assert!(all.len() > 8);
    for (path, text) in all {
        // The lab's SSH configuration exists only while it runs.
        let text = text.replace("/var/tmp/kubelab/ssh_config", "/dev/null");
        let error = if text.contains("[[stage") || text.contains("extends") {
            Playbook::parse(&Source::new(&path, &text), Purpose::Upgrade).err()
        } else if text.contains("[[add_on]]") {
            Support::built_in().unwrap().with(&Source::new(&path, &text)).err()
        } else {
            let hosts = if text.contains("control_planes") {
                ""
            } else {
                "control_planes = ['m']\nworkers = ['rack1-n01', 'gpu1']\n"
            };
            Inventory::parse(&Source::new(&path, &format!("{hosts}{text}"))).err()
        };
        assert_eq!(error, None, "{text}");
    }
}

#[test]
fn commands_parse() {
    let cli = Cli::command();
    let help = cli.get_subcommands().chain([&cli]).filter_map(|command| Some(command.get_after_help()?.to_string()));
    let text: String = help.chain(blocks("sh").into_iter().map(|(_, block)| block)).map(|text| text + "\n").collect();
    let commands: Vec<&str> = text.lines().map(str::trim).filter(|line| line.starts_with("upkeel ")).collect();
    assert!(commands.len() > 15);
    for command in commands {
        // A window that ends at a time of day is refused in the hours after it.
        let command = command.replace("--until 05:30", "--until 3h");
        let words = shlex::split(command.split(['>', '|']).next().unwrap()).unwrap();
        assert!(Cli::try_parse_from(words).is_ok(), "{command}");
    }
}

#[test]
fn the_manual_has_every_command_and_flag() {
    let manual: String = files("docs").map(|(_, text)| text).collect();
    let table = include_str!("../../docs/commands.md");
    let mut missing = Vec::new();
    let cli = Cli::command();
    let mut commands: Vec<_> = cli.get_subcommands().map(|command| (command.get_name().to_owned(), command)).collect();
    while let Some((name, command)) = commands.pop() {
        commands.extend(command.get_subcommands().map(|own| (format!("{name} {}", own.get_name()), own)));
        if !table.contains(&format!("`{name}")) {
            missing.push(name.clone());
        }
        for flag in command.get_arguments() {
            let spellings =
                [flag.get_long().map(|long| format!("--{long}")), flag.get_short().map(|short| format!("`-{short}"))];
            if !flag.is_positional() && !spellings.iter().flatten().any(|spelling| manual.contains(spelling)) {
                missing.push(format!("{name}: {}", flag.get_id()));
            }
        }
    }
    assert_eq!(missing, [""; 0]);
}
