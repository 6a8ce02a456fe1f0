//! `upkeel exec`

use super::{
    Exit,
    args::{Common, Tuning},
};
use crate::{features::exec::Exec, model::InputError, run::Recording};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    tuning: Tuning,
    /// One word is a shell command; several are a program and its arguments, passed as they are
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

pub async fn run(Args { common, tuning, command }: Args) -> Exit {
    let command = match command.as_slice() {
        [shell] => shell.clone(),
        words => shlex::try_join(words.iter().map(String::as_str)).map_err(InputError::new)?,
    };
    let exec = Exec::new(command, tuning.max_unavailable.is_some());
    common.open(common.options(tuning)?, &exec, "exec", Recording::Output)?.run(exec).await
}
