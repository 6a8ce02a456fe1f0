//! The command line. Each file turns one command's arguments into an operation, or prints what it asks for.

mod args;
mod bundle;
mod certs;
mod check;
mod config;
mod diagnose;
mod discover;
mod etcd;
#[cfg(test)]
mod examples;
mod exec;
mod files;
mod host;
mod inventory;
mod logs;
mod manual;
mod plan;
mod probe;
mod push;
mod report;
mod rollback;
mod run;
mod spread;
mod status;
mod target;
mod upgrade;
mod validate;
mod watch;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::model::{InputError, Verdict};

/// Upgrades bare-metal kubeadm clusters from a laptop, over SSH.
#[derive(Parser)]
#[command(
    version,
    after_help = "Examples:
  upkeel inventory discover ops@master0 >prod.toml
  upkeel plan -i prod.toml --to v1.33.4
  upkeel upgrade -i prod.toml --to v1.33.4

Exit status: 0 done, 1 failed, 2 bad usage or input, 3 blocked before any change, 130 cancelled."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show where each cluster stands, where to go next, and what would block any upgrade
    #[command(after_help = "Examples:\n  upkeel check -i prod.toml\n  upkeel check -i prod.toml -i staging.toml")]
    Check(check::Args),
    /// Check everything and show what an upgrade would do
    #[command(
        after_help = "Examples:\n  upkeel plan -i prod.toml --to v1.33.4 --bundle ./v1.33.4\n  upkeel plan -i prod.toml --to v1.33.4 --output markdown >change.md\n  upkeel plan -i prod.toml --playbook rolling-reboot.toml"
    )]
    Plan(plan::Args),
    /// Plan, then run the upgrade on a sealed, throwaway copy of the control plane
    #[command(after_help = "Examples:\n  upkeel rehearse -i prod.toml --to v1.33.4")]
    Rehearse(plan::Args),
    /// Upgrade the cluster, or finish an upgrade that was interrupted
    #[command(
        after_help = "Examples:\n  upkeel upgrade -i prod.toml --to v1.33.4 --limit control-planes\n  upkeel upgrade -i prod.toml --to v1.33.4 --max-unavailable 10% --timeout drain=20m\n  upkeel upgrade -i prod.toml --to v1.33.4 --until 05:30"
    )]
    Upgrade(upgrade::Args),
    /// Stage binaries and images ahead of a maintenance window
    #[command(after_help = "Examples:\n  upkeel push -i prod.toml --bundle ./v1.33.4")]
    Push(push::Args),
    /// Show versions, health, the lock, running jobs and unfinished work
    Status(status::Args),
    /// Follow whoever's run is going on, without taking the lock
    #[command(after_help = "Examples:\n  upkeel watch -i prod.toml")]
    Watch(watch::Args),
    /// Print the report of the latest change, over all its runs, as HTML
    #[command(after_help = "Examples:\n  upkeel report -i prod.toml >report.html")]
    Report(report::Args),
    /// Move replicas off a Node that has all of a workload's
    #[command(after_help = "Examples:\n  upkeel spread -i prod.toml\n  upkeel spread -i prod.toml shop/web")]
    Spread(spread::Args),
    /// Show that the cluster works, on every Node
    #[command(after_help = "Examples:\n  upkeel probe -i prod.toml\n  upkeel probe -i prod.toml --limit worker7")]
    Probe(probe::Args),
    /// Collect evidence now
    #[command(after_help = "Examples:\n  upkeel logs -i prod.toml --limit worker7 --since 10m")]
    Logs(logs::Args),
    /// Explain collected evidence or a saved log
    Diagnose(diagnose::Args),
    /// Run a playbook, or finish one that was interrupted
    #[command(after_help = "Examples:\n  upkeel run -i prod.toml rolling-reboot.toml")]
    Run(run::Args),
    /// Run one command as root on many hosts
    #[command(after_help = "Examples:\n  upkeel exec -i prod.toml --limit workers -- uname -r")]
    Exec(exec::Args),
    /// Undo the last upgrade, or finish doing so
    #[command(after_help = "Examples:\n  upkeel rollback -i prod.toml\n  upkeel rollback -i prod.toml --restore-etcd")]
    Rollback(rollback::Args),
    /// Take and restore etcd snapshots
    #[command(
        subcommand,
        after_help = "Examples:\n  upkeel etcd snapshot -i prod.toml\n  upkeel etcd restore -i prod.toml"
    )]
    Etcd(etcd::Command),
    /// Renew the certificates that kubeadm manages
    #[command(subcommand, after_help = "Examples:\n  upkeel certs renew -i prod.toml")]
    Certs(certs::Command),
    /// Show or change the settings of the control plane, the kubelets and kube-proxy
    #[command(
        subcommand,
        after_help = "Examples:\n  upkeel config show -i prod.toml >settings.yaml\n  upkeel config apply -i prod.toml settings.yaml"
    )]
    Config(config::Command),
    /// Take a host out of service and back in, remove one, or join one
    #[command(
        subcommand,
        after_help = "Examples:\n  upkeel host out -i prod.toml worker7 --reason 'a new disk'\n  upkeel host in -i prod.toml worker7\n  upkeel host remove -i prod.toml master0 --powered-off\n  upkeel host join -i prod.toml master0 --bundle ./v1.33.4"
    )]
    Host(host::Command),
    /// Work with inventories
    #[command(subcommand)]
    Inventory(inventory::Command),
    /// Check an inventory and a playbook; this connects to nothing
    #[command(after_help = "Examples:\n  upkeel validate -i prod.toml --playbook rolling-reboot.toml")]
    Validate(files::Files),
    /// Print the JSON Schema of inventories or of playbooks, for an editor
    #[command(after_help = "Examples:\n  upkeel schema inventory >inventory.schema.json")]
    Schema { kind: files::Kind },
    /// Make and check bundles
    #[command(subcommand)]
    Bundle(bundle::Command),
    /// Print a shell's completions
    #[command(after_help = "Examples:\n  upkeel completions bash >~/.local/share/bash-completion/completions/upkeel")]
    Completions(manual::Completions),
    /// Print the man page
    #[command(after_help = "Examples:\n  upkeel man | man -l -")]
    Man(manual::Man),
}

