# shellcheck shell=sh disable=SC2034,SC2153
# Comes before the script under test. Each command that the script may run is a function that first calls `sweep_point`.
# A point is a command, the length of its arguments, and which time that is. Unlike a plain count, that is the same in
# every run, whichever part of a pipeline starts first.

sweep_point() {
  sweep_fails='' sweep_key=$*
  # A scratch folder may be named after the process.
  sweep_key=${sweep_key%%".$$."*}
  sweep_key=$1.${#sweep_key}
  if [ -z "$SWEEP_FAULT" ]; then
    sweep_room=$(command stat -f --printf '%f.%d.' / /var)
    printf '%s\t%s\t%.30s\n' "$sweep_key" "$sweep_room" "${2:-}" >>/run/sim/points
  elif [ "$sweep_key" = "$SWEEP_KEY" ]; then
    echo >>/run/sim/seen
    sweep_seen=0
    while read -r _; do sweep_seen=$((sweep_seen + 1)); done </run/sim/seen
    if [ $sweep_seen -ge "$SWEEP_TIME" ] && [ ! -e /run/sim/struck ]; then sweep_strike; fi
  fi
  # Whatever room the script makes, something else takes.
  if [ -e /run/sim/full ]; then
    for sweep_filler in /filler /var/filler; do
      while printf '%4096s' '' >>$sweep_filler; do :; done
    done 2>/dev/null
  fi
}

sweep_strike() {
  : >/run/sim/struck
  case $SWEEP_FAULT in
    fail) sweep_fails=yes ;;
    full) : >/run/sim/full ;;
    # The supervisor signals every process of a job.
    term) command kill -TERM 0 ;;
  esac
}
