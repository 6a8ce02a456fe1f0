# shellcheck shell=sh
# What replace.sh needs to restart a whole control plane, once. The script defines `keep_old`, `list_kept` and
# `install_files`, and is given step-out.sh's variables and these:
#   new_pods old_pods   a line of `COMPONENT ADDRESS PROBE...` for each pod, with those that it needs before it
: "${new_pods?} ${old_pods?}"

# Each start of a pod after those that it needs are ready has a log of its own. A second means that two have died.
look() {
  if ! service_runs kubelet; then
    component=kubelet
    return 1
  fi
  case $component in
    kubelet) kubelet_serves ;;
    all)
      [ "$(all_processes)" = "$steady" ] || hopeless=yes
      [ -z "$hopeless" ]
      ;;
    *)
      count_starts "$component"
      [ $starts -lt 2 ] || hopeless=yes
      instance=$(processes "$component")
      [ -n "$instance" ] && listens && passes_its_probes
      ;;
  esac
}

all_processes() { for name in $COMPONENTS; do echo "$name $(processes "$name")"; done; }

# await_each new|previous PODS: if it fails, `component` is at fault.
await_each() {
  unseen=$2
  while [ -n "$unseen" ]; do
    line=${unseen%%"$NEWLINE"*} unseen=${unseen#*"$NEWLINE"}
    component=${line%% *} line=${line#* }
    address=${line%% *} probes=${line#* } swapping=''
    doing "waiting for the $1 $component"
    stays_ready 0 $STARTING_SECONDS || return 1
    [ "$1 $component" != "new etcd" ] || on_new_etcd
  done
  component=kubelet
  stays_ready 0 $STARTING_SECONDS
}

# await_all new|previous PODS SECONDS: succeeds once all have been ready for that long, with no restart among them.
await_all() {
  for _ in 1 2 3; do
    await_each "$1" "$2" || return 1
    doing "seeing that the $1 control plane stays up"
    component=all steady=$(all_processes)
    stays_ready "$3" $STARTING_SECONDS && return 0
    [ "$component" = all ] || return 1
    restarted=$(all_processes | grep -vxF "$steady" | sed -n '1s/ .*//p')
  done
  component=${restarted:-control plane} reason="it does not stay up"
  return 1
}

on_new_etcd() { :; }

install_new() {
  refuse_to_stop
  step_out_wholly || die "the control plane could not be stopped"
  doing "installing $NEW_NAME"
  install_files
}

start_new() {
  since=$(date +%s) component=kubelet
  if restart_service kubelet && await_all new "$new_pods" $STEADY_SECONDS; then
    step_in
    leaves "the new control plane is running"
    return 0
  fi
  keep_pod_logs
  if [ "$component" = kubelet ]; then
    cause "the new kubelet does not stay up"
    say "it said:"
    kubelet_words "$since"
  elif [ -n "$reason" ]; then
    cause "the new $component keeps crashing ($reason)"
  else
    cause "the new $component was not ready in $((STARTING_SECONDS / 60))m"
  fi
  exit 1
}

# The kubelet deletes the logs of the pods that it no longer has.
keep_pod_logs() {
  job=${0%/*}
  [ -e "$job/meta" ] && mkdir -p "$job/pods" || return 0
  for pod_log in "$POD_LOGS"/kube-system_"$component"-*/"$component"/*.log; do
    pod=${pod_log%/*/*}
    # shellcheck disable=SC3013
    if [ "$pod_log" -nt "$job/meta" ]; then
      tail -c 200000 "$pod_log" >"$job/pods/$component-${pod##*_}-${pod_log##*/}" || true
    fi
  done
} 2>/dev/null

clear_the_way() { step_out_wholly || true; }

# A package may have started the kubelet meanwhile.
start_previous() {
  step_out_wholly || true
  component=kubelet
  if ! restart_service kubelet || ! await_all previous "$old_pods" 1; then
    leaves "$component is NOT running"
    return 1
  fi
  step_in
}

CONTROL_PLANE_IS_BACK="the previous control plane is back, and is serving"

# replace_control_plane NEW_NAME. Once the first program has been stopped, it goes on to one end or the other.
replace_control_plane() {
  NEW_NAME=$1
  replace "control plane" "$CONTROL_PLANE_IS_BACK"
}
