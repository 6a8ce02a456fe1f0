//! The commands for a CRI-O host's images, against real podman with a store of its own. There is no CRI-O to test with.

use crate::harness::lab::{release, shell};

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn images_are_loaded_listed_renamed_and_run() {
    let folder = tempfile::tempdir().unwrap();
    let said = shell(
        folder.path(),
        &format!(
            r#"$PROJECT/tests/lab/need podman; export CONTAINERS_STORAGE_CONF=$PWD/storage.conf CONTAINERS_CONF=$PWD/own.conf
            printf '[storage]\ndriver="vfs"\ngraphroot="%s/store"\nrunroot="%s/run"\n' $PWD $PWD >storage.conf
            printf '[containers]\ndefault_ulimits=["nofile=1024:1024","nproc=1024:1024"]\n[engine]\ncgroup_manager="cgroupfs"\nruntime="runc"\nevents_logger="none"\ntmp_dir="%s/tmp"\n' $PWD >own.conf
            cat $PROJECT/src/host/sh/{{prelude/*,runtime}}.sh - >script <<'END'
            SOCKET=/var/run/crio/crio.sock
            load_images <{}/images/etcd.tar >/dev/null
            tag_image registry.k8s.io/etcd:3.5.21-0 hub.lab/etcd:1
            confirm_images hub.lab/etcd:1
            (confirm_images hub.lab/absent:1) 2>&1 || true
            whole_images
            in_image hub.lab/etcd:1 "$1" etcdctl version
END
            sh script $PWD; tar -xOf {0}/images/etcd.tar | grep -ao '"config": {{[^}}]*"digest": "[^"]*' | sed 's/.*"/id /'"#,
            release()
        ),
    );
    let id = said.rsplit_once("id ").unwrap().1;
    for line in [format!("hub.lab/etcd:1 {id}"), format!("registry.k8s.io/etcd:3.5.21-0 {id}"), format!("{id} {id}")] {
        assert!(said.lines().any(|listed| listed == line), "{line} is not in {said}");
    }
    assert!(said.contains("hub.lab/absent:1 is not complete") && said.contains("etcdctl version: 3.5"), "{said}");
}
