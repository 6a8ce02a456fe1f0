//! Reads Helm's releases and the add-ons' images. A release's values and manifests are dropped as it is read.

use std::io::{BufReader, Read};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use serde_json::Value;

use super::{Cluster, Error, pods};
use crate::{
    facts::{Chart, Software},
    model::{Answer, Json},
};

const DEPLOYED: &str = "labelSelector=owner%3Dhelm,status%3Ddeployed";
/// Each can have a MiB.
const RELEASES_AT_ONCE: usize = 10;
const MOST_UNPACKED: u64 = 256 << 20;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Release {
    chart: PackedChart,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PackedChart {
    metadata: Chart,
}

impl Cluster {
    pub async fn software(&self, is_an_add_ons: impl Fn(&str) -> bool) -> Result<Software, Error> {
        let mut software = Software::default();
        // A Secret's data is encoded once more than a ConfigMap's.
        for (path, encodings) in [("/api/v1/secrets", 2), ("/api/v1/configmaps", 1)] {
            let read = |object: &Value| {
                let [namespace, name] = ["/metadata/namespace", "/metadata/labels/name"]
                    .map(|pointer| object.text(pointer).unwrap_or_default());
                (format!("{namespace}/{name}"), chart(object.text("/data/release").unwrap_or_default(), encodings))
            };
            software.charts.extend(self.large_items(path, DEPLOYED, RELEASES_AT_ONCE, read).await?);
        }
        let all = self.view.pods.known(self).await?;
        let specs = all.all().filter(|pod| !pods::is_finished(pod)).filter_map(|pod| pod.spec.as_ref());
        software.images = specs.flat_map(|spec| &spec.containers).filter_map(|one| one.image.clone()).collect();
        software.images.retain(|image| is_an_add_ons(image));
        Ok(software)
    }
}

/// The error has none of the record's text, since that holds the release's values.
fn chart(record: &str, encodings: usize) -> Answer<Chart> {
    let unreadable = || "its record is not as Helm writes them".to_owned();
    let mut packed = record.as_bytes().to_vec();
    for _ in 0..encodings {
        packed = BASE64_STANDARD.decode(packed).map_err(|_| unreadable())?;
    }
    let unpacked = BufReader::new(flate2::read::GzDecoder::new(&packed[..]).take(MOST_UNPACKED));
    serde_json::from_reader(unpacked).map(|release: Release| release.chart.metadata).map_err(|_| unreadable())
}
