# shellcheck shell=sh
# usage: [PATCH_NAME TEXT]... Starts a kubelet that can reach nothing real, and prints `end HOW` and `log TEXT`.
#   recipe            the configuration from which kubeadm writes the kubelet's, or nothing to leave that as it is
#   runtime_config    the text that replaces containerd's configuration, or nothing
#   forgets_allocations   `yes` to remove the records of the CPU manager and the memory manager
# try-kubelet.sh has left the rest in this file's folder.
#
# A kubelet ends every pod that it does not know. So this one has a containerd of its own, no network, no other process in
# sight, no pod's volume, an overlay in memory for the host's files, and a /sys and /proc that cannot be written. No socket
# can be reached through an overlay.
: "${recipe?} ${runtime_config?} ${forgets_allocations?}"

scratch=${0%/*}
memory=$scratch/memory
root=$memory/root
OWN=/run/upkeel-kubelet
# Both are counted in tenths of a second.
STARTING_TIME=1500
STEADY_TIME=10

found() { value "$scratch/found" "$1"; }

kubelet_words() { tr '\0' '\n' <"$scratch/command"; }

# The files that say what the kubelet and containerd do.
settings() {
  kubelet_words
  { cat "$scratch/config-files" && found containerd_config && echo /etc/kubernetes/kubelet.conf; } | while read -r file; do
    [ ! -f "$file" ] || cat "$file"
  done
  printf '%s\n' "$recipe" "$runtime_config" "$@"
}

named_paths() { grep -ohE '(^|[ ="'\''])/[A-Za-z0-9_.@+/-]+' "$scratch/settings" "$scratch/found" | sed 's,^[^/],,' | sort -u; }

# The kubelet sets these if they are not as it wants them, so it gets copies.
copy_tunables() {
  for tunable in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops kernel/keys/root_maxkeys kernel/keys/root_maxbytes; do
    cat "/proc/sys/$tunable" >"$memory/${tunable##*/}"
    mount --bind "$memory/${tunable##*/}" "$root/proc/sys/$tunable"
  done
}

show_sys() {
  mount --rbind /sys "$root/sys"
  findmnt -Rln -o TARGET "$root/sys" >"$memory/sys-mounts"
  while read -r target; do mount -o remount,bind,ro "$target"; done <"$memory/sys-mounts"
}

build_root() {
  state=$(kubelet_words | last_flag --root-dir)
  state=${state:-/var/lib/kubelet}
  mkdir "$memory"
  # The kubelet holds its reservations against the size of its disk. The unit's limit bounds what is really used.
  mount -t tmpfs -o "size=$(disk_of "$state" size)k,mode=700" tmpfs "$memory"
  { printf '%s\n' /usr/bin /usr/sbin /usr/local/bin /etc/hosts /var/log /var/lib/kubelet "$state" && named_paths; } |
    overlay_host "$memory/real" "$memory/layers" "$root"
  furnish "$root"
  ln -s null "$root/dev/kmsg"
  copy_tunables
  show_sys
  mount -t tmpfs -o mode=755 tmpfs "$root/run"
  named_paths | sed -n 's,^\(/var\)\?/run/,/run/,p' | while read -r path; do
    [ ! -f "$path" ] || cp -L --parents "$path" "$root"
  done
  mkdir "$root$OWN"
  cp "$scratch/found" "$scratch/command" "$root$OWN"
  enter "$root"
  scratch=$OWN
  # Otherwise the kubelet does this, and hides what is mounted there next.
  mount --rbind --make-rshared "$state" "$state"
  for folder in "$MANIFESTS" "$state/pods" "$POD_LOGS" /var/log/containers; do
    [ ! -d "$folder" ] || mount -t tmpfs tmpfs "$folder"
  done
}

# end HOW LOG
end() {
  tail -c 200000 "$OWN/$2.log" | encoded log
  echo "end $1"
  exit 0
}

configure() {
  mkdir "$OWN/patches"
  while [ $# -gt 0 ]; do
    printf '%s' "$2" >"$OWN/patches/$1"
    shift 2
  done
  printf '%s' "$recipe" >"$OWN/recipe.yaml"
  (cd "$OWN" && stand_in "$OWN/bin" systemctl && "$(found kubeadm)" init phase kubelet-start --config recipe.yaml) >"$OWN/kubeadm.log" 2>&1 ||
    end unconfigured kubeadm
}

listens() { grep -q " 00010000 .*$1\$" /proc/net/unix; }

# await PROCESS SOCKET: fails if the process ends, or the time is up, before the socket is served.
await() {
  until listens "$2"; do
    kill -0 "$1" 2>/dev/null && [ $((waited += 1)) -lt $STARTING_TIME ] || return 1
    sleep 0.1
  done
}

start_runtime() {
  config=$(found containerd_config) socket=$(found socket) image_socket=$(found image_socket)
  mkdir -p "${config%/*}"
  [ -z "$runtime_config" ] || printf '%s' "$runtime_config" >"$config"
  touch "$config"
  # It holds no image, and any other snapshotter may need a disk or a daemon.
  find -L "$config" /etc/containerd -type f \( -name '*.toml' -o -samefile "$config" \) \
    -exec sed -i --follow-symlinks 's/^\( *snapshotter *= *\)["'\''][^"'\''].*/\1"native"/' {} + 2>/dev/null || true
  bind_at "$(found containerd)" "$OWN/upkeel-runtime"
  "$OWN/upkeel-runtime" --config "$config" --root "$OWN/root" --state "$OWN/state" --address "$socket" >"$OWN/containerd.log" 2>&1 &
  await $! "$socket" || end no-runtime containerd
  if [ -n "$image_socket" ] && [ "$image_socket" != "$socket" ]; then
    mkdir -p "${image_socket%/*}"
    ln -sf "$socket" "$image_socket"
  fi
}

# The unit's command may be a wrapper, so the kubelet is put in the installed one's place. It may make no control group.
start_kubelet() {
  bind_at "$(found kubelet)" "$OWN/upkeel-kubelet"
  printf '#!/bin/sh\nexec %s "$@" --cgroups-per-qos=false --enforce-node-allocatable=\n' "$OWN/upkeel-kubelet" >"$OWN/launcher"
  chmod +x "$OWN/launcher"
  mount --bind "$OWN/launcher" "$(found installed)"
  xargs -0 env <"$OWN/command" >"$OWN/kubelet.log" 2>&1 &
  started=$!
  # It serves the device plugins only once its checkpoints and its runtime have been found good.
  if await $started /device-plugins/kubelet.sock; then
    steady=0
    while kill -0 $started 2>/dev/null && [ $((steady += 1)) -lt $STEADY_TIME ]; do sleep 0.1; done
    ! kill -0 $started 2>/dev/null || end started kubelet
  fi
  if kill -0 $started 2>/dev/null; then end stuck kubelet; else end exited kubelet; fi
}

if [ $$ != 1 ]; then
  settings "$@" >"$scratch/settings"
  addresses_in "$scratch/settings" >"$scratch/addresses"
  exec unshare --mount --net --ipc --uts --pid --fork --kill-child /bin/sh "$0"
fi
export GOMAXPROCS=2
waited=0
make_network <"$scratch/addresses"
build_root
[ -z "$recipe" ] || configure "$@"
[ -z "$forgets_allocations" ] || rm -f "$state/cpu_manager_state" "$state/memory_manager_state"
start_runtime
start_kubelet
