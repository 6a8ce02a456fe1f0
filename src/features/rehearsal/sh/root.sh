# shellcheck shell=sh
# For the scripts that build a sealed copy of a control plane or of a kubelet, or run inside one.

# The copy's own folder, as its processes see it. The real host has no such path.
# shellcheck disable=SC2034
COPY=/run/upkeel-copy

# overlay LOWER LAYER TARGET: shows LOWER at TARGET, with all that is written there kept in the folder LAYER.
overlay() {
  mkdir -p "$2/upper" "$2/work" "$3"
  chmod --reference="$1" "$2/upper"
  mount -t overlay overlay -o "lowerdir=$1,upperdir=$2/upper,workdir=$2/work" "$3"
}

# furnish ROOT: gives a root file system the devices that any program needs, and a /proc that cannot be written.
furnish() {
  mkdir -p "$1/dev" "$1/proc" "$1/tmp"
  mount -t proc -o ro proc "$1/proc"
  mount -t tmpfs -o mode=755 tmpfs "$1/dev"
  for device in null zero random urandom; do
    touch "$1/dev/$device"
    mount --bind "/dev/$device" "$1/dev/$device"
  done
  ln -s /proc/self/fd "$1/dev/fd"
  ln -s fd/0 "$1/dev/stdin"
  ln -s fd/1 "$1/dev/stdout"
  ln -s fd/2 "$1/dev/stderr"
}

# bind_at SOURCE TARGET: makes the target first, as a folder or a file.
bind_at() {
  if [ -d "$1" ]; then
    mkdir -p "$2"
  elif [ ! -e "$2" ]; then
    mkdir -p "${2%/*}"
    touch "$2"
  fi
  mount --rbind "$1" "$2"
}

# Prints the mounts that hold any of the paths on standard input, outermost first. Nothing of the kernel's or of /run is among them.
mounts_holding() {
  real=$(while read -r path; do readlink -m "$path" || true; done | sed 's,$,/,')
  findmnt -ln -o TARGET | sort -u | while read -r target; do
    case $target/ in /proc/* | /sys/* | /dev/* | /run/*) continue ;; esac
    case "$NEWLINE$real" in *"$NEWLINE${target%/}/"*) printf '%s\n' "$target" ;; esac
  done
}

# overlay_host LOWERS LAYERS ROOT: shows those mounts under ROOT, and none that is inside them.
# findmnt's paths hold no links, so none of this can lead back out of ROOT.
overlay_host() {
  index=0
  mounts_holding | while read -r target; do
    if [ -d "$target" ]; then
      mkdir -p "$1/$index"
      mount --bind "$target" "$1/$index"
      overlay "$1/$index" "$2/$index" "$3$target" || die "$target could not be given an overlay"
      printf '%s\n' "${target%/}" >"$2/$index/target"
    else
      cp "$target" "$3$target"
    fi
    index=$((index + 1))
  done
}

# addresses_in FILE...: prints those of the host's addresses that the files name.
addresses_in() {
  ip -o address show scope global | sed 's,.* inet6\? \([^/ ]*\).*,\1,' | { grep -ohswFf - "$@" || true; } | sort -u
}

# Gives a new network namespace the addresses on standard input.
# The bridge has no ports, and is there because kubeadm wants a default route. The rule makes a connection fail at once.
make_network() {
  ip link set lo up
  ip link add upkeel-copy type bridge
  ip link set upkeel-copy up
  while read -r address; do
    case $address in
      *:*) family=-6 more=nodad ;;
      *) family=-4 more= ;;
    esac
    ip $family address add "$address" dev upkeel-copy $more
    ip $family route replace default dev upkeel-copy
    ip $family rule add unreachable priority 1 2>/dev/null || true
  done
}

# enter ROOT: afterwards no path leads to anything real.
enter() {
  cd "$1" || exit 1
  mkdir .real
  pivot_root . .real
  cd /
  umount -l /.real
  rmdir /.real
}

# stand_in FOLDER NAME...: puts programs that do nothing first on the PATH.
stand_in() {
  folder=$1
  shift
  mkdir -p "$folder"
  for name; do
    printf '#!/bin/sh\n' >"$folder/$name"
    chmod +x "$folder/$name"
  done
  PATH=$folder:$PATH
}
