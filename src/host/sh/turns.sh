# shellcheck shell=sh
# usage: FOLDER. The main process of a unit that takes several jobs in turn, since a unit costs more than a short command.
# Each job has a supervisor of its own, which this starts again if it dies, as systemd does in a unit with one job.
# The next job is let in only when the last has left no process, so whatever is in the unit is that one job's.
#
# The folder is in memory. Its files are overwritten where they are, so that they need no room:
#   job     the ID of the latest job
#   child   the process that supervises that job, or that waits for the next and then becomes its supervisor
#   after   while that process waits, the same ID as `job`
#   bell    a pipe, on which it is told to look at `job` again
# job.sh hands a job over under the host's lock. The offer is withdrawn under the same lock, so no job falls between the two.

WAITING_SECONDS=5
MOST_RESTARTS=5

read_job() {
  read -r job <"$FOLDER/job"
  JOB=$TOP/jobs/$job
}

note_child() {
  read -r child _ </proc/self/stat
  echo "$child" 1<>"$FOLDER/child"
}

become_supervisor() { exec /bin/sh "$JOB/supervise.sh" "$JOB"; }

wait_for_the_next_job() {
  last=$job
  exec 3<>"$FOLDER/bell"
  exec 4<"$FOLDER/bell"
  echo "$last" 1<>"$FOLDER/after"
  # The pipe ends with this, its only writer.
  sleep $WAITING_SECONDS &
  exec 3>&-
  read -r _ <&4 && kill $!
  exec 4<&-
  read_job
  [ "$job" = "$last" ] || return 0
  exclusively
  echo - 1<>"$FOLDER/after"
  exec 9<&-
  read_job
  [ "$job" != "$last" ]
}

is_going_down() { [ $terminated = yes ] && [ "$(systemctl is-active "$UNIT")" = deactivating ]; }

lacks_a_supervisor() { [ "$child_status" != 0 ] && [ -e "$JOB/meta" ] && ! find_result "$JOB"; }

may_take_another() {
  [ "$job" != "$waited_after" ] && [ -n "$PROCESSES" ] && find_result "$JOB" || return 1
  get "$JOB/meta" followed && [ "$got" = yes ] || return 1
  get "$result" outcome && [ "$got" = exited ] || return 1
  get "$result" status && [ "$got" = 0 ] || return 1
  ! signal 0
} 2>/dev/null

FOLDER=$1 UNIT=upkeel-job-${1##*/}
terminated=no child_status='' waited_after='' restarts=0
read -r child <"$FOLDER/child"
trap 'terminated=yes; if is_own "$child"; then kill -TERM "$child"; fi' TERM
trap : HUP INT
join_unit
# If this process has died before, the child that it had goes on.
while [ "$child" != $$ ] && is_own "$child"; do sleep 0.1; done
until is_going_down; do
  read_job
  if lacks_a_supervisor; then
    [ -z "$child_status" ] || [ $((restarts += 1)) -le $MOST_RESTARTS ] || break
    { note_child && become_supervisor; } &
  elif may_take_another; then
    waited_after=$job restarts=0
    { note_child && wait_for_the_next_job && become_supervisor; } &
  else
    break
  fi
  child=$!
  # A signal ends the wait early.
  while
    wait "$child"
    child_status=$?
    is_own "$child"
  do :; done
done
exec rm -rf "$FOLDER"
