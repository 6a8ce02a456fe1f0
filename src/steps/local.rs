//! Runs the admin's command on the laptop.

use std::{path::Path, process::Stdio, time::Duration};

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use tokio::{
    io::AsyncReadExt,
    process::{Child, Command},
};

use super::lines::{Capped, Lines};
use crate::{
    engine::{Context, Done, Place, Progress},
    model::{Failure, clock},
};

pub async fn run(
    context: &Context,
    command: &str,
    folder: &Path,
    environment: &[(&str, String)],
) -> Result<Done, Failure> {
    context.activity("running its command on this machine");
    match execute(context, command, folder, environment).await? {
        0 => Ok(Done::OK),
        status => Err(Failure::Failed(format!("it exited with status {status}"))),
    }
}

/// Returns the exit status. When the step is cancelled the command gets SIGTERM, its grace, and only then SIGKILL.
pub async fn execute(
    context: &Context,
    command: &str,
    folder: &Path,
    environment: &[(&str, String)],
) -> Result<i32, Failure> {
    context.report(Progress::At(Place::Laptop));
    let mut output = Capped::new(Lines::new(context));
    let status = supervise(context, command, folder, environment, &mut output).await;
    output.finish();
    status
}

/// The command goes by the environment, so that a secret in it is in no process list.
/// Its own process group keeps the terminal's Ctrl-C from it.
pub fn shell(command: &str, folder: &Path) -> Command {
    let mut shell = crate::ssh::command("sh");
    shell.args(["-c", "eval \"$UPKEEL_COMMAND\""]).env("UPKEEL_COMMAND", command).current_dir(folder).process_group(0);
    shell
}

/// Ends a shell and all that it started. Returns whether SIGTERM and the grace were enough.
pub async fn end(shell: &mut Child, grace: Duration) -> bool {
    let Some(group) = shell.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) else { return true };
    let _ = kill_process_group(group, Signal::TERM);
    let gone = async {
        let _ = shell.wait().await;
        while test_kill_process_group(group).is_ok() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    let stopped = clock::within(grace, gone).await.is_some();
    if !stopped {
        let _ = kill_process_group(group, Signal::KILL);
    }
    stopped
}

async fn supervise(
    context: &Context,
    command: &str,
    folder: &Path,
    environment: &[(&str, String)],
    output: &mut Capped<'_>,
) -> Result<i32, Failure> {
    let (writer, mut reader) = tokio::net::unix::pipe::pipe()?;
    let writer = writer.into_blocking_fd()?;
    let mut child = shell(command, folder)
        .envs(environment.iter().cloned())
        .stdin(Stdio::null())
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .spawn()?;
    let mut buffer = vec![0; 64 << 10];
    let mut relay = std::pin::pin!(async {
        while let Ok(count @ 1..) = reader.read(&mut buffer).await {
            output.feed(&buffer[..count]);
        }
    });
    let mut ended = std::pin::pin!(async {
        if let Ok(status) = context.cancellable(async { Ok::<_, Failure>(child.wait().await) }).await {
            return Ok(status?.code().unwrap_or(128));
        }
        if end(&mut child, context.step.grace).await {
            return Err(Failure::Stopped("it stopped on SIGTERM".into()));
        }
        let grace = clock::show(context.step.grace);
        Err(Failure::Stopped(format!(
            "it outlasted SIGTERM by its grace of {grace}, so what was left of it was ended with SIGKILL"
        )))
    });
    tokio::select! {
        () = &mut relay => ended.await,
        result = &mut ended => {
            // A process left in the background may hold the pipe open for good.
            clock::within(Duration::from_secs(1), relay).await;
            result
        }
    }
}
