# shellcheck shell=sh
# Comes before every other script.
set -eu
umask 077
export LC_ALL=C
export PATH="$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/bin"
cd /
# /etc/environment may set any name.
unset KUBELET_UNIT KUBELET_ARGUMENTS KUBELET_FILES
TOP=/var/lib/upkeel
# These two are in memory, so they can be written when the disk is full.
LIVE_JOBS=/run/upkeel-jobs
UNRECORDED=/run/upkeel-unrecorded
# Each of these is for only some of the scripts.
# shellcheck disable=SC2034
{
  COMPONENTS="etcd kube-apiserver kube-controller-manager kube-scheduler"
  NEWLINE='
'
  MANIFESTS=/etc/kubernetes/manifests
  POD_LOGS=/var/log/pods
  # Has a folder for each unit that takes jobs in turn.
  TURNS=/run/upkeel-turns
  # The kubelet's files that kubeadm writes.
  KUBELET_CONFIG=/var/lib/kubelet/config.yaml
  KUBELET_PATHS="$KUBELET_CONFIG /var/lib/kubelet/kubeadm-flags.env /var/lib/kubelet/instance-config.yaml
    /etc/kubernetes/kubelet.conf"
}

# In a job, the reason becomes the step's message. Elsewhere, what a script prints as errors is that already.
die() {
  if [ -n "${IN_JOB:-}" ]; then cause "$*"; else printf '%s\n' "$*"; fi >&2
  exit 1
}

# A line of a job's log that is only worth keeping.
say() { printf 'upkeel: %s\n' "$*"; }

# Typed lines of a job's log, which the laptop acts on. Any other line is only output.
# What the job is doing now, in words that can follow "timed out while".
doing() { printf 'upkeel[doing]: %s\n' "$*"; }
# Something that the admin should see at once.
notice() { printf 'upkeel[notice]: %s\n' "$*"; }
# Why the job fails. It takes the place of the exit status in the step's message.
cause() { printf 'upkeel[cause]: %s\n' "$*"; }
# The state that the job leaves the host in. It is added to the step's message.
leaves() { printf 'upkeel[leaves]: %s\n' "$*"; }

# get FILE KEY: sets `got` to the value of a KEY=VALUE line. It starts no process, since a fleet runs thousands of jobs.
get() {
  got=
  while IFS= read -r entry; do
    case $entry in "$2="*) got=${entry#*=} ;; esac
  done <"$1"
}

# As `get`, but it prints the value, and the file may be missing.
value() {
  [ -r "$1" ] || return 0
  get "$1" "$2"
  printf '%s\n' "$got"
}

# stamp_of FILE: changes with every write to it, even one that puts the same text back.
stamp_of() { stat -c %i.%Z "$1" 2>/dev/null || echo gone; }

size_of() { stat -c %s "$1" 2>/dev/null || echo 0; }

# disk_of PATH COLUMN: what df says of the file system that the path is on, or would be.
disk_of() (
  existing=$1
  while [ ! -e "$existing" ]; do existing=$(dirname "$existing"); done
  df -k --output="$2" "$existing" | sed -n '2s/^ *//p'
)

# Some file systems refuse to write while they still show a few blocks as free.
is_full() { [ "$(disk_of "$1" avail)" -lt 1024 ] || { [ "$(disk_of "$1" iavail)" = 0 ] && [ "$(disk_of "$1" itotal)" != 0 ]; }; }

# disk_trouble PATH: prints why a write there has failed.
disk_trouble() {
  if is_full "$1"; then
    echo "the disk at $(disk_of "$1" target) is full"
  else
    echo "the disk at $(disk_of "$1" target) refused a write"
  fi
}

# Writes standard input to a file that is either whole or absent, even after a power cut.
try_write() {
  { cat >"$1.part" && sync "$1.part" && mv -f "$1.part" "$1"; } 2>/dev/null && return 0
  rm -f "$1.part"
  return 1
}

write() { try_write "$1" || die "cannot write $1: $(disk_trouble "$1")"; }

read -r BOOT </proc/sys/kernel/random/boot_id

