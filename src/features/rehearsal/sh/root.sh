# shellcheck shell=sh
# For the scripts that build the sealed copy of a control plane, or run inside it.

# The copy's own folder, as its processes see it. The real host has no such path.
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
