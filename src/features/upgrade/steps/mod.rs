//! An upgrade's own steps.

pub mod kubeadm;
mod patch_etcd;
mod programs;
mod try_kubelet;
mod verify;
mod write_objects;

pub use patch_etcd::{PATCH_ETCD, PatchEtcd};
pub use programs::{SwapKubectl, SwapKubelet};
pub use try_kubelet::{NextKubelet, TRY_KUBELET, TryKubelets};
pub use verify::Verify;
pub use write_objects::{ApplyManifests, WRITE_ADDONS, WRITE_OBJECTS, WriteObjects};
