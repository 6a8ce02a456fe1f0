# shellcheck shell=sh
# usage: VERSION FROM IMAGES API_SERVER ETCD [COMPONENT ADDRESS CHECKSUM TEXT]...
# Gives each component that text as its manifest, and puts the previous one back unless the new one comes to serve.
# IMAGES is the record of what the control plane runs, as `name_images` reads it.

trial=$TOP/trial api_server=$4 etcd=$5
if [ "$(value "$trial/record" version)" != "$1" ]; then
  rm -rf "$trial"
  mkdir -p "$trial"
  # A trial may last for days, and the kubelet collects the images that nothing runs.
  printf %s "$3" | while read -r _ image name; do
    for held in "$image" "$name"; do pin "$held" 2>/dev/null || true; done
  done
  printf %s "$3" | write "$trial/images"
  printf 'format=1\nversion=%s\nfrom=%s\nsince=%s\n' "$1" "$2" "$(date -u +%FT%TZ)" | write "$trial/record"
fi
shift 5

while [ $# -gt 0 ]; do
  component=$1 address=$2 live=$MANIFESTS/$1.yaml before=$trial/$1.yaml.before tried=$trial/$1.yaml.tried
  [ "$(checksum "$live")" = "$3" ] || die "$live has changed since the plan was made"
  write "$before" <"$live"
  printf %s "$4" | write "$tried"
  trap 'swap_back "$component" "$address" "$before" "$api_server" "$etcd"' EXIT
  trap 'exit 143' TERM
  doing "waiting for the new $component"
  if ! swap_pod "$component" "$address" "$tried" "$api_server" "$etcd"; then
    cause "the new $component keeps crashing ($reason)"
    exit 1
  fi
  trap - EXIT TERM
  [ "$component" != kube-apiserver ] || append "$trial/record" "stamp=$(stamp_of "$live")" || die "$(disk_trouble "$trial")"
  shift 4
done
