# shellcheck shell=sh
# usage: HOP IMAGE API_SERVER ETCD. Puts the previous manifest back unless the new etcd comes to serve.

live=$MANIFESTS/etcd.yaml image=$2 api_server=$3 etcd=$4

keep_previous "$1"
was=$(image_of "$live")
[ "$was" != "$image" ] || exit 0
cp -p "$live" "$PREVIOUS/etcd.before"
sed "s|$was|$image|" "$live" | write "$PREVIOUS/etcd.next"
[ "$(image_of "$PREVIOUS/etcd.next")" = "$image" ] || die "the image in $live could not be changed"
# A rollback tells by this what the upgrade wrote from what an admin has edited since.
sha256sum "$PREVIOUS/etcd.before" "$PREVIOUS/etcd.next" >>"$PREVIOUS/written"

trap 'swap_back etcd "$etcd" "$PREVIOUS/etcd.before" "$api_server" "$etcd"' EXIT
trap 'exit 143' TERM
doing "waiting for etcd ${image##*:}"
if ! swap_pod etcd "$etcd" "$PREVIOUS/etcd.next" "$api_server" "$etcd"; then
  cause "etcd ${image##*:} keeps crashing ($reason)"
  exit 1
fi
trap - EXIT TERM
