# shellcheck shell=sh
# Swaps the kubelet, and puts the previous one back unless the new one stays up.
#   swap HOP KUBELET_SUPPLY KUBECTL_SUPPLY
#   restore HOP
#   revert HOP VERSION    returns all three programs and the kubelet's files to what was kept
#   restart
#   kubectl KUBECTL_SUPPLY

IS_BACK="the previous kubelet and its configuration are back, and it is running"

# A kubelet opens its ports last of all. The laptop then waits for its Node to be Ready.
look() {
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

set_aside() {
  [ -e "$2" ] || return 0
  kept_sum=$(checksum "$1")
  live_sum=$(checksum "$2")
  [ "$kept_sum" != "$live_sum" ] || return 0
  mkdir -p "${3%/*}"
  put_copy "$2" "$3"
}

bring_back() {
  [ -e "$3" ] || return 0
  kept_sum=$(checksum "$1")
  live_sum=$(checksum "$2")
  [ "$kept_sum" != "$live_sum" ] || put_copy "$3" "$2"
}

keep_old() {
  keep_previous "$hop"
  each_file set_aside
}

list_kept() {
  program=$(locate kubelet)
  [ -n "$program" ] || die "there is no telling where the kubelet is"
  [ -e "$PREVIOUS/kubelet" ] || die "there is no copy of the kubelet in $PREVIOUS"
  kept_as "$PREVIOUS/kubelet" "$program"
  each_file kept_as
}

install_new() {
  each_file bring_back
  install_program kubelet "$supply"
}

start_new() {
  doing "restarting the kubelet"
  since=$(date +%s)
  if restart_service kubelet && stays_ready $STEADY_SECONDS; then return 0; fi
  cause "the new kubelet does not stay up"
  say "it said:"
  kubelet_words "$since"
  exit 1
}

clear_the_way() { reinstall_package kubelet "$program"; }

start_previous() { restart_service kubelet && stays_ready 1 120; }

hop=${2:-}
PREVIOUS=$TOP/previous/$hop
case $1 in
  restart) start_previous ;;
  kubectl) install_program kubectl "$2" ;;
  restore) put_previous_back kubelet "$IS_BACK" ;;
  revert)
    [ -d "$PREVIOUS" ] || die "$PREVIOUS is gone"
    # What that upgrade did here is being undone, so the next one must do it all again.
    rm -f "$TOP/work/upgrade-${hop#before-}"
    for name in kubectl kubeadm; do
      [ ! -e "$PREVIOUS/$name" ] || reinstall_previous $name
    done
    path=$(locate kubelet)
    find_manager "$path"
    [ -z "$manager" ] || move_repository "$manager" "${3#v}"
    each_file set_aside
    put_previous_back kubelet "$IS_BACK"
    ;;
  swap)
    supply=$3
    replace kubelet "$IS_BACK"
    install_program kubectl "$4"
    ;;
esac
