# shellcheck shell=sh

# named PROGRAM: prints the IDs of its processes on the host's network.
named() {
  own=$(readlink /proc/self/ns/net)
  # shellcheck disable=SC2013
  for file in $(grep -lsx "$(printf %.15s "$1")" /proc/[0-9]*/comm); do
    [ "$(readlink "${file%/*}/ns/net" 2>/dev/null)" != "$own" ] || basename "${file%/*}"
  done
}

# processes COMPONENT: prints the IDs of a control-plane component's processes. Other pods may run programs of the same
# name, but not on the host's network with the cluster's own certificates. An etcd in no container is not the kubelet's.
processes() {
  for found in $(named "$1"); do
    # shellcheck disable=SC3013
    [ ! "/proc/$found/root" -ef / ] || continue
    [ "$1" != etcd ] || grep -qsa -- -peer-trusted-ca-file "/proc/$found/cmdline" || continue
    echo "$found"
  done
}

# end_component COMPONENT API_SERVER: stops it as the kubelet would, with SIGTERM and 30 s of grace.
# A kubelet that has not reached the API since it started never stops a pod, whatever happens to its manifest.
end_component() {
  # shellcheck disable=SC2034
  pids=$(processes "$1") closed=''
  [ -n "$pids" ] || return 0
  doing "stopping $1"
  tick
  grace_ends=$((now + 3000))
  # shellcheck disable=SC2086
  kill -TERM $pids 2>/dev/null || true
  while pids=$(processes "$1" | grep -xF "$pids"); do
    tick
    if [ -n "$grace_ends" ] && [ "$now" -ge "$grace_ends" ]; then
      notice "$1 outlasted SIGTERM by its grace of 30s, so it is ended with SIGKILL"
      grace_ends=''
      # shellcheck disable=SC2086
      kill -KILL $pids 2>/dev/null || true
    fi
    unblock "$1" "$2" ''
    sleep 0.2
  done
}

start_kubelet() {
  systemctl reset-failed kubelet 2>/dev/null || true
  systemctl start kubelet
}

# end_with_kubelet STATUS
end_with_kubelet() {
  wind_up "$1"
  start_kubelet || leaves "the kubelet was stopped, and is NOT running"
  exit "$1"
}

# without_kubelet COMMAND...: the kubelet is started again however that ends.
without_kubelet() {
  trap 'end_with_kubelet $?' EXIT
  trap 'end_with_kubelet 143' TERM
  systemctl stop kubelet
  "$@"
  start_kubelet
  trap - EXIT TERM
}
