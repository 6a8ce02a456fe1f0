# shellcheck shell=sh
# The kubelet's program and files, as `keep_previous` has kept them in `PREVIOUS`.

# A kubelet opens its ports last of all.
kubelet_serves() {
  service_runs kubelet || return 1
  sockets=$(readlink "/proc/$pid/fd"/* 2>/dev/null) || true
  grep -hs ' 0A ' /proc/net/tcp /proc/net/tcp6 | while read -r _ _ _ _ _ _ _ _ _ inode _; do
    case $sockets in *"socket:[$inode]"*) echo yes ;; esac
  done | grep -q yes
}

# each_file FUNCTION: calls it with the copy of each of the kubelet's files that was kept, the file, and the place where
# kubeadm's version of it is set aside. That is for the next try on a control plane, which does not run kubeadm again.
each_file() {
  files=$(kept_files "$PREVIOUS")
  files=$files$NEWLINE
  while [ -n "$files" ]; do
    file=${files%%"$NEWLINE"*} files=${files#*"$NEWLINE"}
    copy=$(kept_name "$file")
    [ ! -e "$PREVIOUS/$copy" ] || "$1" "$PREVIOUS/$copy" "$file" "$PREVIOUS/upgraded/$copy"
  done
}

# Sets `program`.
list_kept_kubelet() {
  program=$(locate kubelet)
  [ -n "$program" ] || die "there is no telling where the kubelet is"
  [ -e "$PREVIOUS/kubelet" ] || die "there is no copy of the kubelet in $PREVIOUS"
  kept_as "$PREVIOUS/kubelet" "$program"
  each_file kept_as
}

sum_of_file() { checksum "$2"; }

# Changes when the kubelet restarts, and when one of its files does.
kubelet_fingerprint() {
  systemctl show kubelet -p ActiveState -p MainPID -p ExecMainStartTimestampMonotonic && each_file sum_of_file
}
