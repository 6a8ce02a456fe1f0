# shellcheck shell=sh

# processes COMPONENT: prints the IDs of a control-plane component's processes. Other pods may run programs of the same
# name, but not on the host's network with the cluster's own certificates.
processes() {
  own=$(readlink /proc/self/ns/net)
  # shellcheck disable=SC2013
  for file in $(grep -lsx "$(printf %.15s "$1")" /proc/[0-9]*/comm); do
    [ "$(readlink "${file%/*}/ns/net" 2>/dev/null)" = "$own" ] || continue
    [ "$1" != etcd ] || grep -qsa -- --peer-trusted-ca-file= "${file%/*}/cmdline" || continue
    basename "${file%/*}"
  done
}
