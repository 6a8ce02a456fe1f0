//! `upkeel validate` and `upkeel schema`

use std::path::PathBuf;

use super::{Exit, validate};
use crate::{
    inventory::Inventory,
    model::{Verdict, text},
    playbook::{Playbook, Purpose},
    report::{Format, Reporter},
};

#[derive(clap::Args)]
#[group(required = true)]
pub struct Files {
    /// The inventory file
    #[arg(short, long, value_name = "FILE")]
    inventory: Option<PathBuf>,
    /// A playbook. With an inventory too, its hosts are held to that
    #[arg(long, value_name = "FILE")]
    playbook: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Kind {
    Inventory,
    Playbook,
}

pub fn validate(files: Files) -> Exit {
    let inventory = files.inventory.as_deref().map(Inventory::read).transpose()?;
    let playbook = files.playbook.as_deref().map(|path| Playbook::read(path, Purpose::Upgrade)).transpose()?;
    let mut lines = Vec::new();
    if let Some(inventory) = &inventory {
        validate::check_timeouts(inventory, playbook.as_ref())?;
        playbook.iter().try_for_each(|playbook| validate::check_playbook(playbook, inventory))?;
        lines.push(format!(
            "The inventory {} is valid, with {}.",
            inventory.name,
            text::count(inventory.hosts.len(), "host")
        ));
    }
    if let Some(playbook) = &playbook {
        let command =
            if playbook.steps().any(|step| step.action.spec().needs_target()) { "upgrade --playbook" } else { "run" };
        lines.push(format!("The playbook {} is valid, for `upkeel {command}`.", playbook.name));
    }
    Reporter::new(Format::Text, false).result(&lines.join("\n"));
    Ok(Verdict::Done)
}

pub fn schema(kind: Kind) -> Exit {
    Reporter::new(Format::Json, false).json(&match kind {
        Kind::Inventory => Inventory::schema(),
        Kind::Playbook => Playbook::schema(),
    });
    Ok(Verdict::Done)
}
