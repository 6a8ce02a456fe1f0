# shellcheck shell=sh
# usage: patch|restore HOP IMAGE, with control-plane.sh's variables.
# Puts the previous manifest back unless the control plane stays ready with the new etcd.

hop=$2 image=$3 live=$MANIFESTS/etcd.yaml
before=$TOP/previous/$hop/etcd.before next=$TOP/previous/$hop/etcd.next

keep_old() {
  keep_previous "$hop"
  put_copy "$live" "$before"
  text=$(sed "s|$was|$image|" "$live")
  put_text "$text$NEWLINE" "$next" 600
  [ "$(image_of "$next")" = "$image" ] || die "the image in $live could not be changed"
  # A rollback tells by this what the upgrade wrote from what an admin has edited since.
  sums=$(sha256sum "$before" "$next")
  append "$PREVIOUS/written" "$sums" || die "cannot write $PREVIOUS/written: $(disk_trouble "$PREVIOUS")"
}

list_kept() { kept_as "$before" "$live"; }

install_files() { put_in_place "$next" "$live" "$(stat -L -c %a "$live")"; }

[ "$1" != restore ] || put_previous_back "control plane" "$CONTROL_PLANE_IS_BACK"
was=$(image_of "$live")
[ -n "$was" ] || die "$live names no image"
[ "$was" = "$image" ] || replace_control_plane "etcd ${image##*:}"
