# shellcheck shell=sh
# For the programs that control a job from inside its unit: the supervisor and a guard.
# None may end over a command that fails, so each checks for itself what matters.
set +e

# Fails if the processes of `UNIT` cannot be listed.
# Descriptor 8 marks this process and its children as upkeel's own. Every other process in the unit is the command's.
join_unit() {
  PROCESSES=''
  exec 8<"$LIVE_JOBS"
  find_processes "/system.slice/$UNIT.service"
  [ -n "$PROCESSES" ] || find_processes "$(systemctl show "$UNIT" -p ControlGroup --value)"
  [ -n "$PROCESSES" ]
}

# join_job JOB_FOLDER: comes before the rest.
join_job() {
  JOB=$1 LIVE=$LIVE_JOBS/${1##*/}
  find_unit "$JOB"
  join_unit
}

find_processes() {
  for root in /sys/fs/cgroup /sys/fs/cgroup/unified /sys/fs/cgroup/systemd; do
    [ -r "$root$1/cgroup.procs" ] || continue
    while read -r pid; do [ "$pid" != $$ ] || PROCESSES=$root$1/cgroup.procs; done <"$root$1/cgroup.procs"
  done
}

# remember KEY VALUE, and recall KEY, which sets `got`: what must outlast the process that knows it.
remember() { printf '%s=%s\n' "$1" "$2" >>"$LIVE/state"; } 2>/dev/null
recall() { get "$LIVE/state" "$1"; } 2>/dev/null

# conclude exited|timed_out|cancelled NOTE: says how the job ended. `exited` lets the command's own status stand.
conclude() {
  remember outcome "$1"
  remember note "$2"
}

naps=0
nap() {
  naps=$((naps + 1))
  if [ $naps -lt 20 ]; then sleep 0.02; else sleep 0.2; fi
  tick
}

is_alive() { [ -n "$1" ] && kill -0 "$1" 2>/dev/null; }

# must_stop DEADLINE: if the job is to be stopped, sets `stop_outcome` to why.
# shellcheck disable=SC2034
must_stop() {
  tick
  if [ -e "$LIVE/cancelled" ]; then
    stop_outcome=cancelled
  elif [ -e "$LIVE/timed_out" ] || [ "$now" -ge "$1" ]; then
    stop_outcome=timed_out
  else
    return 1
  fi
}

# signal NAME: signals every process of the command, however it has detached itself. Fails if there is none.
signal() {
  signalled=1
  while read -r pid; do
    # shellcheck disable=SC3013
    [ "/proc/$pid/fd/8" -ef "/proc/$$/fd/8" ] && continue
    if kill "-$1" "$pid" 2>/dev/null; then signalled=0; fi
  done <"$PROCESSES"
  return $signalled
}

# outlasts SECONDS SIGNAL: sends the signal until the command has no process left. Succeeds if the time runs out first.
outlasts() {
  tick
  last_moment=$((now + $1 * 100))
  while signal "$2"; do
    [ "$now" -lt $last_moment ] || return 0
    nap
  done
  return 1
}

# Whether a process of the command has called `refuse_to_stop`, as one does that is putting something back.
is_undoing() {
  while read -r pid; do
    # shellcheck disable=SC3013
    if [ "/proc/$pid/fd/7" -ef "$LIVE_JOBS" ]; then return 0; fi
  done <"$PROCESSES"
  return 1
}

# end_command GRACE: SIGTERM, the grace, then SIGKILL for survivors. Fails if that was needed.
end_command() {
  signal TERM
  signal CONT
  outlasts "$1" 0 || return 0
  if is_undoing; then
    notice "the grace is over, but a put-back or a package manager is not interrupted; overrunning"
    # Each of a put-back's own waits is far shorter.
    outlasts 1200 0 || return 0
  fi
  # A process stuck in the kernel cannot be killed, and must not hold up the result.
  outlasts 10 KILL
  return 1
}
