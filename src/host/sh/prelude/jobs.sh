# shellcheck shell=sh
# Reads and removes the jobs' records.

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

# find_unit JOB_FOLDER: sets `UNIT`. A job of release 0.2.0 may name another job's, which it shares.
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

# Starts a keepalived that a job has stopped, however that job ended.
resume_keepalived() {
  [ -e "$KEEPALIVED_IS_STOPPED" ] || return 0
  systemctl start keepalived || { leaves "keepalived was stopped, and is NOT running" && return 0; }
  rm -f "$KEEPALIVED_IS_STOPPED" || true
}
