# shellcheck shell=sh
# usage: POD_UID ADDRESS PORT. Tries cluster DNS and a Service from a pod's network, with the host's own programs.
# Prints `dns` and `service`, each followed by `ok` or by what went wrong.

own=$(readlink /proc/self/ns/net) pid=
# The systemd cgroup driver writes a UID with underscores.
# shellcheck disable=SC2013
for file in $(grep -ls "pod$(printf %s "$1" | tr - .)" /proc/[0-9]*/cgroup); do
  process=${file%/cgroup}
  if [ "$(readlink "$process/ns/net")" != "$own" ] && settings=$(cat "$process/root/etc/resolv.conf" 2>/dev/null); then
    pid=${process##*/}
    break
  fi
done
[ -n "$pid" ] || die "no process of the probe's pod is on this host"

# The resolver gets the pod's settings in an /etc that only it can see.
# shellcheck disable=SC2016
if RES_OPTIONS='timeout:1 attempts:1' timeout 10 nsenter --target "$pid" --net unshare --mount sh -ec \
  'mount -t tmpfs tmpfs /etc; printf "%s\n" "$1" >/etc/resolv.conf; getent -s dns ahosts kubernetes.default.svc' sh "$settings" |
  grep -qwF "$2"; then
  echo "dns ok"
else
  server=$(printf '%s\n' "$settings" | sed -n 's/^nameserver *//p' | sed -n 1p)
  echo "dns a pod gets no address for kubernetes.default.svc from $server"
fi

# shellcheck disable=SC2016
if ! has bash; then
  echo "service the host has no bash to connect with"
elif timeout 4 nsenter --target "$pid" --net bash -c 'exec 3<>"/dev/tcp/$1/$2"' bash "$2" "$3" 2>/dev/null; then
  echo "service ok"
else
  echo "service a pod cannot connect to the Service default/kubernetes at $2 port $3"
fi
