# shellcheck shell=sh
# The lock's generation, and the journals.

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
