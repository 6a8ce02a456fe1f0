# shellcheck shell=sh
# Swaps the kubelet, and puts the previous one back unless the new one stays up.
#   swap HOP KUBELET_SUPPLY KUBECTL_SUPPLY
#   restore HOP
#   revert HOP VERSION    returns all three programs and the kubelet's files to what was kept
#   restart
#   kubectl KUBECTL_SUPPLY
# It is given step-out.sh's variables. A kubelet of another minor release starts the control plane's pods afresh, so
# `api_server` is set for such a change, and the old pods are stopped first.

IS_BACK="the previous kubelet and its configuration are back, and it is running"

# The laptop then waits for its Node to be Ready.
look() { kubelet_serves; }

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

list_kept() { list_kept_kubelet; }

install_new() {
  each_file bring_back
  install_program kubelet "$supply"
}

restart_kubelet() { { [ -z "$api_server" ] || step_out_wholly; } && restart_service kubelet; }

start_new() {
  doing "restarting the kubelet"
  since=$(date +%s)
  if restart_kubelet && stays_ready $STEADY_SECONDS && step_in; then return 0; fi
  cause "the new kubelet does not stay up"
  say "it said:"
  kubelet_words "$since"
  exit 1
}

clear_the_way() { reinstall_package kubelet "$program"; }

start_previous() { { restart_kubelet || restart_service kubelet; } && stays_ready 1 120 && step_in; }

# A control plane's one restart has started the new kubelet, which needs another only if kubeadm has changed its files since.
is_started() { [ -s "$PREVIOUS/started" ] && [ "$(cat "$PREVIOUS/started")" = "$(kubelet_fingerprint)" ]; }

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
    if is_started; then say "the new kubelet is running already"; else replace kubelet "$IS_BACK"; fi
    install_program kubectl "$4"
    ;;
esac
