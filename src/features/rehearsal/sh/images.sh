# shellcheck shell=sh
# Mounts images for the copy. The daemon mounts nothing: `ctr images mount` fails on containerd 2.2.0 and 2.2.1, and
# crashes a later one that uses erofs.

# Only the daemon can put erofs's layers together, so there the image's content is unpacked once more.
mountable_snapshotter() { snapshotter | sed 's/^erofs$/native/'; }

# mount_image IMAGE INDEX FOLDER, with SNAPSHOTTER set. The image is held by a container that never runs.
mount_image() {
  containerd containers create --snapshotter "$SNAPSHOTTER" "$1" "upkeel-copy-$2" none &&
    mounting=$(containerd snapshots --snapshotter "$SNAPSHOTTER" mounts "$3" "upkeel-copy-$2") &&
    sh -ec "$mounting" && mount -o remount,bind,ro "$3"
}

release_images() {
  for container in $(containerd containers ls --quiet | grep '^upkeel-copy-' || true); do
    containerd containers delete "$container" || true
  done
} >/dev/null 2>&1
