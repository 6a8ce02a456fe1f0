# shellcheck shell=sh
# usage: HOP up|down API_SERVER ETCD COMPONENT...
# Puts each one's manifest back from the backup, and waits for it to be started. `down` says that the API is.

from=$TOP/backups/$1/files$MANIFESTS record=$TOP/backups/$1/images api=$2 api_server=$3 etcd=$4
shift 4
# The kubelet will ask for the old images by name, and they may have been running under others.
[ ! -e "$record" ] || name_images <"$record"

put_back() { put_copy "$old" "$live"; }

by_hand() {
  end_component "$component" "$api_server"
  put_back
}

for component; do
  old=$from/$component.yaml live=$MANIFESTS/$component.yaml
  ! same "$old" "$live" || continue
  before=$(processes "$component") was=$(image_of "$live") looks=0
  if [ "$api" = down ]; then without_kubelet by_hand; else put_back; fi
  # One that differs only by default values is not restarted.
  [ "$was" != "$(image_of "$old")" ] || continue
  doing "waiting for the previous $component to start"
  until running=$(processes "$component") && [ -n "$running" ] && [ "$running" != "$before" ]; do
    unblock "$component" "$api_server" "$etcd"
    [ $((looks += 1)) -ne 90 ] || without_kubelet by_hand
    sleep 1
  done
done
