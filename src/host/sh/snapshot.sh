# shellcheck shell=sh
# Takes a snapshot of etcd. The script defines `etcd_tool`, which runs one of etcd's programs, and is given these:
#   endpoints            the members' URLs
#   ca certificate key   the client's files, which are empty without TLS
: "${endpoints?} ${ca?} ${certificate?} ${key?}"

# take_snapshot FOLDER AS_SEEN: leaves etcd.db in the folder, which `etcd_tool` sees as AS_SEEN.
# A snapshot comes from one member, so it takes the first that gives one.
take_snapshot() {
  client=$1/client as_seen=$2
  set --
  if [ -n "$ca" ]; then
    mkdir -p "$client"
    cat "$ca" >"$client/ca"
    set -- --cacert "$as_seen/client/ca"
  fi
  if [ -n "$key" ]; then
    mkdir -p "$client"
    cat "$certificate" >"$client/certificate"
    cat "$key" >"$client/key"
    set -- "$@" --cert "$as_seen/client/certificate" --key "$as_seen/client/key"
  fi
  for endpoint in $endpoints; do
    if etcd_tool etcdctl --endpoints "$endpoint" "$@" endpoint status >/dev/null &&
      etcd_tool etcdctl --endpoints "$endpoint" "$@" snapshot save "$as_seen/etcd.db"; then
      rm -rf "$client"
      return $?
    fi
  done
  die "no etcd member gave a snapshot"
}