# Sets `now`, in hundredths of a second, from a clock that cannot be set.
tick() {
  read -r now _ </proc/uptime
  now=${now%.*}${now#*.}
}

# From here on this shell and its children ignore SIGTERM, and descriptor 7 tells a job's supervisor to wait for them.
refuse_to_stop() {
  trap '' TERM
  [ ! -d "$LIVE_JOBS" ] || exec 7<"$LIVE_JOBS"
}

# wind_up STATUS: begins a trap that cleans up. While bash is starting a pipeline, it can run a trap in the subshells too,
# and it gives a trap's first command a wrong status. So nothing here goes by a status.
wind_up() {
  set +e
  # shellcheck disable=SC3028
  case ${BASHPID:-$$} in "$$") ;; *) exit "$1" ;; esac
  refuse_to_stop
  trap - EXIT
}

# The SHA-256 of standard input. OpenSSL, which Python uses too, can be six times as fast as coreutils.
digest() {
  if has openssl; then
    digested=$(openssl dgst -sha256 -r)
  elif has python3; then
    digested=$(python3 -IS -c 'import hashlib, os
sum = hashlib.sha256()
for chunk in iter(lambda: os.read(0, 1 << 20), b""): sum.update(chunk)
print(sum.hexdigest())')
  else
    digested=$(sha256sum)
  fi || return 1
  echo "${digested%% *}"
}

checksum() { digest <"$1"; }

# same FILE FILE: fails also if that cannot be told.
same() {
  [ -e "$1" ] && [ -e "$2" ] || return 1
  # shellcheck disable=SC3013
  [ "$1" -ef "$2" ] || { first_sum=$(checksum "$1") && [ "$first_sum" = "$(checksum "$2")" ]; }
}

make_top() {
  [ ! -e "$TOP/format" ] || return 0
  { mkdir -p "$TOP" && echo 1 >"$TOP/format"; } 2>/dev/null || die "cannot write $TOP/format: $(disk_trouble "$TOP")"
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
  known=0
  [ ! -e "$TOP/generation" ] || read -r known <"$TOP/generation"
  [ "$known" -le "$1" ] || die "another run has taken over this host"
  if [ "$known" -lt "$1" ] && ! echo "$1" | try_write "$TOP/generation"; then
    # The number only grows, so on a full disk it can be overwritten where it is. This run may have a job to cancel.
    { [ "$known" -gt 0 ] && echo "$1" 1<>"$TOP/generation" && sync "$TOP/generation"; } 2>/dev/null ||
      die "cannot write $TOP/generation: $(disk_trouble "$TOP")"
  fi
  catch_up_journals || true
}

# append JOURNAL LINES [FILE]: adds the lines, and syncs FILE with them. It leaves no half of a line.
append() {
  { printf '%s\n' "$2" >>"$1" && sync "$1" ${3:+"$3"}; } 2>/dev/null && return 0
  [ -z "$(tail -c 1 "$1" 2>/dev/null)" ] || truncate -s "-$(tail -n 1 "$1" | wc -c)" "$1"
  return 1
}

# Moves the lines that a full disk had no room for into their journals. Those of a journal that is gone are dropped.
catch_up_journals() {
  for unrecorded in "$UNRECORDED"/*; do
    [ -e "$unrecorded" ] || continue
    if [ -e "$TOP/work/${unrecorded##*/}" ]; then
      append "$TOP/work/${unrecorded##*/}" "$(cat "$unrecorded")" || return 1
    fi
    rm -f "$unrecorded"
  done
}

# try_record WORK begun|done KEY [FILE]: adds a line to the journal, and syncs FILE with it.
try_record() {
  catch_up_journals || return 1
  [ -d "$TOP/work" ] || mkdir -p "$TOP/work" 2>/dev/null || return 1
  append "$TOP/work/$1" "$2 $BOOT $3" "${4:-}"
}

# record_in_memory WORK KEY: keeps a finished step from being repeated, until its journal has room for the line.
record_in_memory() { mkdir -p "$UNRECORDED" && echo "done $BOOT $2" >>"$UNRECORDED/$1"; } 2>/dev/null

