# shellcheck shell=sh
# usage: RUN IMAGE [TYPE SOURCE TARGET ro|rw]... -- [NAME=VALUE]... -- COMMAND...
# Runs a static pod's container inside the sealed copy, as a kubelet would. IMAGE is a number, or `host` for none.

[ -e "$COPY/sealed" ] || die "this is not the copy"
root=/
if [ "$2" != host ]; then
  root=$COPY/runs/$1/root
  overlay "$COPY/images/$2" "$COPY/runs/$1/layer" "$root"
  furnish "$root"
  rm -f "$root/etc/hosts"
  bind_at /etc/hosts "$root/etc/hosts"
fi
shift 2
while [ "$1" != -- ]; do
  if [ ! -e "$2" ]; then
    case $1 in
      '' | DirectoryOrCreate) mkdir -p "$2" ;;
      FileOrCreate) mkdir -p "${2%/*}" && touch "$2" ;;
      *) die "error: its volume $2 is not on the host" ;;
    esac
  fi
  bind_at "$2" "$root$3"
  [ "$4" = rw ] || mount -o remount,bind,ro "$root$3"
  shift 4
done
shift
chroot=$(command -v chroot)
while [ "$1" != -- ]; do
  export "${1?}"
  shift
done
shift
exec "$chroot" "$root" "$@"
