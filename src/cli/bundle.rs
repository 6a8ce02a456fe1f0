//! `upkeel bundle`

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    Exit,
    args::{Common, Tuning},
};
use crate::{
    bundle::{Bundle, Label, UNFINISHED},
    facts::{Release, Survey},
    features::upgrade::{Gatherer, etcd_patch_image},
    fetch::{Fetcher, Folder},
    model::{Answer, Event, InputError, Sources, Verdict, Version, Wanted, normal_image},
    playbook::Playbook,
    report::{self, Format, Reporter},
    run::{API_PATIENCE, Live, Recording},
    survey::{self, Reach},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Download a release's binaries and images into a folder; run it again to finish one that broke off
    Create(Box<Create>),
    /// Check a bundle's every file, offline, and list what it holds
    Verify {
        /// The bundle
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        /// The form of the results on standard output
        #[arg(long, value_enum, default_value_t)]
        output: Format,
    },
    /// Give a bundle that was made by hand its SHA256SUMS, while its files are known to be good
    Checksums {
        /// The bundle
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        /// The form of the results on standard output
        #[arg(long, value_enum, default_value_t)]
        output: Format,
    },
}

#[derive(clap::Args)]
pub struct Create {
    /// The folder to fill
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The release, such as v1.33.4, or 1.33 for its newest
    #[arg(long, value_name = "VERSION")]
    to: Wanted,
    /// Take the architectures, the image names and the mirrors from this cluster
    #[arg(short, long, value_name = "FILE")]
    inventory: Option<PathBuf>,
    /// Architectures, separated by commas [default: the cluster's, or amd64]
    #[arg(long, value_delimiter = ',', value_parser = ["amd64", "arm64", "ppc64le", "s390x"])]
    arch: Vec<String>,
    /// Another image to include; it may be given many times
    #[arg(long, value_name = "NAME")]
    image: Vec<String>,
    /// A mirror of https://dl.k8s.io/release
    #[arg(long, value_name = "URL")]
    binaries: Option<String>,
    /// A mirror of registry.k8s.io; write http:// before one that has no TLS
    #[arg(long, value_name = "REGISTRY")]
    registry: Option<String>,
    /// Certificate authorities to trust besides the system's, in PEM
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// The form of the results on standard output
    #[arg(long, value_enum, default_value_t)]
    output: Format,
}

pub async fn run(command: Command) -> Exit {
    let (folder, output) = match command {
        Command::Verify { folder, output } => (folder, output),
        Command::Checksums { folder, output } => {
            // A list that is there already is held to, not written over.
            Bundle::read(&folder)?;
            if !folder.join("SHA256SUMS").exists() {
                crate::bundle::write_list(&folder)?;
            }
            (folder, output)
        }
        Command::Create(create) => match create.fill().await? {
            Ok(()) => (create.folder, create.output),
            Err(why) => {
                report::error(&why);
                return Ok(Verdict::Failed);
            }
        },
    };
    let bundle = Bundle::read(&folder)?;
    let reporter = Reporter::new(output, false);
    let has_checksums = folder.join("SHA256SUMS").exists();
    let listing = report::bundle::Listing::new(bundle.likely_version(), &bundle.contents, has_checksums);
    match output {
        Format::Json => reporter.json(&listing),
        Format::Text => reporter.result(&listing.render()),
    }
    if has_checksums {
        return Ok(Verdict::Done);
    }
    report::error(
        "the bundle cannot be verified; run `upkeel bundle checksums` on it where it was made, before it is copied",
    );
    Ok(Verdict::Failed)
}

