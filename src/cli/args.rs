//! Flags that several commands share.

use std::{collections::BTreeSet, path::PathBuf, time::Duration};

use crate::{
    bundle::Bundle,
    inventory::{Inventory, MaxUnavailable, Selector},
    model::{InputError, Version, clock},
    playbook::{Playbook, Purpose},
    report::Format,
};

#[derive(clap::Args)]
pub struct Common {
    /// The inventory file
    #[arg(short, long, value_name = "FILE")]
    pub inventory: PathBuf,
    /// Only these hosts: names, ranges, * patterns, control-planes or workers, separated by commas
    #[arg(long, value_name = "HOSTS")]
    limit: Vec<Selector>,
    /// Leave these hosts out
    #[arg(long, value_name = "HOSTS")]
    exclude: Vec<Selector>,
    /// The form of the results on standard output
    #[arg(long, value_enum, default_value_t)]
    pub output: Format,
    /// Where runs and backups are kept [default: $XDG_STATE_HOME/upkeel]
    #[arg(long, value_name = "DIR")]
    pub state_dir: Option<PathBuf>,
}

impl Common {
    /// Every host of an inventory.
    pub fn whole(inventory: PathBuf, output: Format) -> Self {
        Self { inventory, limit: vec![], exclude: vec![], output, state_dir: None }
    }

    pub fn select(&self, inventory: &Inventory) -> Result<BTreeSet<String>, InputError> {
        let union = |flag: &str, selectors: &[Selector]| {
            let sets: Result<Vec<_>, _> = selectors.iter().map(|selector| selector.resolve(inventory)).collect();
            sets.map(|sets| sets.into_iter().flatten().collect::<BTreeSet<_>>())
                .map_err(|why| InputError::new(format!("{flag}: {why}")))
        };
        let (limit, exclude) = (union("--limit", &self.limit)?, union("--exclude", &self.exclude)?);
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

#[derive(Default, clap::Args)]
pub struct Tuning {
    /// Go on despite this check: one of upkeel's, or one of kubeadm's, such as SystemVerification
    #[arg(long, value_name = "CHECK", value_delimiter = ',')]
    pub allow: Vec<String>,
    /// Set a step's timeout, as in drain=15m
    #[arg(long, value_name = "STEP=DURATION", value_parser = timeout)]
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
pub struct Goal {
    /// The version to upgrade to, such as v1.33.4
    #[arg(long, value_name = "VERSION")]
    pub to: Version,
    /// A folder with one version's binaries and images, once for each hop [default: download them]
    #[arg(long, value_name = "DIR")]
    pub bundle: Vec<PathBuf>,
    /// A playbook that replaces or extends the built-in upgrade
    #[arg(long, value_name = "FILE")]
    playbook: Option<PathBuf>,
}

impl Goal {
    pub fn playbook(&self) -> Result<Playbook, InputError> {
        self.playbook.as_ref().map_or_else(Playbook::upgrade, |path| Playbook::read(path, Purpose::Upgrade))
    }
}

pub fn with_patches(mut bundle: Bundle, inventory: &Inventory) -> Result<Bundle, InputError> {
    inventory.kubeadm.patches.iter().try_for_each(|folder| bundle.patches.add_folder(folder))?;
    Ok(bundle)
}
