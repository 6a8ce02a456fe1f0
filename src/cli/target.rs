//! Finds the release that `--to` means.

use std::sync::Arc;

use crate::{
    bundle::Bundle,
    fetch::Fetcher,
    model::{InputError, Sources, Version, Wanted},
    report::{Format, Reporter},
};

/// A minor release means its newest patch release among the bundles or, if none is given, at the download location.
pub async fn resolve(wanted: Wanted, bundles: &[Bundle], sources: &Sources) -> Result<Version, InputError> {
    let first = match wanted {
        Wanted::Exactly(version) => return Ok(version),
        Wanted::OfMinor(first) => first,
    };
    let newest = if bundles.is_empty() {
        async { Fetcher::new(sources, Arc::new(|_| {}))?.stable(first.major, first.minor).await }.await
    } else {
        let versions = bundles.iter().filter_map(Bundle::likely_version);
        versions.filter(|version| wanted.fits(*version)).max().ok_or("no bundle is of it".into())
    };
    let version = newest.map_err(|why| {
        let hint = format!("give all three numbers, as in --to {first}");
        InputError::new(format!("--to: the newest release of {wanted} is not known: {why}")).hint(hint)
    })?;
    Reporter::new(Format::Text, false).remark(&format!("{wanted} is taken to mean {version}"));
    Ok(version)
}
