# shellcheck shell=sh
# usage: apply|restore, with files.sh's variables. Restarts the kubelet under its running pods.

IS_BACK="the kubelet's previous settings are back, and it is running"

look() { kubelet_serves; }

# A kubelet that runs would write its records again.
clear_the_way() { [ -z "$outdated" ] || systemctl stop kubelet; }

install_new() {
  clear_the_way
  install_files
}

start_new() {
  doing "restarting the kubelet"
  since=$(date +%s)
  if restart_service kubelet && stays_ready $STEADY_SECONDS; then return 0; fi
  cause "the kubelet does not stay up with its new settings"
  say "it said:"
  kubelet_words "$since"
  exit 1
}

start_previous() { restart_service kubelet && stays_ready 1 120; }

case $1 in
  apply) replace kubelet "$IS_BACK" ;;
  restore) put_previous_back kubelet "$IS_BACK" ;;
esac
