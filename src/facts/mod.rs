//! What the hosts and the cluster say of themselves, as types. There is no I/O here.

mod absent;
mod budgets;
mod cluster;
mod etcd;
mod host;
mod http_probe;
mod inspection;
mod kubeadm_objects;
mod release;
mod renewal;
mod restore_point;
mod software;
mod survey;
mod trial;

pub use absent::*;
pub use budgets::*;
pub use cluster::*;
pub use etcd::*;
pub use host::*;
pub use http_probe::HttpProbe;
pub use inspection::*;
pub use kubeadm_objects::{KubeadmObject, ObjectPhase, ObjectRecord, RenderedObjects};
pub use release::Release;
pub use restore_point::*;
pub use software::{Chart, Software};
pub use survey::*;
pub use trial::*;
