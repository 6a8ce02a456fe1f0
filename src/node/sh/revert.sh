# shellcheck shell=sh
# usage: HOP API_SERVER ETCD COMPONENT... Puts each one's manifest back from the backup, and waits for it to be started.

from=$TOP/backups/$1/files$MANIFESTS api_server=$2 etcd=$3
shift 3
image() { grep -s '^ *image:' "$1" || true; }

for component; do
  old=$from/$component.yaml live=$MANIFESTS/$component.yaml
  ! same "$old" "$live" || continue
  before=$(processes "$component") was=$(image "$live")
  put_in_place "$old" "$live" "$(stat -c %a "$old")"
  # One that differs only by default values is not restarted.
  [ "$was" != "$(image "$old")" ] || continue
  echo "upkeel: waiting for the previous $component to start"
  until running=$(processes "$component") && [ -n "$running" ] && [ "$running" != "$before" ]; do
    unblock "$component" "$api_server" "$etcd"
    sleep 1
  done
done