impl Create {
    async fn fill(&self) -> Result<Answer<()>, InputError> {
        let mirror = |flag: &str, given: &Option<String>, needs_scheme| {
            let checked = given.as_deref().map(|text| Sources::mirror(text, needs_scheme)).transpose();
            checked.map_err(|why| InputError::new(format!("{flag}: {why}")))
        };
        let binaries = mirror("--binaries", &self.binaries, true)?;
        let registry = mirror("--registry", &self.registry, false)?;

        let mut architectures: BTreeSet<String> = self.arch.iter().cloned().collect();
        let Some(inventory) = &self.inventory else {
            if self.arch.is_empty() {
                architectures.insert("amd64".into());
            }
            let sources = Sources { binaries, registry, ca_file: self.ca_file.clone(), pull: false };
            return Ok(self.by_itself(self.version(&sources).await?, &sources, &architectures).await);
        };
        let common = Common::whole(inventory.clone(), self.output);
        let mut options = common.options(Tuning::default())?;
        let sources = &mut options.inventory.sources;
        sources.binaries = binaries.or(sources.binaries.take());
        sources.registry = registry.or(sources.registry.take());
        sources.ca_file = self.ca_file.clone().or(sources.ca_file.take());
        let version = self.version(sources).await?;
        let connections = common.connect(&options.inventory, "bundle", Recording::Nothing)?;
        let mut survey = survey::hosts(connections.fleet.values()).await;
        let cluster = connections.survey_cluster(&options.inventory, &mut survey, Reach::Api, API_PATIENCE).await;
        if let Err(why) = &survey.cluster {
            return Ok(Err(format!("the cluster cannot be asked: {why}; `upkeel status` says more")));
        }
        if self.arch.is_empty() {
            architectures.extend(survey.reachable().map(|(_, facts)| facts.arch.clone()));
        }
        let live = Live::new(options, connections);
        let gatherer = Gatherer {
            surveyor: &live.surveyor(&cluster),
            now: &survey,
            playbook: &Playbook::upgrade()?,
            bundles: &[],
            runtime: &[],
        };
        let filled = async {
            claim(&self.folder, version)?;
            let wanted = |release: &Release| self.images(release, Some(&survey), &architectures);
            let (release, _) = gatherer.fill(&self.folder, version, &architectures, wanted).await?;
            self.label(version, wanted(&release), &architectures)
        };
        Ok(filled.await)
    }

    /// A folder that was begun for a release is finished with that one.
    async fn version(&self, sources: &Sources) -> Result<Version, InputError> {
        let version = match Label::read(&self.folder)? {
            Some(label) if self.to.fits(label.version) => label.version,
            _ => super::target::resolve(self.to, &[], sources).await?,
        };
        refuse_another_bundle(&self.folder, version).map(|()| version)
    }

    /// With no cluster to ask, the release's kubeadm is run here.
    async fn by_itself(&self, version: Version, sources: &Sources, architectures: &BTreeSet<String>) -> Answer<()> {
        let reporter = Reporter::new(self.output, false);
        let remark = move |event| {
            if let Event::Notice { message } = event {
                reporter.remark(&message)
            }
        };
        let fetcher = Fetcher::new(sources, Arc::new(remark))?;
        claim(&self.folder, version)?;
        let folder = Folder::open(&self.folder).await?;
        fetcher.binaries(&folder, version, architectures).await?;
        let release = fetcher.ask_here(&folder, version).await?;
        let images = self.images(&release, None, architectures);
        fetcher.images(&folder, &images).await?;
        folder.finish().and_then(|_| self.label(version, images, architectures))
    }

    fn images(
        &self,
        release: &Release,
        survey: Option<&Survey>,
        architectures: &BTreeSet<String>,
    ) -> BTreeSet<(String, String)> {
        let etcd_patch = etcd_patch_image(release, survey);
        let names = release.images.iter().chain(&self.image).chain(&etcd_patch).map(|name| normal_image(name));
        names.flat_map(|name| architectures.iter().map(move |arch| (name.clone(), arch.clone()))).collect()
    }

    fn label(
        &self,
        version: Version,
        images: BTreeSet<(String, String)>,
        architectures: &BTreeSet<String>,
    ) -> Answer<()> {
        let images = images.into_iter().map(|(name, _)| name).collect();
        let label = Label { version, architectures: architectures.clone(), images };
        label.write(&self.folder).map_err(|error| format!("cannot write in {}: {error}", self.folder.display()))
    }
}

/// Says which version a new folder is for, so that no other is mixed into it.
fn claim(folder: &Path, version: Version) -> Answer<()> {
    let label = Label { version, architectures: BTreeSet::new(), images: BTreeSet::new() };
    let claimed = std::fs::create_dir_all(folder.join(UNFINISHED)).and_then(|()| label.write(folder));
    claimed.map_err(|error| format!("cannot write in {}: {error}", folder.display()))
}

fn refuse_another_bundle(folder: &Path, version: Version) -> Result<(), InputError> {
    let filled = ["bin", "images"].iter().any(|name| folder.join(name).exists());
    match Label::read(folder)? {
        Some(label) if label.version == version => Ok(()),
        None if !filled => Ok(()),
        _ => Err(InputError::file(folder, format!("it holds something other than a download of {version}"))
            .hint("choose a new folder")),
    }
}
