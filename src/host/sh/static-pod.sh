# shellcheck shell=sh
# What replace.sh needs to replace one static pod's manifest. The script defines `keep_old`, and sets `before` and `next`
# to the previous manifest and the new one. It is given step-out.sh's variables, and pod-ready.sh's.
: "${component?} ${address?} ${probes?}"

look() {
  count_starts "$component"
  [ $starts -lt 3 ] || hopeless=yes
  unblock "$component" "$api_server" ''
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
  [ "$component" != kube-apiserver ] || hand_over_the_address
  note_what_runs
  original=$outgoing
  put_in_place "$next" "$MANIFESTS/$component.yaml" "$(stat -L -c %a "$MANIFESTS/$component.yaml")"
}

# The cluster is lost without its API server, which does much of its starting after it is ready.
steady_seconds() { if [ "$component" = kube-apiserver ]; then echo 30; else echo 15; fi; }

start_new() {
  doing "waiting for $NEW_NAME"
  stays_ready "$(steady_seconds)" || die "$NEW_NAME keeps crashing ($reason)"
  step_in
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