# record WORK begun|done KEY
record() {
  try_record "$@" && return 0
  [ "$2" = "done" ] && record_in_memory "$1" "$3" && return 0
  die "cannot write the journal: $(disk_trouble "$TOP/work")"
}

# find_result JOB_FOLDER: sets `result` to the file that says how the job ended. Fails if there is none.
find_result() {
  result=$1/result
  [ -e "$result" ] || result=$LIVE_JOBS/${1##*/}/result
  [ -e "$result" ]
}

# find_log JOB_FOLDER: sets `log` to the longer of the log's two copies. The shorter is the start of the longer.
find_log() {
  log=$1/log
  [ -s "$LIVE_JOBS/${1##*/}/log" ] || return 0
  # shellcheck disable=SC2046
  set -- "$LIVE_JOBS/${1##*/}/log" $(exec stat -c %s "$log" "$LIVE_JOBS/${1##*/}/log" 2>/dev/null)
  if [ $# -eq 3 ] && [ "$3" -ge "$2" ]; then log=$1; fi
}

# find_unit JOB_FOLDER: sets `UNIT`. A unit has the ID of its first job.
find_unit() {
  { read -r UNIT <"$1/unit"; } 2>/dev/null || UNIT=${1##*/}
  UNIT=upkeel-job-$UNIT
}

# is_own PID: whether that is one of upkeel's own processes in a job's unit, which descriptor 8 marks.
# shellcheck disable=SC3013
is_own() { [ "/proc/$1/fd/8" -ef "$LIVE_JOBS" ]; }

# phase JOB_FOLDER
phase() {
  if find_result "$1"; then
    echo finished
    return 0
  fi
  find_unit "$1"
  # A unit is activating while its supervisor is being replaced, and systemd gives no answer while it reloads itself.
  case $(systemctl is-active "$UNIT" 2>/dev/null || true) in
    inactive | failed | unknown) if find_result "$1"; then echo finished; else echo lost; fi ;;
    *) echo running ;;
  esac
}

# began_before_boot JOB_FOLDER
began_before_boot() { [ -e "$1/meta" ] && get "$1/meta" boot && [ "$got" != "$BOOT" ]; }

# forget_jobs JOB_FOLDER...
forget_jobs() {
  for forgotten; do
    shift
    set -- "$@" "$TOP/jobs/${forgotten##*/}" "${LIVE_JOBS:?}/${forgotten##*/}"
  done
  rm -rf "$@"
}

has() { command -v "$1" >/dev/null; }

# has_files FOLDER
has_files() {
  set -- "$1"/*
  [ -e "$1" ]
}

# A script that changes nothing calls this first. Each question to systemd costs as much as a dozen other commands.
remember_kubelet() {
  KUBELET_UNIT=$(systemctl show kubelet -p MainPID -p ExecStart -p Environment -p EnvironmentFiles 2>/dev/null) || true
  KUBELET_ARGUMENTS=$(kubelet_arguments) || true
  KUBELET_FILES=$(kubelet_config_files) || true
}

# kubelet_property NAME: one of those four, of its unit.
kubelet_property() {
  if [ -n "${KUBELET_UNIT+set}" ]; then
    # An old systemd labels EnvironmentFiles in the singular.
    printf '%s\n' "$KUBELET_UNIT" | sed -n "s/^${1%s}s\?=//p"
  else
    systemctl show kubelet -p "$1" --value
  fi
}

# Prints the real path of an installed program, or nothing.
locate() {
  found=
  if [ "$1" = kubelet ]; then
    found=$(kubelet_property ExecStart | sed -n 's,^{ path=\(/[^;]*/kubelet\) ;.*,\1,p' | sed -n 1p)
  fi
  [ -n "$found" ] || found=$(command -v "$1") || return 0
  readlink -f "$found"
}

