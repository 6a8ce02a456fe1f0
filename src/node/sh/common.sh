# shellcheck shell=sh
# Comes before every other script.
set -eu
umask 077
export LC_ALL=C
export PATH="$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/bin"
cd /
TOP=/var/lib/upkeel

die() {
  printf '%s\n' "$*" >&2
  exit 1
}

# value FILE KEY: prints the value of a KEY=VALUE line.
value() { sed -n "s/^$2=//p" "$1" 2>/dev/null || true; }

# Writes standard input to a file that is either whole or absent, even after a power cut.
write() {
  cat >"$1.part"
  sync "$1.part"
  mv -f "$1.part" "$1"
}

boot_id() { cat /proc/sys/kernel/random/boot_id; }

checksum() { sha256sum <"$1" | cut -d' ' -f1; }

make_top() {
  [ ! -e "$TOP/format" ] || return 0
  mkdir -p "$TOP"
  echo 1 >"$TOP/format"
}

# Until this script ends, no other one changes the generation, the lock or the set of jobs.
exclusively() {
  make_top
  exec 9<"$TOP"
  flock 9
}

generation() { cat "$TOP/generation" 2>/dev/null || echo 0; }

# fence GENERATION: refuses a run that another has taken over from. 0 is a command that takes no lock.
fence() {
  exclusively
  [ "$1" -gt 0 ] || return 0
  [ "$(generation)" -le "$1" ] || die "another run has taken over this host"
  [ "$(generation)" -eq "$1" ] || echo "$1" | write "$TOP/generation"
}

# record WORK begun|done KEY: adds a line to the journal.
record() {
  mkdir -p "$TOP/work"
  printf '%s %s %s\n' "$2" "$(boot_id)" "$3" >>"$TOP/work/$1"
  sync "$TOP/work/$1"
}

# phase JOB_FOLDER
phase() {
  if [ ! -e "$1/result" ] && systemctl is-active --quiet "upkeel-job-${1##*/}"; then
    echo running
  elif [ -e "$1/result" ]; then
    echo finished
  else
    echo lost
  fi
}

# The socket that the kubelet uses, or containerd's usual one.
runtime_socket() {
  {
    tr '\0' '\n' <"/proc/$(systemctl show kubelet -p MainPID --value)/cmdline" | tac || true
    cat /var/lib/kubelet/kubeadm-flags.env /var/lib/kubelet/instance-config.yaml /var/lib/kubelet/config.yaml || true
    echo containerRuntimeEndpoint: /run/containerd/containerd.sock
  } 2>/dev/null | sed -n 's,.*\(container-runtime-endpoint=\|containerRuntimeEndpoint: \)"\?\(unix://\)\?\(/[^" ]*\).*,\3,p' | sed -n 1p
}

containerd() { ctr --address "${SOCKET:=$(runtime_socket)}" --namespace k8s.io "$@"; }

# Prints the name and digest of every image that is complete and unpacked.
whole_images() {
  checked=$(containerd images check) || return 1
  printf '%s\n' "$checked" | sed -n 's/^\([^ ]*\)  *[^ ]*  *\(sha256:[^ ]*\)  *complete .* true *$/\1 \2/p'
}

# Keeps the kubelet's image collector away from an image.
pin() { containerd images label "$1" io.cri-containerd.pinned=pinned >/dev/null; }

# Prints the real path of an installed program, or nothing.
locate() {
  found=
  if [ "$1" = kubelet ]; then
    found=$(systemctl show kubelet -p ExecStart --value | sed -n 's,^{ path=\(/[^;]*/kubelet\) ;.*,\1,p' | sed -n 1p)
  fi
  [ -n "$found" ] || found=$(command -v "$1") || return 0
  readlink -f "$found"
}
