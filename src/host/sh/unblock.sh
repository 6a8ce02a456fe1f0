# shellcheck shell=sh

# sockets_of PROGRAM STATE ADDRESS: prints `LOCAL PEER` for the program's sockets in that state, at the address's port.
# A load balancer may have the same port on another address, and an API server may be bound to all, so the owner decides.
sockets_of() {
  ss -Htnp state "$2" "sport = :${3##*:}" | sed -n "s/%[^]: ]*//g; /(\"$1\",/s/^[0-9]*  *[0-9]*  *\([^ ]*\)  *\([^ ]*\) .*/\1 \2/p"
}

# unblock COMPONENT API_SERVER ETCD: call it every second while COMPONENT is being replaced.
# It resets the connections to this host's API server at the two times when that can answer none of them.
# docs/upgrades.md says why. Without ss, or a kernel that lets it, the swap only takes longer.
unblock() {
  [ -n "$2" ] && has ss || return 0
  case $1 in
    etcd) [ -n "$3" ] && [ -z "$(sockets_of etcd listening "$3")" ] || return 0 ;;
    kube-apiserver)
      # It has stopped listening, and requests in flight get two seconds. Only watches keep it from exiting then.
      tick
      if [ -n "$(sockets_of kube-apiserver listening "$2")" ]; then closed=''; else closed=${closed:-$now}; fi
      [ -n "$closed" ] && [ "$now" -ge $((closed + 200)) ] || return 0
      ;;
    *) return 0 ;;
  esac
  # Each line is one filter, for up to 200 connections. ss with an empty filter would reset every connection there is.
  # shellcheck disable=SC2016
  sockets_of kube-apiserver established "$2" | sed 's/\(.*\) \(.*\)/( src \1 and dst \2 )/' |
    sed ':more; 0~200b whole; $b whole; N; b more; :whole; s/\n/ or /g' | while read -r filter; do
    [ -z "$filter" ] || ss -HKtn state established "( $filter )" >/dev/null 2>&1 || true
  done
}

# reset_orphans HOST: resets the connections to an address of that name which this host had, and has no more.
# A client that only listens, as kube-proxy does, would otherwise hear nothing for 45 seconds.
reset_orphans() {
  has ss && has ip && has getent || return 0
  for floating in $(getent ahosts "$1" | cut -d' ' -f1 | sort -u); do
    case $floating in *:*) pattern=[$floating] flags=nodad ;; *) pattern=$floating flags='' ;; esac
    [ -n "$(ss -Htn state established src "$pattern")" ] || continue
    held_here=$(ip -o address show to "$floating") || continue
    [ -z "$held_here" ] || continue
    # Nothing can be sent from an address that the host lacks. Without its route the host answers no client and no ARP
    # there, and the kernel takes the address away if this script cannot.
    printf 'address add %s dev lo valid_lft 3 preferred_lft 3 %s\nroute delete local %s dev lo table local\n' \
      "$floating" "$flags" "$floating" | ip -force -batch - || true
    ss -HKtn state established src "$pattern" || true
    ip address flush dev lo to "$floating" || true
  done >/dev/null 2>&1
}
