# shellcheck shell=sh
# Mends what keepalived leaves undone when it moves the cluster's floating address to or from this control plane.
#   ask                       prints `runs` if keepalived does
#   watch HOST OWN_ADDRESS    follows the addresses of that name, other than the host's own, until its input ends

if [ "$1" = ask ]; then
  if has ip && has getent && [ -n "$(named keepalived)" ]; then echo runs; fi
  exit 0
fi

# announce ADDRESS DEVICE: sends a gratuitous ARP request, if this host has the address.
announce() {
  has python3 && [ -n "$(ip -o address show dev "$2" to "$1")" ] || return 0
  python3 -IS -c 'import socket, struct, sys
address, device = socket.inet_aton(sys.argv[1]), sys.argv[2]
link = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM)
link.bind((device, 0))
_, _, _, hardware, own = link.getsockname()
ETHERNET, IP, ARP, REQUEST, EVERYONE = 1, 0x800, 0x806, 1, b"\xff" * 6
if hardware == ETHERNET:
    request = struct.pack("!HHBBH", ETHERNET, IP, 6, 4, REQUEST) + own + address + EVERYONE + address
    link.sendto(request, (device, ARP, 0, 0, EVERYONE))' "$1" "$2"
}

# on_change [Deleted] INDEX DEVICE FAMILY ADDRESS/LENGTH: a line of `ip monitor`.
on_change() {
  change=added
  if [ "$1" = Deleted ]; then change=deleted && shift; fi
  address=${4%/*}
  # `reset_orphans` itself puts the address on lo.
  [ "$2" != lo ] || return 0
  case $NEWLINE$addresses$NEWLINE in *"$NEWLINE$address$NEWLINE"*) ;; *) return 0 ;; esac
  case $change:$3 in
    deleted:*) reset_orphans "$address" ;;
    # Two hosts may take the address at once. If the one that then gives way has announced it last, every client goes to
    # that host until keepalived announces it again, five seconds later.
    added:inet) sleep 0.2 && announce "$address" "$2" ;;
  esac
}

set +eu -f
addresses=$(getent ahosts "$2" | cut -d' ' -f1 | sort -u | grep -v '^127\.' | grep -vxF "$3")
{
  ip -o monitor address &
  # It may have moved while nothing watched.
  for address in $addresses; do reset_orphans "$address"; done
  cat >/dev/null
  kill $!
} | while read -r line; do
  # shellcheck disable=SC2086
  on_change $line
done >/dev/null 2>&1
