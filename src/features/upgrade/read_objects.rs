//! Sets each of kubeadm's objects, as it is in the API, beside the old and the new release's.

use futures::future::try_join_all;
use serde_json::Value;

use crate::{
    cluster::{Cluster, describe},
    facts::{KubeadmObject, ObjectPhase, ObjectRecord, RenderedObjects},
    model::Answer,
    survey::asked,
};

/// What the new rendering is compared with.
pub(super) enum Earlier {
    Rendered(RenderedObjects),
    Recorded(ObjectRecord),
}

/// `patched` is `new` with the admin's patches, or empty.
pub(super) async fn gather(
    cluster: &Cluster,
    earlier: &Earlier,
    new: RenderedObjects,
    patched: &RenderedObjects,
) -> Answer<Vec<KubeadmObject>> {
    let with_patches =
        |new: &Value| patched.iter().map(|(_, own)| own).find(|own| describe(own) == describe(new) && *own != new);
    try_join_all(new.into_iter().map(|(phase, new)| one(cluster, earlier, phase, with_patches(&new), new))).await
}

async fn one(
    cluster: &Cluster,
    earlier: &Earlier,
    phase: ObjectPhase,
    patched: Option<&Value>,
    new: Value,
) -> Answer<KubeadmObject> {
    let name = describe(&new);
    let live = asked(|| cluster.object(&new)).await?;
    let defaulted = async |object: &Value| asked(|| cluster.with_defaults(object)).await;
    let as_stored = if live.is_null() { new.clone() } else { defaulted(&new).await? };
    let (old, before) = match earlier {
        Earlier::Recorded(record) => match record.objects.iter().find(|object| describe(&object.new) == name) {
            // The API adds no defaults to an object that it does not have, so the two may differ by those alone.
            Some(object) if object.old == object.new => (as_stored.clone(), Some(object.live.clone())),
            Some(object) => (object.old.clone(), Some(object.live.clone())),
            None => (as_stored.clone(), None),
        },
        Earlier::Rendered(objects) => match objects.iter().find(|(_, object)| describe(object) == name) {
            Some((_, old)) if *old == new => (as_stored.clone(), None),
            Some((_, old)) if !live.is_null() => (defaulted(old).await?, None),
            Some((_, old)) => (old.clone(), None),
            None => (Value::Null, None),
        },
    };
    let patched = match patched {
        Some(patched) if !live.is_null() => Some(defaulted(patched).await?),
        patched => patched.cloned(),
    };
    Ok(KubeadmObject { phase, old, new: as_stored, patched, live, before })
}
