# shellcheck shell=sh
# usage: HOP up|down COMPONENT..., with step-out.sh's variables.
# Puts each one's manifest back from the backup, and waits for it to be started. `down` says that the API is.

from=$TOP/backups/$1/files$MANIFESTS record=$TOP/backups/$1/images api=$2
shift 2
# The kubelet will ask for the old images by name, and they may have been running under others.
[ ! -e "$record" ] || name_images <"$record"

put_back() { put_copy "$from/$1.yaml" "$MANIFESTS/$1.yaml"; }

by_hand() {
  step_out "$component"
  put_back "$component"
}

# An API server whose etcd goes first takes requests that it cannot answer.
api_server_and_etcd() {
  step_out kube-apiserver etcd
  for component; do put_back "$component"; done
}

await() {
  doing "waiting for the previous $component to start"
  looks=0
  until running=$(processes "$component") && [ -n "$running" ] && [ "$running" != "$before" ]; do
    unblock "$component" "$api_server" ''
    [ $((looks += 1)) -ne 90 ] || without_kubelet by_hand
    sleep 1
  done
}

case " $* " in
  *" etcd "*)
    if ! same "$from/etcd.yaml" "$MANIFESTS/etcd.yaml"; then
      without_kubelet api_server_and_etcd "$@"
      before=''
      for component in etcd kube-apiserver; do await; done
    fi
    ;;
esac
for component; do
  ! same "$from/$component.yaml" "$MANIFESTS/$component.yaml" || continue
  before=$(processes "$component") was=$(image_of "$MANIFESTS/$component.yaml")
  if [ "$api" = down ]; then
    without_kubelet by_hand
  else
    [ "$component" != kube-apiserver ] || hand_over_the_address
    put_back "$component"
  fi
  # One that differs only by default values is not restarted.
  [ "$was" = "$(image_of "$from/$component.yaml")" ] || await
done
step_in
