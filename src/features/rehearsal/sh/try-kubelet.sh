# shellcheck shell=sh
# Has systemd start seal-kubelet.sh with the command and the variables of the kubelet's unit, and prints what that says.
#   seal                  that script's text
#   kubelet kubeadm       where each comes from: a staged file's checksum, a folder of packages, or nothing for the installed one
#   stripped_flags        those that kubeadm-flags.env is about to lose
#   runtime               the staged folder of the next containerd, or nothing for the present one
: "${seal?} ${kubelet?} ${kubeadm?} ${stripped_flags?} ${runtime?}"

MOST_MIB=200
FLAGS_FILE=/var/lib/kubelet/kubeadm-flags.env

# supplied NAME SUPPLY: prints the program's path.
supplied() {
  case $2 in
    '') locate "$1" ;;
    */packages)
      for package in "$TOP/stage/$2/$1/$1"[_-][0-9]*; do
        mkdir -p "$unpacked"
        case $package in
          *.deb) dpkg-deb --extract "$package" "$unpacked" ;;
          *) rpm2archive - <"$package" | tar -xzf - -C "$unpacked" ;;
        esac || die "${package##*/} could not be unpacked"
      done
      find "$unpacked" -type f -name "$1" -perm -u+x | grep -m 1 . || die "the $1 package has no $1 program"
      ;;
    *) echo "$TOP/stage/$2" ;;
  esac
}

next_containerd() {
  [ -n "$runtime" ] || { readlink "$daemon/exe" | sed 's/ (deleted)$//' && return 0; }
  find "$TOP/stage/$runtime/bin" "$TOP/stage/$runtime/unpacked" -name containerd | grep -m 1 . || die "the new containerd is not staged"
}

# The unit as its files have it, which is what a restart will start, with one setting on a line.
unit_settings() {
  SYSTEMCTL_INSTALL_CLIENT_SIDE=1 systemctl cat kubelet | tr -d '\r' | sed '/^[[:space:]]*[#;]/d' | sed ':more; /\\$/{N;s/\\\n/ /;b more;}' |
    sed "s/^[[:space:]]*//; s/[[:space:]]*=[[:space:]]*/=/; s/%H/$(uname -n)/g; s/%%/%/g"
}

# Prints an option of systemd-run for each source of the command's variables. Any other variable may hold a password.
variable_options() {
  names=$(printf '%s\n' "$start" | grep -o '[$]{\?[A-Za-z_0-9]*' | tr -d '$' | tr -d '{' | tr '\n' '|')
  printf '%s\n' "$unit" | grep -E "^EnvironmentFile=|^Environment=(\$|(.*[\"' ])?(${names}KUBELET_[A-Z_]*)=)" |
    sed "s,$FLAGS_FILE\$,$scratch/flags.env,; s/^/--property=/"
}

for tool in unshare pivot_root findmnt ip; do has $tool || die "the host has no $tool"; done
! is_crio || die "upkeel cannot start a CRI-O of its own"
find_containerd || die "containerd does not run as containerd.service"
spare=$(($(sed -n 's/^MemAvailable:[^0-9]*\([0-9]*\).*/\1/p' /proc/meminfo) / 1024))
[ $spare -ge $((2 * MOST_MIB)) ] || die "it may need $MOST_MIB MiB of memory, and the host has only $spare MiB available"

scratch=$(mktemp -d /run/upkeel-kubelet.XXXXXX)
unpacked=$TOP/stage/${scratch##*/}.part
trap 'rm -rf "$scratch" "$unpacked"' EXIT
trap 'exit 1' HUP PIPE TERM

unit=$(unit_settings)
start=$(printf '%s\n' "$unit" | sed -n 's/^ExecStart=[-+!:]*//p' | tail -n 1)
[ -n "$start" ] || die "the kubelet's unit has no ExecStart"
[ ! -e $FLAGS_FILE ] || cp $FLAGS_FILE "$scratch/flags.env"
strip_flags "$scratch/flags.env" "$stripped_flags" >/dev/null

kubelet=$(supplied kubelet "$kubelet")
kubeadm=$(supplied kubeadm "$kubeadm")
runtime=$(next_containerd)
printf '%s\n' "kubelet=$kubelet" "kubeadm=$kubeadm" "installed=$(locate kubelet)" "containerd=$runtime" "socket=$SOCKET" \
  "image_socket=$(image_socket)" "containerd_config=${file:-/etc/containerd/config.toml}" >"$scratch/found"
kubelet_config_files >"$scratch/config-files"
printf '%s' "$seal" >"$scratch/seal.sh"
cat >"$scratch/start.sh" <<'END'
printf '%s\0' "$@" >"${0%/*}/command"
exec /bin/sh "${0%/*}/seal.sh" >"${0%/*}/said" 2>"${0%/*}/errors"
END

set --
options=$(variable_options)$NEWLINE
while [ -n "${options%"$NEWLINE"}" ]; do
  set -- "$@" "${options%%"$NEWLINE"*}"
  options=${options#*"$NEWLINE"}
done
# xargs only parts the command's words. It is systemd that fills the variables in.
printf '%s\n' "$start" | xargs systemd-run --quiet --wait --collect --unit "${scratch##*/}" \
  --description "upkeel's sealed kubelet" --property "MemoryMax=${MOST_MIB}M" --property OOMScoreAdjust=1000 \
  --property CPUQuota=100% --property RuntimeMaxSec=240 "$@" /bin/sh "$scratch/start.sh" 2>"$scratch/refusal" || true
grep -s '^end ' "$scratch/said" >/dev/null ||
  die "$(cat "$scratch/refusal" "$scratch/errors" 2>/dev/null | tail -n 2 | grep . || echo "it was stopped at its limit of $MOST_MIB MiB or of four minutes")"
cat "$scratch/said"
