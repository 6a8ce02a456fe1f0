# shellcheck shell=sh
# Whether the static pod `component` serves at `address`, and passes the HTTP probes whose URLs are in `probes`.

# What kubeadm's startup probes allow.
# shellcheck disable=SC2034
STARTING_SECONDS=240

# Without ss or a port, a process that lasts has to do.
# shellcheck disable=SC2154
listens() { ! has ss || [ "${address##*:}" = 0 ] || [ -n "$(sockets_of "$(printf %.15s "$component")" listening "$address")" ]; }

passes_its_probes() {
  set -f
  # shellcheck disable=SC2086,SC2154
  set -- $probes
  set +f
  for url; do
    path=/${url#*://*/}
    answers "${url%"$path"}" "$path" || return 1
  done
}
