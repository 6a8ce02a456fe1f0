//! `bundle.toml`: what `bundle create` put in a bundle, so that a file that goes missing is noticed.

use std::{collections::BTreeSet, path::Path};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{
    Contents, InputError, Program, Version,
    source::{self, Source},
    written::Spanned,
};

const FILE: &str = "bundle.toml";
/// The folder of downloads in progress.
pub const UNFINISHED: &str = ".unfinished";

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Label {
    #[schemars(with = "String", example = "v1.33.4")]
    pub version: Version,
    pub architectures: BTreeSet<String>,
    pub images: BTreeSet<String>,
}

impl Label {
    pub fn read(bundle: &Path) -> Result<Option<Self>, InputError> {
        #[derive(Deserialize, JsonSchema)]
        struct Head {
            #[schemars(example = 1)]
            format: Option<Spanned<u32>>,
        }
        if !bundle.join(FILE).exists() {
            return Ok(None);
        }
        let source = Source::read(&bundle.join(FILE), source::MAX_BYTES)?;
        source.check_format(source.toml::<Head>("docs/bundles.md")?.format.as_ref())?;
        source.toml("docs/bundles.md").map(Some)
    }

    pub fn write(&self, bundle: &Path) -> std::io::Result<()> {
        let text = toml::to_string_pretty(self).map_err(std::io::Error::other)?;
        std::fs::write(bundle.join(FILE), format!("format = 1\n{text}"))
    }

    pub(super) fn holds(&self, bundle: &Path, contents: &Contents) -> Result<(), InputError> {
        let lacks =
            |what: String| Err(InputError::file(bundle, format!("it lacks {what}")).hint("copy the bundle again"));
        if !bundle.join("SHA256SUMS").exists() {
            return lacks("its SHA256SUMS".into());
        }
        for arch in &self.architectures {
            if let Some(program) = Program::ALL.into_iter().find(|program| contents.binary(*program, arch).is_none()) {
                return lacks(format!("{} for {arch}", program.name()));
            }
            if let Some(name) =
                self.images.iter().find(|name| contents.images(arch).all(|(_, image)| image.name != **name))
            {
                return lacks(format!("{name} for {arch}"));
            }
        }
        Ok(())
    }
}
