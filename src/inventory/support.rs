//! How long each release of Kubernetes is supported, and which releases the well-known add-ons support.

use std::collections::BTreeMap;

use jiff::civil::Date;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::model::{
    InputError, Range, Version,
    source::Source,
    written::{Spanned, Text, Texts},
};

#[derive(Clone, Debug, Default)]
pub struct Support {
    /// When the facts were last checked.
    pub updated: Date,
    /// By minor release, whose patch number is 0.
    pub ends_of_life: BTreeMap<Version, Date>,
    pub add_ons: BTreeMap<String, AddOn>,
}

#[derive(Clone, Debug, Default)]
pub struct AddOn {
    pub kind: Option<String>,
    /// How the names of its images end, without their tags.
    pub images: Vec<String>,
    /// By its own minor release.
    pub kubernetes: BTreeMap<Version, Range>,
    pub end_of_life: Option<Date>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct File {
    #[schemars(example = 1)]
    format: Option<Spanned<u32>>,
    #[schemars(with = "Option<String>", example = &"2027-01-02")]
    updated: Option<Spanned<Day>>,
    kubernetes: Vec<WrittenRelease>,
    add_on: Vec<WrittenAddOn>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WrittenRelease {
    #[schemars(example = &"1.37")]
    version: Spanned<String>,
    #[schemars(with = "String", example = &"2027-10-28")]
    end_of_life: Spanned<Day>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WrittenAddOn {
    #[schemars(example = &"Cilium")]
    name: Spanned<String>,
    #[schemars(example = &"network")]
    kind: Text,
    #[schemars(example = ["cilium/cilium"])]
    images: Option<Texts>,
    #[schemars(with = "Option<String>", example = &"2027-10-28")]
    end_of_life: Option<Spanned<Day>>,
    #[serde(default)]
    releases: Vec<WrittenRange>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WrittenRange {
    #[schemars(example = &"1.18")]
    version: Spanned<String>,
    #[schemars(example = &"1.30 - 1.33")]
    kubernetes: Spanned<String>,
}

/// A date, with quotes or without.
type Day = toml::Value;

fn date(source: &Source, day: &Spanned<Day>) -> Result<Date, InputError> {
    let text = day.get_ref().as_str().map_or_else(|| day.get_ref().to_string(), String::from);
    text.trim().parse().map_err(|_| source.mistake(day.span(), "this is not a date", "write it like 2027-10-28"))
}

fn minor_release(source: &Source, text: &Spanned<String>) -> Result<Version, InputError> {
    Version::of_minor(text.get_ref().trim())
        .ok_or_else(|| source.mistake(text.span(), "this is not a minor release", "give two numbers, like \"1.18\""))
}

/// Helm would take `1.30-1.33` for a prerelease of 1.30.
fn range(text: &str) -> Result<Range, String> {
    let ends = text.split_once(['-', '–']).map(|(first, last)| (first.trim(), last.trim()));
    match ends.filter(|(first, last)| Version::of_minor(first).and(Version::of_minor(last)).is_some()) {
        Some((first, last)) => format!("{first} - {last}").parse(),
        None => text.parse(),
    }
}

impl Support {
    pub fn built_in() -> Result<Self, InputError> {
        Self::default().with(&Source::new("support.toml", include_str!("support.toml")))
    }

    /// Adds a file's facts, which replace those of the same release.
    pub fn with(mut self, source: &Source) -> Result<Self, InputError> {
        let file: File = source.toml("docs/checks.md")?;
        source.check_format(file.format.as_ref())?;
        if let Some(day) = &file.updated {
            self.updated = self.updated.max(date(source, day)?);
        }
        for release in &file.kubernetes {
            self.ends_of_life.insert(minor_release(source, &release.version)?, date(source, &release.end_of_life)?);
        }
        for written in file.add_on {
            let name = written.name.get_ref().trim();
            let known = self.add_ons.keys().find(|known| known.eq_ignore_ascii_case(name));
            let add_on = self.add_ons.entry(known.map_or(name, String::as_str).to_owned()).or_default();
            add_on.kind = written.kind.map(Spanned::into_inner).or(add_on.kind.take());
            add_on.images.extend(written.images.iter().flat_map(Texts::all).map(|image| repository(image).to_owned()));
            if add_on.images.is_empty() {
                let message = format!("upkeel does not know {name}'s images");
                return Err(source.mistake(
                    written.name.span(),
                    message,
                    "add them, like images = [\"cilium/cilium\"]",
                ));
            }
            if let Some(day) = &written.end_of_life {
                add_on.end_of_life = Some(date(source, day)?);
            }
            for WrittenRange { version, kubernetes } in &written.releases {
                let mistake = |why: String| source.mistake(kubernetes.span(), why, "write it like \"1.30 - 1.33\"");
                let range = range(kubernetes.get_ref()).map_err(mistake)?;
                add_on.kubernetes.insert(minor_release(source, version)?, range);
            }
        }
        Ok(self)
    }

    pub fn end_of_life(&self, version: Version) -> Option<Date> {
        self.ends_of_life.get(&Version { patch: 0, ..version }).copied()
    }

    /// The add-on that an image belongs to, from whichever registry.
    pub fn add_on_of(&self, image: &str) -> Option<(&String, &AddOn)> {
        let path = format!("/{}", repository(image));
        self.add_ons.iter().find(|(_, add_on)| add_on.images.iter().any(|end| path.ends_with(&format!("/{end}"))))
    }
}

/// Without the tag and the digest.
fn repository(image: &str) -> &str {
    let name = image.trim().split('@').next().unwrap_or_default();
    name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(name, |(path, _)| path)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(text: &str) -> Result<Support, String> {
        Support::built_in().unwrap().with(&Source::new("own.toml", text)).map_err(|error| error.to_string())
    }

    #[test]
    fn an_add_on_is_known_by_its_image_in_any_registry() {
        let support = with("").unwrap();
        let name = |image| support.add_on_of(image).map(|(name, _)| name.as_str());
        for image in ["quay.io/cilium/cilium:v1.18.2@sha256:00", "mirror:5000/quay/cilium/cilium", "cilium/cilium:x"] {
            assert_eq!(name(image), Some("Cilium"), "{image}");
        }
        assert_eq!([name("quay.io/cilium/cilium-envoy:v1.34.7"), name("notcilium/cilium:v1")], [None, None]);
    }

    #[test]
    fn the_admins_file_adds_to_what_is_built_in_and_wins() {
        let own = "[[kubernetes]]\nversion = '1.32'\nend_of_life = 2030-01-01\n\
            [[add_on]]\nname = 'cilium'\nreleases = [{ version = 'v1.18', kubernetes = '1.30-1.40' }]\n\
            [[add_on]]\nname = 'Ours'\nimages = 'shop/operator:3'\nend_of_life = '2028-02-29'";
        let support = with(own).unwrap();
        assert_eq!(support.end_of_life(Version::new(1, 32, 3)), Some(jiff::civil::date(2030, 1, 1)));
        assert!(support.add_ons["Cilium"].kubernetes[&Version::new(1, 18, 0)].contains(Version::new(1, 40, 0)));
        assert!(support.add_on_of("r.example/shop/operator:4").unwrap().1.end_of_life.is_some());
    }

    #[test]
    fn a_mistake_is_named_with_its_line() {
        for (text, said) in [
            ("updated = '2 May'", "own.toml:1: this is not a date"),
            ("[[add_on]]\nname = 'Ours'", "own.toml:2: upkeel does not know Ours's images"),
            ("[[kubernetes]]\nversion = '1.32.3'\nend_of_life = 2030-01-01", "own.toml:2: this is not a minor release"),
            (
                "[[add_on]]\nname = 'Istio'\nreleases = [{version = '1.2', kubernetes = '1.30 to 1.33'}]",
                "is not a range",
            ),
            ("format = 2", "format 2 is not known"),
        ] {
            let error = with(text).unwrap_err();
            assert!(error.contains(said), "{error}");
        }
    }
}
