# shellcheck shell=sh
# What replace.sh needs to give a host the files that stage.sh has left. It is given these:
#   work       the journal's name
#   files      a line of `CHECKSUM PATH` for each file, with the checksum that the plan saw, or `-` for any
#   outdated   a line for each record of the kubelet's that neither its new settings nor its old ones could use
: "${work?} ${files?} ${outdated?}"

next=$TOP/stage/$work/next kept=$TOP/stage/$work/kept

# each_line TEXT FUNCTION
each_line() {
  unread=$1
  while [ -n "$unread" ]; do
    one_line=${unread%%"$NEWLINE"*} unread=${unread#*"$NEWLINE"}
    "$2" "$one_line"
  done
}

keep_one() {
  planned=${1%% *} live=${1#* }
  [ -s "$next/${live##*/}" ] || die "the next ${live##*/} has not been staged"
  present=$(checksum "$live")
  [ "$planned" = - ] || [ "$present" = "$planned" ] || die "$live has changed since the plan was made"
  put_copy "$live" "$kept/${live##*/}"
}

list_one() { kept_as "$kept/${1##*/}" "${1#* }"; }

list_outdated() { kept_as '' "$1"; }

install_one() {
  mode=$(stat -L -c %a "${1#* }")
  put_in_place "$next/${1##*/}" "${1#* }" "$mode"
}

remove_outdated() { rm -f "$1"; }

keep_old() {
  mkdir -p "$kept"
  each_line "$files" keep_one
}

list_kept() {
  each_line "$files" list_one
  each_line "$outdated" list_outdated
}

install_files() {
  each_line "$files" install_one
  each_line "$outdated" remove_outdated
}