type Exit = Result<Verdict, InputError>;

/// Runs upkeel with the process's arguments.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    raise_file_limit();
    let runtime = match tokio::runtime::Runtime::new() {
        Ok(runtime) => runtime,
        Err(error) => {
            crate::report::error(&format!("cannot start: {error}"));
            return ExitCode::FAILURE;
        }
    };
    let exit = runtime.block_on(async {
        match cli.command {
            Command::Check(args) => check::run(args).await,
            Command::Plan(args) => plan::run(args).await,
            Command::Rehearse(args) => plan::rehearse(args).await,
            Command::Probe(args) => probe::run(args).await,
            Command::Upgrade(args) => upgrade::run(args).await,
            Command::Push(args) => push::run(args).await,
            Command::Status(args) => status::run(args).await,
            Command::Watch(args) => watch::run(args).await,
            Command::Report(args) => report::run(args).await,
            Command::Spread(args) => spread::run(args).await,
            Command::Logs(args) => logs::run(args).await,
            Command::Diagnose(args) => diagnose::run(args),
            Command::Run(args) => run::run(args).await,
            Command::Exec(args) => exec::run(args).await,
            Command::Rollback(args) => rollback::run(args).await,
            Command::Etcd(command) => etcd::run(command).await,
            Command::Certs(command) => certs::run(command).await,
            Command::Config(command) => config::run(command).await,
            Command::Host(command) => host::run(command).await,
            Command::Completions(args) => manual::completions(args),
            Command::Validate(files) => files::validate(files),
            Command::Schema { kind } => files::schema(kind),
            Command::Man(args) => manual::man(args),
            Command::Bundle(command) => bundle::run(command).await,
            Command::Inventory(command) => inventory::run(command).await,
        }
    });
    runtime.shutdown_background();
    ExitCode::from(match exit {
        Ok(Verdict::Done) => 0,
        Ok(Verdict::Failed) => 1,
        Ok(Verdict::Blocked) => 3,
        Ok(Verdict::Cancelled) => 130,
        Err(error) => {
            crate::report::error(&error.to_string());
            2
        }
    })
}

/// Each host takes a socket, and macOS starts a process with only 256.
fn raise_file_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let limit = getrlimit(Resource::Nofile);
    for wanted in [65_536, 10_240] {
        let wanted = limit.maximum.map_or(wanted, |most| most.min(wanted));
        if limit.current.is_none_or(|now| now >= wanted)
            || setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit }).is_ok()
        {
            return;
        }
    }
}
