# shellcheck shell=sh
# Replaces an etcd member's data with a snapshot's. Every member finishes each phase before any begins the next.
#   prepare DATA ETCDUTL_FLAG...   builds the new data beside the old, for $work, from $backup. The file $snapshot must
#                          have the checksum $sum, $image has etcdutl, and $in_use is as `name_images` reads it
#   stop DATA API_SERVER   takes the control plane's manifests away
#   replace DATA HOP BACKUP [FILE]...   swaps the data, and puts back those files of the backup's, and the manifests.
#                          With a HOP, the manifests are the backup's too

mode=$1 data=$2 record=$TOP/restore/record held=$TOP/restore/held
# The data folder may be a file system of its own, so all that is renamed stays inside it.
new=$data/upkeel-restore
shift 2

reached() {
  mkdir -p "$held"
  printf 'format=1\nwork=%s\nbackup=%s\nphase=%s\n' "${2:-$(value "$record" work)}" "${3:-$(value "$record" backup)}" "$1" | write "$record"
}

running() { for component in $COMPONENTS; do [ -z "$(processes "$component")" ] || printf '%s ' "$component"; done; }

prepare() {
  : "${work?} ${backup?} ${snapshot?} ${sum?} ${image?} ${in_use?}"
  # The containers are about to go, and after that only a name leads to their images.
  { printf %s "$in_use" && cat "$TOP/backups/$backup/images" 2>/dev/null; } | name_images
  # From here on the data that an earlier try prepared cannot be counted on.
  [ ! -e "$record" ] || reached begun
  rm -rf "$new"
  mkdir -p "$new"
  trap 'rm -rf "$new" "$TOP/stage/$sum"' EXIT
  trap 'exit 143' TERM
  cat "$snapshot" >"$new/etcd.db"
  [ "$(checksum "$new/etcd.db")" = "$sum" ] || die "the snapshot has changed since it was verified"
  doing "building the member's new data"
  # Older images have this only in etcdctl, and etcd 3.6 only in etcdutl.
  tool=etcdutl
  in_image "$image" "$new" etcdutl version >/dev/null 2>&1 || tool=etcdctl
  in_image "$image" "$new" $tool snapshot restore /work/etcd.db --data-dir /work/data "$@"
  rm -f "$new/etcd.db" "$TOP/stage/$sum"
  chown -R --reference="$data" "$new"
  sync -f "$new"
  trap - EXIT TERM
  reached prepared "$work" "$backup"
}

take_away() {
  for component in kube-scheduler kube-controller-manager kube-apiserver etcd; do
    file=$MANIFESTS/$component.yaml
    if [ -e "$file" ]; then
      put_copy "$file" "$held/$component.yaml"
      sync "$held"
      rm "$file"
    fi
    end_component $component "$1"
  done
  sync "$MANIFESTS"
}

stop() {
  [ -d "$new/data/member" ] || die "the new data in $new is gone"
  without_kubelet take_away "$1"
  # The runtime may have been starting a component that had crashed.
  [ -z "$(running)" ] || take_away "$1"
  reached stopped
}

replace() {
  if [ "$(value "$record" phase)" = stopped ]; then
    [ -d "$new/data/member" ] || { reached begun; die "the new data in $new is gone"; }
    reached replacing
  fi
  if [ -d "$new/data/member" ]; then
    [ -z "$(running)" ] || { reached begun; die "$(running)has been started again"; }
    [ ! -e "$data/member" ] || mv "$data/member" "$data/upkeel-replaced-$(date -u +%Y%m%d-%H%M%S)"
    mv "$new/data/member" "$data/member"
    sync -f "$data"
  fi
  rm -rf "$new"
  hop=$1 files=$TOP/backups/$2/files
  shift 2
  for file; do
    put_copy "$files$file" "$(readlink -f "$file")"
    say "put back $file"
  done
  doing "starting the control plane"
  for component in $COMPONENTS; do
    [ -e "$held/$component.yaml" ] || continue
    file=$held/$component.yaml
    [ -z "$hop" ] || file=$TOP/backups/$hop/files$MANIFESTS/$component.yaml
    put_copy "$file" "$MANIFESTS/$component.yaml"
    sync "$MANIFESTS"
    rm "$held/$component.yaml"
  done
  # That clears its back-off and its memory of the newer objects.
  systemctl restart kubelet
  mkdir -p "$TOP/replaced"
  for old in "$data"/upkeel-replaced-*; do
    [ -e "$old" ] || continue
    kept=$TOP/replaced/${old##*upkeel-replaced-}
    if [ ! -e "$kept" ]; then
      rm -rf "$kept.part"
      mkdir "$kept.part"
      cp -al "$old" "$kept.part/member" 2>/dev/null || { rm -rf "$kept.part/member" && cp -a "$old" "$kept.part/member"; }
      sync -f "$kept.part"
      mv "$kept.part" "$kept"
    fi
    rm -rf "$old"
    leaves "the data that was replaced is in $kept"
  done
  printf '%s\n' "$TOP"/replaced/* | head -n -3 | while read -r old; do rm -rf "$old"; done
  reached "done"
}

case $mode in
  prepare) prepare "$@" ;;
  stop) stop "$@" ;;
  replace) replace "$@" ;;
esac
