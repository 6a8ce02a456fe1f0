//! Flags that several commands share.

use std::{collections::BTreeSet, path::PathBuf, time::Duration};

use super::{Exit, validate};
use crate::{
    bundle::{self, Bundle},
    features::upgrade::{self, Upgrade},
    inventory::{Inventory, MaxUnavailable, Selector},
    model::{Allowance, Allowances, CommandLine, Deadline, InputError, Wanted, clock},
    plan::Options,
    playbook::{Playbook, Purpose},
    report::{Format, Reporter},
    run::{Connections, Live, Operation, Recorder, Recording},
};

/// `F` is the forms that the command's results can take.
#[derive(clap::Args)]
pub struct Common<F: clap::ValueEnum + Default + Send + Sync + 'static = Format> {
    /// The inventory file
    #[arg(short, long, value_name = "FILE")]
    pub inventory: PathBuf,
    /// Only these hosts: names, ranges, * patterns, master0, other-control-planes, control-planes, workers or etcd, separated by commas; !HOSTS leaves some out
    #[arg(long, value_name = "HOSTS")]
    limit: Vec<Selector>,
    /// Leave these hosts out
    #[arg(long, value_name = "HOSTS")]
    exclude: Vec<Selector>,
    /// The form of the results on standard output
    #[arg(long, value_enum, default_value_t)]
    pub output: F,
    /// Where runs and backups are kept [default: $XDG_STATE_HOME/upkeel]
    #[arg(long, value_name = "DIR")]
    pub state_dir: Option<PathBuf>,
}

impl<F: clap::ValueEnum + Default + Send + Sync> Common<F> {
    pub fn with_output(self, output: Format) -> Common {
        let Self { inventory, limit, exclude, state_dir, .. } = self;
        Common { inventory, limit, exclude, output, state_dir }
    }
}

impl Common {
    /// Every host of an inventory.
    pub fn whole(inventory: PathBuf, output: Format) -> Self {
        Self { inventory, limit: vec![], exclude: vec![], output, state_dir: None }
    }

    /// Reads the inventory for a command that runs no step.
    pub fn plain_inventory(&self) -> Result<Inventory, InputError> {
        let inventory = Inventory::read(&self.inventory)?;
        validate::check_timeouts(&inventory, None)?;
        Ok(inventory)
    }

    pub fn options(&self, tuning: Tuning) -> Result<Options, InputError> {
        let inventory = Inventory::read(&self.inventory)?;
        Ok(Options {
            selected: self.select(&inventory)?,
            allow: Allowances(tuning.allow),
            timeouts: tuning.timeout.into_iter().collect(),
            max_unavailable: tuning.max_unavailable.unwrap_or(inventory.max_unavailable),
            can_ask: Reporter::can_ask(),
            command: CommandLine::of_this_process(),
            ..Options::new(inventory)
        })
    }

    /// `command` names the run in its folder and its report.
    pub fn connect(
        &self,
        inventory: &Inventory,
        command: &str,
        recording: Recording,
    ) -> Result<Connections, InputError> {
        let recorder = Recorder::open(self.output, self.state_dir.clone(), inventory, command, recording)?;
        Ok(Connections::new(inventory, recorder))
    }

    /// Checks all the input, before anything is connected to or written.
    pub fn open(
        &self,
        options: Options,
        operation: &impl Operation,
        command: &str,
        recording: Recording,
    ) -> Result<Live, InputError> {
        validate::validate(operation, &options)?;
        if recording == (Recording::Events { yes: false }) && !Reporter::can_ask() {
            return Err(InputError::new("there is no terminal to ask for confirmation on").hint("pass --yes"));
        }
        let connections = self.connect(&options.inventory, command, recording)?;
        Ok(Live::new(options, connections))
    }

    /// Runs an operation whose events are its result. `yes` answers its questions.
    pub async fn run(&self, options: Options, operation: impl Operation, command: &str, yes: bool) -> Exit {
        self.open(options, &operation, command, Recording::Events { yes })?.run(operation).await
    }

    pub fn select(&self, inventory: &Inventory) -> Result<BTreeSet<String>, InputError> {
        let union = |flag: &str, selectors: &[Selector]| {
            let sets: Result<Vec<_>, _> = selectors.iter().map(|selector| selector.resolve_choice(inventory)).collect();
            sets.map(|sets| sets.into_iter().flatten().collect::<BTreeSet<_>>())
                .map_err(|why| InputError::new(format!("{flag}: {why}")))
        };
        let limit = union("--limit", &self.limit)?;
        let exclude = union("--exclude", &self.exclude)?;
        let names = inventory.hosts.iter().map(|host| host.name.clone());
        let selected: BTreeSet<_> =
            names.filter(|name| (self.limit.is_empty() || limit.contains(name)) && !exclude.contains(name)).collect();
        if selected.is_empty() {
            return Err(
                InputError::new("--limit and --exclude leave no host").hint("`upkeel inventory show` lists the hosts")
            );
        }
        Ok(selected)
    }
}

