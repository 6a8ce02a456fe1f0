//! An upgrade's own steps.

pub mod kubeadm;
mod manifests;
mod patch_etcd;
mod programs;
mod verify;
mod write_objects;

pub use manifests::ApplyManifests;
pub use patch_etcd::{PATCH_ETCD, PatchEtcd};
pub use programs::{SwapKubectl, SwapKubelet};
pub use verify::Verify;
pub use write_objects::{WRITE_ADDONS, WRITE_OBJECTS, WriteObjects};
