# shellcheck shell=sh
# What replace.sh needs to replace one static pod's manifest. The script defines `keep_old`, and sets `before` and `next`
# to the previous manifest and the new one. It is given these:
#   component address       the pod, and where it serves
#   probes                  the URLs of its own HTTP probes
#   api_server etcd         for `unblock`
#   kubectl                 the program that sends the probes
: "${component?} ${address?} ${probes?} ${api_server?} ${etcd?} ${kubectl?}"

# What kubeadm's startup probes allow.
STARTING_SECONDS=240

# Without ss or a port, a process that lasts has to do.
listens() { ! has ss || [ "${address##*:}" = 0 ] || [ -n "$(sockets_of "$(printf %.15s "$component")" listening "$address")" ]; }

passes_its_probes() {
  set -f
  # shellcheck disable=SC2086
  set -- $probes
  set +f
  for url; do
    path=/${url#*://*/}
    ask "$kubectl" --request-timeout 5s --kubeconfig /etc/kubernetes/admin.conf --server "${url%"$path"}" \
      --insecure-skip-tls-verify get --raw "$path" >/dev/null 2>&1 || return 1
  done
}

look() {
  count_starts "$component"
  [ $starts -lt 3 ] || hopeless=yes
  unblock "$component" "$api_server" "$etcd"
  instance=$(processes "$component")
  [ -n "$instance" ] && [ "$instance" != "$outgoing" ] && listens && passes_its_probes
}

# Comes just before the manifest changes.
note_what_runs() {
  outgoing=$(processes "$component") swapping=''
  count_starts "$component"
}

list_kept() { kept_as "$before" "$MANIFESTS/$component.yaml"; }

install_new() {
  note_what_runs
  original=$outgoing
  put_in_place "$next" "$MANIFESTS/$component.yaml" "$(stat -L -c %a "$MANIFESTS/$component.yaml")"
}

# The cluster is lost without either of the first two, and they do much of their starting after they are ready.
steady_seconds() { case $component in etcd | kube-apiserver) echo 30 ;; *) echo 15 ;; esac; }

start_new() {
  doing "waiting for $NEW_NAME"
  stays_ready "$(steady_seconds)" || die "$NEW_NAME keeps crashing ($reason)"
}

clear_the_way() { :; }

start_previous() {
  note_what_runs
  # The kubelet may not have come to the new manifest at all.
  [ "$outgoing" != "${original:-}" ] || outgoing=''
  stays_ready 15 $STARTING_SECONDS
}

# replace_pod NEW_NAME
replace_pod() {
  NEW_NAME=$1
  # `install_new` looks again, but may be stopped before it has its answer.
  original=$(processes "$component")
  replace "$component" "the previous $component is back, and is serving"
}

put_previous_pod_back() {
  if same "$before" "$MANIFESTS/$component.yaml"; then original=$(processes "$component"); fi
  put_previous_back "$component" "the previous $component is back, and is serving"
}