/// The flags of a command that asks before it changes anything.
#[derive(clap::Args)]
pub struct Change {
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    tuning: Tuning,
    /// Do not ask for confirmation, here or in a playbook's `confirm` steps
    #[arg(short, long)]
    yes: bool,
}

impl Change {
    pub fn options(&self) -> Result<Options, InputError> {
        self.common.options(self.tuning.clone())
    }

    pub async fn run(&self, options: Options, operation: impl Operation, command: &str) -> Exit {
        self.common.run(options, operation, command, self.yes).await
    }
}

#[derive(Clone, Default, clap::Args)]
pub struct Tuning {
    /// Go on despite one finding, as its blocker prints it, or a whole check: upkeel's, or kubeadm's, such as SystemVerification
    #[arg(long, value_name = "CHECK[=WHAT]", value_delimiter = ',')]
    pub allow: Vec<Allowance>,
    /// Set a step's timeout, as in drain=15m
    #[arg(long, value_name = "STEP=DURATION", value_delimiter = ',', value_parser = timeout)]
    pub timeout: Vec<(String, Duration)>,
    /// How many workers may be out of service at once
    #[arg(long, value_name = "N|N%")]
    pub max_unavailable: Option<MaxUnavailable>,
}

fn timeout(text: &str) -> Result<(String, Duration), String> {
    let (step, duration) = text.split_once('=').ok_or("write it like drain=15m")?;
    Ok((step.trim().to_owned(), clock::parse(duration)?))
}

#[derive(clap::Args)]
pub struct Window {
    /// Start no host that is not expected to be done by then: a time such as 05:30, a duration such as 3h, or RFC 3339
    #[arg(long, value_name = "TIME", value_parser = Deadline::parse)]
    pub until: Option<Deadline>,
}

#[derive(clap::Args)]
pub struct Destination {
    /// The version to upgrade to, such as v1.33.4, or 1.33 for its newest. Without it, only the inventory's [runtime] and [os] are applied
    #[arg(long, value_name = "VERSION")]
    pub to: Option<Wanted>,
    /// A folder with one version's binaries and images, once for each hop [default: download them]
    #[arg(long, value_name = "DIR")]
    pub bundle: Vec<PathBuf>,
    /// A playbook that replaces or extends the built-in upgrade
    #[arg(long, value_name = "FILE")]
    pub playbook: Option<PathBuf>,
    /// Upgrade the workers at every hop, rather than once
    #[arg(long)]
    drain_every_hop: bool,
    /// For a patch release only: replace the kubelets under their running pods
    #[arg(long, requires = "to", conflicts_with = "trial")]
    no_drain: bool,
    /// Only try the next minor release: its control plane runs as the present one, and a rollback keeps etcd's data
    #[arg(long, requires = "to", conflicts_with = "playbook")]
    pub trial: bool,
    /// In a trial, do not restart a replica of each controller against the new API servers
    #[arg(long, requires = "trial")]
    skip_controllers: bool,
}

impl Destination {
    pub async fn upgrade(&self, options: &mut Options) -> Result<Upgrade, InputError> {
        options.no_drain = self.no_drain;
        options.skips_controllers = self.skip_controllers;
        let inventory = &mut options.inventory;
        if self.to.is_none() && !inventory.has_upkeep() {
            let hint = "give --to <VERSION>, which `upkeel check` advises, or add [os] or [runtime] to the inventory to update only the hosts";
            return Err(InputError::new("there is no version to upgrade to").hint(hint));
        }
        inventory.rollout.drain_every_hop |= self.drain_every_hop;
        let playbook = match &self.playbook {
            Some(path) => Playbook::read(path, Purpose::Upgrade)?,
            None => Playbook::upgrade()?,
        };
        let bundles = read_bundles(&self.bundle, inventory)?;
        let mut runtime = Vec::new();
        for bundle in bundles.iter().filter(|_| inventory.containerd.is_some()) {
            runtime.extend(bundle::runtime::read(&bundle.path)?);
        }
        let mut to = None;
        if let Some(wanted) = self.to {
            let version = super::target::resolve(wanted, &bundles, &inventory.sources).await?;
            to = Some(version);
            if wanted != Wanted::Exactly(version) {
                // The next command must finish this upgrade, whatever has been released by then.
                options.command.arguments =
                    [options.command.without(&[], &["--to"]), vec!["--to".into(), version.into()]].concat();
            }
        }
        Ok(Upgrade::new(to, playbook, bundles).with_runtime(runtime))
    }
}

/// Also makes sure that the inventory's patches go with each bundle's, or with a download.
pub fn read_bundles(folders: &[PathBuf], inventory: &Inventory) -> Result<Vec<Bundle>, InputError> {
    let bundles: Vec<Bundle> = folders.iter().map(|folder| Bundle::read(folder)).collect::<Result<_, _>>()?;
    for bundle in bundles.iter().cloned().chain([Bundle::default()]) {
        upgrade::with_patches(bundle, inventory)?;
    }
    Ok(bundles)
}
