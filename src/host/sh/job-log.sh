# shellcheck shell=sh
# The pump, which copies a job's output from a pipe to its log, in memory and on disk.
# The command never writes to a file itself, so it cannot meet a full disk through its output.

# The log keeps this much of the output's start, and as much of its end.
KEPT_MIB=1
KEPT_BYTES=$((KEPT_MIB << 20))
# Typed lines from between the two are kept as well, up to this much.
TYPED_BYTES=$((256 << 10))
TYPED='upkeel\[[a-z]+\]: '

typed_lines() {
  (
    # grep holds a whole line in memory. It gives up on a huge one, and the next grep reads on from there.
    # shellcheck disable=SC3045
    ulimit -v 65536
    while grep -aoE --line-buffered "$TYPED.*"; [ $? -eq 2 ]; do :; done
    cat >/dev/null
  ) | {
    stdbuf -o0 head -c $TYPED_BYTES
    cat >/dev/null
  }
}

# Sends typed lines to descriptor 3 as they come. At the end it says there how much is left out, and prints the rest.
# uutils' tail keeps too much of a pipe whose writes vary in size. With dd's even ones, that is at most twice as much.
keep_end() {
  {
    total=$({ tee /dev/fd/4 /dev/fd/5 | typed_lines >&3; } 5>&1 | wc -c)
    [ "$total" -le $KEPT_BYTES ] ||
      notice "$(numfmt --to=iec-i --round=nearest --suffix=B $((total - KEPT_BYTES))) of output is left out here" >&3
  } 4>&1 | dd ibs=64K obs=4K status=none | tail -c $KEPT_BYTES | sed -E "/^$TYPED/d; s/$TYPED.*//"
}

# cap BYTES: copies that many as they come, and the end of whatever follows.
cap() {
  stdbuf -o0 head -c "$1" || return $?
  next_byte=$(od -An -N1 -to1)
  [ -n "$next_byte" ] || return 0
  exec 3>&1
  {
    # The line that crosses the limit is finished first, since it may be a typed one.
    { printf '%b' "\\0${next_byte# }" && stdbuf -o0 head -c 4096; } | {
      IFS= read -r line
      printf '%s\n' "$line" >&3
      notice "the output has passed $KEPT_MIB MiB; the last $KEPT_MIB MiB of the rest is shown when the step ends" >&3
      cat
    }
    cat
  } | keep_end
}

# catch_up_log COPY: adds what that copy lacks of the longer one. Fails if there is no room for it.
catch_up_log() {
  find_log "$JOB"
  [ "$log" != "$1" ] && [ -s "$log" ] || return 0
  copied=$(size_of "$1")
  tail -c "+$((copied + 1))" "$log" >>"$1"
} 2>/dev/null

# start_pump BYTES COPY...: sets `pump`. Standard error must be the job's pipe. Descriptor 7 marks the pump's readers.
# tee drops a copy that it cannot write and goes on with the other, so each copy is always the start of the whole.
start_pump() {
  {
    trap '' HUP INT TERM
    exec </dev/fd/2 7<&0 2>/dev/null
    cap "$1"
  } | {
    trap '' HUP INT TERM
    shift
    exec tee -a "$@" >/dev/null 2>&1
  } &
  pump=$!
  remember pump $pump
}

end_readers() {
  while read -r pid; do
    # shellcheck disable=SC3013
    if [ "/proc/$pid/fd/7" -ef "$LIVE/output" ]; then kill -KILL "$pid" 2>/dev/null; fi
  done <"$PROCESSES"
}

# The command holds both ends of the pipe, so without a pump it gets no SIGPIPE, and at worst waits.
keep_pump_alive() {
  is_alive "$pump" && return 0
  end_readers
  set --
  for copy in "$LIVE/log" "$JOB/log"; do
    if catch_up_log "$copy"; then set -- "$@" "$copy"; fi
  done
  room=$((KEPT_BYTES - $(size_of "$log")))
  start_pump $((room > 0 ? room : 0)) "$@"
}

# Waits until all the output is in the log. Nothing can be added to the log afterwards.
close_log() {
  keep_pump_alive
  exec >/dev/null 2>&1
  tick
  last_moment=$((now + 500))
  while is_alive "$pump" && [ "$now" -lt $last_moment ]; do
    sleep 0.005
    tick
  done
  is_alive "$pump" || return 0
  # A process has left the unit with the pipe open. What it prints from now on is dropped, so that it never blocks.
  exec 3<>"$LIVE/output"
  exec 4<"$LIVE/output" 3>&-
  cat <&4 &
  end_readers
  while is_alive "$pump"; do nap; done
}
