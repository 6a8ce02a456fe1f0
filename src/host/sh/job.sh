# shellcheck shell=sh
# Jobs: commands that run under systemd. Each has a folder on disk, and one in memory that a full disk does not affect.
#   start ID GENERATION META GUARD PAYLOAD   starts the job unless it exists, and follows it
#   cancel ID GENERATION timed_out|cancelled
#   follow ID OFFSET                         prints the log until the job ends, then its state as errors
#   forget ID
# The text of supervise.sh comes before this script, in a variable.
: "${SUPERVISOR_TEXT?}"

id=$2 dir=$TOP/jobs/$2 live=$LIVE_JOBS/$2

# Sets `pid` from the supervisor's own note, which costs far less than asking systemd.
# The number may have been reused, even by another job, so the process must be in this job's unit.
is_supervised() {
  { read -r pid <"$dir/pid" && is_own "$pid"; } || return 1
  while read -r group; do
    case $group in */"$UNIT".service) return 0 ;; esac
  done <"/proc/$pid/cgroup"
  return 1
} 2>/dev/null

# Sets `pid` to a process that ends when the job does, or to 0.
find_supervisor() {
  find_unit "$dir"
  if find_result "$dir"; then
    pid=0
  elif ! is_supervised; then
    pid=$(systemctl show "$UNIT" -p MainPID --value) || pid=0
  fi
}

# The two files that hold a blank line have their room from now on, whatever becomes of /run.
make_live_folder() {
  mkdir -p "$live" "$dir" || [ -d "$live" ] || return 1
  mkfifo "$live/output" && true >"$live/log" && echo >"$live/state" && echo >"$live/result.part"
}

# make_folder GENERATION META GUARD PAYLOAD. The job exists once `meta` does.
make_folder() {
  printf '%s' "$SUPERVISOR_TEXT" >"$dir/supervise.sh" || return 1
  [ -z "$3" ] || printf '%s' "$3" >"$dir/guard.sh" || return 1
  printf '%s' "$4" >"$dir/payload.sh" || return 1
  true >"$dir/log" || return 1
  printf 'format=1\ngeneration=%s\nboot=%s\n%s\n' "$1" "$BOOT" "$2" >"$dir/meta.part" || return 1
  get "$dir/meta.part" key
  key=$got
  get "$dir/meta.part" work
  if [ -n "$key" ]; then try_record "$got" begun "$key" "$dir/meta.part"; else sync "$dir/meta.part"; fi || return 1
  mv -f "$dir/meta.part" "$dir/meta"
}

# refuse PATH: gives up a job whose files could not be written there.
refuse() {
  trouble=$(disk_trouble "$1")
  forget_jobs "$dir"
  die "cannot start the job: $trouble"
}

# run_unit [PROPERTY] COMMAND...: systemd refuses to stop or restart the unit, and needrestart does not ask.
# If its main process dies, systemd leaves the others alone and starts a new one.
run_unit() {
  systemd-run --quiet --collect --unit="upkeel-job-$id" --description="upkeel job" --setenv=HOME=/root \
    --property=IgnoreSIGPIPE=no --property=RefuseManualStop=yes --property=KillMode=process \
    --property=Restart=on-failure "$@" 9<&-
}

# start_unit SCRIPT FOLDER
start_unit() {
  # From systemd 243, one process that runs out of memory stops its whole unit. Older ones refuse the property.
  run_unit --property=OOMPolicy=continue /bin/sh "$@" 2>/dev/null || run_unit /bin/sh "$@" || [ "$(phase "$dir")" != lost ] || {
    forget_jobs "$dir"
    exit 1
  }
}

# start GENERATION META GUARD PAYLOAD
start() {
  for other in "$TOP"/jobs/*; do
    if [ "$1" -gt 0 ] && [ ! -e "$other/result" ] && [ -e "$other/meta" ] && [ "$(value "$other/meta" generation)" != 0 ] && [ "$(phase "$other")" = running ]; then
      die "the job '$(value "$other/meta" step)' of an earlier run is still running here"
    fi
  done
  make_live_folder 2>/dev/null || refuse "$live"
  make_folder "$@" 2>/dev/null || refuse "$dir"
  start_unit "$dir/supervise.sh" "$dir"
}

# follow OFFSET
follow() {
  printf . # shows the laptop that it is attached
  find_supervisor
  # Until the job has printed something, there is no need to ask which copy is the longer.
  if [ -s "$dir/log" ] || [ -s "$live/log" ] || [ ! -e "$live/log" ]; then find_log "$dir"; else log=$live/log; fi
  # A host that is shutting down fails here; the state says what became of the job.
  if [ "$pid" -gt 0 ]; then
    tail -c "+$(($1 + 1))" -f -s 0.03 --pid="$pid" "$log"
  elif [ -s "$log" ]; then
    tail -c "+$(($1 + 1))" "$log"
  fi 2>/dev/null || true
  exec >&2
  printf phase=
  phase "$dir"
  # The copy in memory is removed only when the one on disk is whole.
  find_log "$dir"
  if [ -s "$log" ] || [ -s "$dir/log" ]; then stat -c size=%s "$log" 2>/dev/null || echo "size=$(size_of "$dir/log")"; fi
  if began_before_boot "$dir"; then echo rebooted=yes; fi
  if find_result "$dir"; then
    while IFS= read -r line; do printf '%s\n' "$line"; done <"$result"
  fi
}

# never_began FOLDER OUTCOME
never_began() {
  mkdir -p "$1" && true >"$1/log" && printf 'outcome=%s\nstatus=0\nnote=it had not begun\n' "$2" | try_write "$1/result"
}

case $1 in
  start)
    fence "$3"
    shift 2
    if [ ! -e "$dir" ] && [ ! -e "$live" ]; then start "$@"; fi
    exec 9<&-
    follow 0
    ;;
  cancel)
    fence "$3"
    if [ -e "$live" ]; then
      # An empty file needs no room.
      [ -e "$live/timed_out" ] || [ -e "$live/cancelled" ] || touch "$live/$4" 2>/dev/null || find_result "$dir" ||
        die "cannot cancel the job: $(disk_trouble "$live")"
    elif [ -e "$dir" ]; then
      # The supervisor of upkeel 0.1.0 has no folder in memory.
      [ -e "$dir/result" ] || [ -e "$dir/cancel" ] || echo "$4" | write "$dir/cancel"
    else
      # The request to start it may still be on its way.
      never_began "$dir" "$4" 2>/dev/null || never_began "$live" "$4"
    fi
    ;;
  follow) follow "$3" ;;
  forget)
    forget_jobs "$dir"
    rmdir "$TOP/jobs" 2>/dev/null || true
    ;;
esac