# Prints the kubelet's arguments, one on a line: the running one's, or else the words of its unit and environment files.
kubelet_arguments() {
  if [ -n "${KUBELET_ARGUMENTS+set}" ]; then
    printf '%s\n' "$KUBELET_ARGUMENTS"
    return 0
  fi
  process=/proc/$(kubelet_property MainPID 2>/dev/null || true)
  case $(readlink "$process/exe" 2>/dev/null || true) in
    */kubelet*) tr '\0' '\n' 2>/dev/null <"$process/cmdline" && return 0 ;;
  esac
  {
    kubelet_property ExecStart
    kubelet_property Environment
    kubelet_property EnvironmentFiles | sed 's/ (ignore_errors=.*//' | while read -r source; do
      grep -v '^ *[#;]' "$source" || true
    done
  } 2>/dev/null | tr -s " \t\\\\\"'" '\n' | sed 's/^[A-Za-z_0-9]*=-/-/'
}

# last_flag NAME: the value of the last `NAME=VALUE` or `NAME VALUE` among the arguments on standard input.
last_flag() {
  flag_values=$(sed -n "/^$1\$/{N;s/\n/=/;}; s/^$1=//p") || return 1
  [ -z "$flag_values" ] || printf '%s\n' "${flag_values##*"$NEWLINE"}"
}

# kubelet_flag NAME: the same among the kubelet's. One that they are known to lack costs no process.
kubelet_flag() {
  case ${KUBELET_ARGUMENTS-$1} in *"$1"*) ;; *) return 0 ;; esac
  all_arguments=$(kubelet_arguments) && printf '%s\n' "$all_arguments" | last_flag "$1"
}

# manifest_words FILE: its words, one on a line, without YAML's comments, quotes and punctuation.
manifest_words() {
  sed 's/\(^\|[[:space:]]\)#.*//' "$1" 2>/dev/null | tr -d "\"'" | tr -s ' \t\r,[]{}' '\n' | sed '/^[>|]\?-\?$/d'
}

image_of() { manifest_words "$1" | sed -n '/^image:$/{n;p;}' | sed -n 1p; }

# Prints the file that the kubelet's --config names. A link to kubeadm's file counts as that file.
kubelet_config() (
  named=$(kubelet_flag --config) || exit 1
  # shellcheck disable=SC3013
  if [ -z "$named" ]; then
    # With no flag in sight the kubelet is down, and is started in some way that cannot be read.
    kubelet_arguments | grep -q '^--' || echo "$KUBELET_CONFIG"
  elif [ "$named" -ef "$KUBELET_CONFIG" ]; then
    echo "$KUBELET_CONFIG"
  else
    printf '/%s\n' "${named#/}"
  fi
)

# Prints the files in the kubelet's --config-dir, in the order in which it merges them: a folder's come where its name does.
kubelet_drop_ins() (
  folder=$(kubelet_flag --config-dir) || exit 1
  [ -d "$folder" ] || exit 0
  found=$(find "/${folder#/}" -name '*.conf' -xtype f) || exit 1
  [ -n "$found" ] || exit 0
  found=$(printf '%s\n' "$found" | tr / '\001') && found=$(printf '%s\n' "$found" | sort) && printf '%s\n' "$found" | tr '\001' /
)

kubelet_config_files() {
  if [ -z "${KUBELET_FILES+set}" ]; then
    kubelet_config && kubelet_drop_ins
  elif [ -n "$KUBELET_FILES" ]; then
    printf '%s\n' "$KUBELET_FILES"
  fi
}

# kept_files FOLDER: prints the kubelet's files of which `keep_previous` may have put a copy in the folder.
kept_files() {
  # shellcheck disable=SC2086
  printf '%s\n' $KUBELET_PATHS
  [ ! -d "$1/files" ] || find "$1/files" -type f -printf '/%P\n'
}

# kept_name FILE: its copy's name in that folder.
kept_name() (
  for path in $KUBELET_PATHS; do
    [ "$path" != "$1" ] || { echo "${1##*/}" && exit 0; }
  done
  printf 'files%s\n' "$1"
)

# Puts back the package holds that an installation lifted, however that ended.
restore_holds() {
  [ -e "$TOP/holds" ] || return 0
  while read -r manager name; do
    case $manager in
      apt) echo "$name hold" | dpkg --set-selections ;;
      dnf) dnf -q --disablerepo='*' versionlock delete "$name"; dnf -q --disablerepo='*' versionlock add "$name" ;;
    esac || return 1
  done <"$TOP/holds"
  rm -f "$TOP/holds"
}
