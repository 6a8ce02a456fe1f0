# shellcheck shell=sh
# What only one release's kubeadm does to a host, for a host that skips that release.

# strip_flags FILE NAMES
strip_flags() {
  for flag in $2; do
    [ -e "$1" ] || return 0
    flags=$(cat "$1")
    case $flags in *"$flag="*) ;; *) continue ;; esac
    flags=$(sed "s/ *$flag=[^ \"]*//g; s/=\" /=\"/" "$1")
    put_text "$flags$NEWLINE" "$1" "$(stat -c %a "$1")"
    say "took $flag out of $1"
  done
}

# write_instance_config FILE SOCKET: unless the file exists, or there is no SOCKET.
write_instance_config() {
  [ -n "$2" ] && [ ! -e "$1" ] || return 0
  put_text "containerRuntimeEndpoint: \"$2\"$NEWLINE" "$1" 644
  say "wrote $1"
}
