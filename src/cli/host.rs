//! `upkeel host`

use std::path::PathBuf;

use super::{
    Exit,
    args::{Common, Tuning, read_bundles},
};
use crate::{
    features::{
        join::Join,
        out::{BringIn, TakeOut},
        removal::Remove,
    },
    inventory::Inventory,
    model::{Host, InputError, Role, text},
    plan::Options,
    report::Format,
    run::Operation,
};

const LONGEST_REASON: usize = 500;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Drain a host, and leave it out of service
    Out {
        #[command(flatten)]
        subject: Subject,
        /// Why, for whoever runs `upkeel status`
        #[arg(long, value_name = "TEXT", value_parser = reason)]
        reason: String,
        /// Your word that the host is off: its pods and their volumes go to other Nodes
        #[arg(long)]
        powered_off: bool,
    },
    /// Put a host that is out back in service
    In {
        #[command(flatten)]
        subject: Subject,
    },
    /// Take a host out of the cluster for good, alive or dead: its Node, and its etcd member
    Remove {
        #[command(flatten)]
        subject: Subject,
        /// Your word that the host is off or wiped: its pods and their volumes go to other Nodes
        #[arg(long)]
        powered_off: bool,
    },
    /// Join a machine that has an OS, sshd and containerd, in its role in the inventory
    Join {
        #[command(flatten)]
        subject: Subject,
        /// The host whose settings, labels and taints it gets
        #[arg(long, value_name = "HOST")]
        like: Option<String>,
        /// A folder with the binaries and images of the cluster's version [default: download them]
        #[arg(long, value_name = "DIR")]
        bundle: Vec<PathBuf>,
    },
}

#[derive(clap::Args)]
pub struct Subject {
    /// The inventory file
    #[arg(short, long, value_name = "FILE")]
    inventory: PathBuf,
    /// The host, by its name in the inventory
    host: String,
    /// The form of the results on standard output
    #[arg(long, value_enum, default_value_t)]
    output: Format,
    /// Where runs and backups are kept [default: $XDG_STATE_HOME/upkeel]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    #[command(flatten)]
    tuning: Tuning,
    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,
}

impl Subject {
    fn common(&self) -> Common {
        let mut common = Common::whole(self.inventory.clone(), self.output);
        common.state_dir.clone_from(&self.state_dir);
        common
    }

    fn options(&self) -> Result<Options, InputError> {
        Ok(Options { subject: Some(self.host.clone()), ..self.common().options(self.tuning.clone())? })
    }

    async fn run(&self, options: Options, operation: impl Operation, command: &str) -> Exit {
        self.common().run(options, operation, command, self.yes).await
    }
}

fn reason(text: &str) -> Result<String, String> {
    let words = Vec::from_iter(text.split_whitespace()).join(" ");
    if words.is_empty() || words.len() > LONGEST_REASON || words.contains(char::is_control) {
        return Err(format!("give 1 to {LONGEST_REASON} bytes of plain text"));
    }
    Ok(words)
}

/// A host of the inventory that is meant to be a Node.
fn find(inventory: &Inventory, name: &str) -> Result<Host, InputError> {
    match inventory.hosts.iter().find(|host| host.name == name) {
        Some(host) if host.role == Role::Etcd => {
            Err(InputError::new(format!("{name} is a host of an external etcd, and no Node"))
                .hint("change etcd's members with the tool that installed them"))
        }
        Some(host) => Ok(host.clone()),
        None => Err(InputError::new(format!("the inventory has no host `{name}`"))
            .hint(text::suggest(name, inventory.hosts.iter().map(|host| host.name.as_str())))),
    }
}

pub async fn run(command: Command) -> Exit {
    match command {
        Command::Out { subject, reason, powered_off } => {
            let options = subject.options()?;
            let host = find(&options.inventory, &subject.host)?;
            subject.run(options, TakeOut { host, reason, is_powered_off: powered_off }, "host-out").await
        }
        Command::In { subject } => {
            let options = subject.options()?;
            let host = find(&options.inventory, &subject.host)?;
            subject.run(options, BringIn { host }, "host-in").await
        }
        Command::Remove { subject, powered_off } => {
            let options = subject.options()?;
            // Any other name may be a Node's.
            if options.selected.contains(&subject.host) {
                find(&options.inventory, &subject.host)?;
            }
            subject
                .run(options, Remove { name: subject.host.clone(), is_powered_off: powered_off }, "host-remove")
                .await
        }
        Command::Join { subject, like, bundle } => {
            let options = subject.options()?;
            let host = find(&options.inventory, &subject.host)?;
            if let Some(like) = &like {
                let model = find(&options.inventory, like)?;
                if model.role != host.role || model.name == host.name {
                    return Err(InputError::new(format!("--like: {like} is not another {}", host.role.name())));
                }
            }
            let bundles = read_bundles(&bundle, &options.inventory)?;
            subject.run(options, Join::new(host, like, bundles), "host-join").await
        }
    }
}
