# shellcheck shell=sh
# Replaces one static pod's manifest, and watches the pod start.

# serves COMPONENT ADDRESS. Without ss or a port, a process that lasts has to do.
serves() { ! has ss || [ "${2##*:}" = 0 ] || [ -n "$(sockets_of "$(printf %.15s "$1")" listening "$2")" ]; }

# swap_pod COMPONENT ADDRESS FILE API_SERVER ETCD: the last two are for `unblock`.
# Succeeds once one new process has served for five looks. Fails at the third start, and sets `reason`.
swap_pod() {
  old=$(processes "$1") last='' streak=0 swapping=''
  count_starts "$1"
  put_in_place "$3" "$MANIFESTS/$1.yaml" "$(stat -c %a "$MANIFESTS/$1.yaml")"
  while [ $streak -lt 5 ]; do
    count_starts "$1"
    [ $starts -lt 3 ] || return 1
    running=$(processes "$1")
    [ "$running" = "$last" ] || last=$running streak=0
    if [ -n "$running" ] && [ "$running" != "$old" ] && serves "$1" "$2"; then streak=$((streak + 1)); fi
    unblock "$1" "$4" "$5"
    sleep 1
  done
}

# swap_back, with the same arguments: puts an earlier manifest back, and says how that went.
swap_back() {
  trap - EXIT TERM
  ! same "$3" "$MANIFESTS/$1.yaml" || return 0
  doing "putting the previous $1 back"
  if swap_pod "$@"; then
    leaves "the previous $1 is back, and is serving"
  else
    leaves "the previous $1's manifest is back, but it does not start either"
  fi
}
