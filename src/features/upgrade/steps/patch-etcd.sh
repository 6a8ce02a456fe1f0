# shellcheck shell=sh
# usage: patch|restore HOP IMAGE, with static-pod.sh's variables.
# Puts the previous manifest back unless the new etcd stays ready.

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

[ "$1" != restore ] || put_previous_pod_back
was=$(image_of "$live")
[ -n "$was" ] || die "$live names no image"
[ "$was" = "$image" ] || replace_pod "etcd ${image##*:}"
