# shellcheck shell=sh
# usage: JOB_FOLDER. A job's supervisor. It holds the deadline, so that holds with the laptop gone.
# If it dies, systemd starts another, which finds the command running and carries on.
#
# A guard.sh in the job's folder stops the command in its place. That is a program of its own, called as:
#   before JOB_FOLDER               if it fails, the command is not run
#   during JOB_FOLDER PID DEADLINE  runs until that process has ended, and is started again if it dies sooner
#   after JOB_FOLDER
# A guard answers only through `conclude`, and prints to the job's log.

# Runs the command, and notes its own ID and the exit status for a supervisor that is not its parent.
# shellcheck disable=SC2016
RUNNER='trap : HUP INT TERM
echo "runner=$$" >>"$2"
(exec /bin/sh "$1" 2>&1)
status=$?
echo "status=$status" >>"$2"
exit $status'

is_guarded() { [ -e "$JOB/guard.sh" ]; }

start_command() {
  is_alive "$pump" || start_pump $KEPT_BYTES "$LIVE/log" "$JOB/log"
  if is_guarded && ! /bin/sh "$JOB/guard.sh" before "$JOB"; then
    recall note
    give_up "${got:-its guard failed}"
  fi
  get "$JOB/meta" timeout
  tick
  deadline=$((now + got * 100))
  # This line is what keeps a later supervisor from running the command again.
  remember deadline $deadline || give_up "$(disk_trouble "$LIVE")"
  (
    umask 022
    unset LC_ALL
    exec setsid /bin/sh -c "$RUNNER" upkeel-job "$JOB/payload.sh" "$LIVE/state"
  ) </dev/null 2>/dev/null 8<&- &
  runner=$!
}

take_over() {
  recall runner
  runner=$got
  recall guard
  guard=$got
  keep_pump_alive
  say "the job's supervisor died, and a new one has taken over"
}

give_up() {
  outcome=exited status=1 note="it was not begun: $1"
  close_log
  save_result
  exit 0
}

# systemd stops the unit only when the host goes down. The job then leaves no result, as after a power cut.
heed_sigterm() {
  terminated=no
  [ "$(systemctl is-active "$UNIT")" = deactivating ] || return 0
  signal TERM
  signal CONT
  while signal 0; do nap; done
  exit 0
}

keep_guard_alive() {
  if is_alive "$guard" || [ "$now" -lt $next_guard ]; then return 0; fi
  /bin/sh "$JOB/guard.sh" during "$JOB" "$runner" "$deadline" &
  guard=$! next_guard=$((now + 100))
  remember guard $guard
}

stop_command() {
  outcome=$stop_outcome
  conclude "$outcome" "it was sent SIGTERM"
  notice "sending SIGTERM, with ${grace}s to clean up"
  if end_command "$grace"; then
    note="it stopped on SIGTERM"
  else
    note="it outlasted SIGTERM by its grace of ${grace}s, so what was left of it was ended with SIGKILL"
  fi
}

supervise() {
  tick
  while is_alive "$runner" || is_alive "$guard"; do
    [ $terminated = no ] || heed_sigterm
    keep_pump_alive
    if is_guarded; then
      keep_guard_alive
    elif must_stop "$deadline"; then
      stop_command
      return $?
    fi
    nap
  done
  recall outcome
  outcome=${got:-exited}
  recall note
  note=$got
}

find_status() {
  recall status
  status=$got
  [ -z "$status" ] || return 0
  status=137
  if [ $is_parent = yes ] && ! is_alive "$runner"; then
    wait "$runner" 2>/dev/null
    status=$?
  fi
}

tidy() {
  keep_pump_alive
  if signal 0 && [ "$outcome" = exited ]; then
    doing "ending the processes that the command left behind"
    end_command "$grace"
  fi
  if is_guarded; then /bin/sh "$JOB/guard.sh" after "$JOB"; fi
  # A job that takes no lock may be running beside an installation.
  get "$JOB/meta" generation
  [ "$got" != 0 ] || return 0
  restore_holds || leaves "the package holds in $TOP/holds could not be put back yet"
  resume_keepalived
}

print_result() { printf 'outcome=%s\nstatus=%s\nnote=%s\n' "$outcome" "$status" "$note"; }

# A note takes the place of the exit status in the step's message, so one that is only about the disk repeats it.
add_to_note() {
  if [ -z "$note" ] && [ "$status" -ne 0 ]; then note="it exited with status $status"; fi
  note="${note:+$note; }$1"
}

# The result gets its name only once the step's `done` line is in the journal.
save_on_disk() {
  print_result >"$JOB/result.part" || return 1
  if [ -n "$done_key" ]; then try_record "$work" "done" "$done_key" "$JOB/result.part"; else sync "$JOB/result.part"; fi &&
    mv -f "$JOB/result.part" "$JOB/result"
}

save_in_memory() {
  add_to_note "$(disk_trouble "$JOB")"
  rm -f "$JOB/result.part"
  if [ -n "$done_key" ] && ! try_record "$work" "done" "$done_key"; then
    if record_in_memory "$work" "$done_key"; then
      add_to_note "the step is recorded as done only in memory, so make room before the host reboots"
    else
      add_to_note "the step could not be recorded as done, so a rerun will repeat it"
    fi
  fi
  print_result 1<>"$LIVE/result.part" && mv -f "$LIVE/result.part" "$LIVE/result"
}

save_result() {
  get "$JOB/meta" work
  work=$got done_key=''
  if [ "$outcome" = exited ] && [ "$status" -eq 0 ]; then
    get "$JOB/meta" key
    done_key=$got
  fi
  if catch_up_log "$JOB/log" && save_on_disk; then rm -rf "$LIVE"; else save_in_memory; fi
}

find_result "$1" && exit 0
terminated=no runner='' guard='' next_guard=0 pump='' is_parent=no
trap terminated=yes TERM
trap : HUP INT
echo $$ >"$1/pid"
exec 1<>"$LIVE_JOBS/${1##*/}/output" 2>&1
if ! join_job "$1"; then
  outcome=exited status=1 note="it was not begun: the control group of its unit cannot be found"
  save_result
  exit 0
fi
get "$JOB/meta" grace
grace=$got
recall pump
pump=$got
recall deadline
deadline=$got
if [ -n "$deadline" ]; then
  take_over
else
  is_parent=yes
  start_command
fi
supervise
find_status
tidy
[ -z "$note" ] || say "$note"
close_log
save_result
exit 0
