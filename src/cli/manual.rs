//! `upkeel completions` and `upkeel man`

use std::{io::Write, path::PathBuf};

use clap::CommandFactory;

use super::{Cli, Exit};
use crate::{
    model::{InputError, Verdict},
    report::{Format, Reporter},
};

#[derive(clap::Args)]
pub struct Completions {
    shell: clap_complete::Shell,
}

#[derive(clap::Args)]
pub struct Man {
    /// Write a page for every command into this folder instead
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
}

fn print(write: impl FnOnce(&mut dyn Write) -> std::io::Result<()>) -> Exit {
    let mut text = Vec::new();
    write(&mut text).map_err(InputError::new)?;
    Reporter::new(Format::Text, false).result(&String::from_utf8_lossy(&text));
    Ok(Verdict::Done)
}

pub fn completions(Completions { shell }: Completions) -> Exit {
    print(|text| {
        clap_complete::generate(shell, &mut Cli::command(), "upkeel", text);
        Ok(())
    })
}

pub fn man(Man { folder }: Man) -> Exit {
    let Some(folder) = folder else { return print(|text| clap_mangen::Man::new(Cli::command()).render(text)) };
    let written = std::fs::create_dir_all(&folder).and_then(|()| clap_mangen::generate_to(Cli::command(), &folder));
    written.map(|()| Verdict::Done).map_err(|error| InputError::file(&folder, format!("cannot write here: {error}")))
}
