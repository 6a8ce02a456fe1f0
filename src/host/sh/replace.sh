# shellcheck shell=sh
# The one way to replace something that runs: keep the old, install the new, watch that be ready, or else put the old back.
# A script defines these, and then calls `replace` or `put_previous_back`:
#   keep_old         copies what is to be replaced, and changes nothing that is in use
#   list_kept        calls `kept_as` for each file
#   install_new
#   start_new        dies unless the new one stays ready
#   clear_the_way    what must come before the files go back. It fails if a package stays new
#   start_previous   fails unless the previous one is ready
#   look             for `stays_ready`

# kept_as COPY PATH: the file is to be as COPY again. With an empty COPY, it is to be removed.
kept_as() { KEPT_FILES=$KEPT_FILES$1$NEWLINE$2$NEWLINE; }

# each_kept FUNCTION: calls it with COPY, PATH and the path of the file's spare.
each_kept() {
  unvisited=$KEPT_FILES
  while [ -n "$unvisited" ]; do
    kept_copy=${unvisited%%"$NEWLINE"*} unvisited=${unvisited#*"$NEWLINE"}
    kept_path=${unvisited%%"$NEWLINE"*} unvisited=${unvisited#*"$NEWLINE"}
    "$1" "$kept_copy" "$kept_path" "${kept_path%/*}/.${kept_path##*/}.upkeel-spare"
  done
}

# A spare lies beside its file, so that putting it back is a rename, which needs no room on the disk.
make_spare() {
  [ -n "$1" ] && [ -d "${2%/*}/" ] || return 0
  if same "$1" "$2" && ln -f "$2" "$3" 2>/dev/null; then return 0; fi
  copy_beside "$1" "$2" "$(stat -c %a "$1")" "$3" || die "cannot keep a spare of $2: $(disk_trouble "$2")"
}

drop_spare() { [ ! -e "$3" ] || rm -f "$3" || true; }

put_file_back() {
  if [ -z "$1" ]; then
    rm -f "$2"
  elif same "$1" "$2"; then
    return 0
  elif same "$1" "$3"; then
    move_into_place "$3" "$2"
  else
    (umask 022 && mkdir -p "${2%/*}/") && put_copy "$1" "$2"
  fi
}

# apart COMMAND...: runs it so that its failure ends nothing else, and leaves the job's cause as it is. Sets `status`.
apart() {
  (
    set -e
    IN_JOB=''
    "$@"
  )
  status=$?
}

try_file() {
  apart put_file_back "$@"
  [ $status -eq 0 ] || not_back="${not_back:+$not_back, }$2"
}

is_all_back() { [ -z "$not_back" ] && [ "$was_cleared" -eq 0 ]; }

# Fails unless all is back and running. Either way it says what it leaves.
undo() {
  set +e
  not_back=''
  doing "putting the previous $REPLACED back"
  apart clear_the_way
  was_cleared=$status
  each_kept try_file
  each_kept drop_spare
  apart start_previous
  if is_all_back && [ $status -eq 0 ]; then
    leaves "$ALL_IS_BACK"
    return 0
  fi
  if [ -n "$not_back" ]; then
    leaves "$not_back could NOT be put back"
  else
    leaves "the previous $REPLACED's files are back"
  fi
  [ $was_cleared -eq 0 ] || leaves "its package could NOT be put back"
  if [ $status -eq 0 ]; then leaves "$REPLACED is running"; else leaves "$REPLACED is NOT running"; fi
  return 1
}

# on_ending STATUS: however the script ends.
on_ending() {
  wind_up "$1"
  case $progress in
    keeping)
      each_kept drop_spare
      leaves "$REPLACED was not touched"
      ;;
    changing) undo ;;
    changed)
      each_kept drop_spare
      [ "$1" -eq 0 ] || leaves "the new $REPLACED is running"
      ;;
  esac
  exit "$1"
}

# begin NAME ALL_IS_BACK: the second is what to say once the previous one is back and running.
begin() {
  REPLACED=$1 ALL_IS_BACK=$2 progress=keeping KEPT_FILES=''
  trap 'on_ending $?' EXIT
}

# replace NAME ALL_IS_BACK. Never call it under `if`, `!`, `&&` or `||`.
replace() {
  begin "$@"
  trap 'on_ending 143' TERM
  keep_old
  list_kept
  each_kept make_spare
  progress=changing
  install_new
  start_new
  progress=changed
  each_kept drop_spare
}

# put_previous_back NAME ALL_IS_BACK: undoes what an earlier job has replaced, and ends the script.
put_previous_back() {
  refuse_to_stop
  begin "$@"
  list_kept
  trap - EXIT
  undo
  exit $?
}

# stays_ready SECONDS [PATIENCE]: succeeds once one start of the thing has been ready for that long.
# `look` succeeds if it is ready, and names this start in `instance`. It sets `hopeless` when there is no use in waiting.
stays_ready() {
  tick
  give_up_at=$((now + ${2:-864000} * 100)) watched='' hopeless=''
  while :; do
    if look; then
      tick
      [ "$instance" = "$watched" ] || watched=$instance ready_since=$now
      [ $((now - ready_since)) -lt $(($1 * 100)) ] || return 0
    fi
    tick
    [ -z "$hopeless" ] && [ "$now" -lt $give_up_at ] || return 1
    sleep 1
  done
}
