# shellcheck shell=sh
# Replaces a file whole. Each write is checked here, since `set -e` does nothing in a function that is called under `if`.

# copy_beside SOURCE DESTINATION MODE COPY [link]: makes COPY, fit to be renamed to DESTINATION.
copy_beside() {
  rm -f "$4" || return 1
  # shellcheck disable=SC3013
  { [ -n "${5:-}" ] && [ ! "$1" -ef "$2" ] && ln "$1" "$4" 2>/dev/null; } || (umask 077 && cat "$1" >"$4") || return 1
  [ ! -e "$2" ] || chown --reference="$2" "$4" || return 1
  chmod "$3" "$4" && sync "$4"
}

# move_into_place COPY DESTINATION
move_into_place() {
  mv -f "$1" "$2" && sync "${2%/*}/" || return 1
  if has restorecon; then restorecon "$2" || true; fi
}

# put_in_place SOURCE DESTINATION MODE [CHECKSUM|link]: a running program keeps its old file.
# With a CHECKSUM to hold it to, or `link` if it has just been checked, the source is a staged file and need not be copied.
put_in_place() {
  [ -n "$2" ] || die "there is no telling where ${1##*/} goes"
  beside=${2%/*}/.${2##*/}.upkeel
  copy_beside "$1" "$2" "$3" "$beside" "${4:-}" || cannot_write "$2"
  if [ "${4:-link}" != link ] && [ "$(checksum "$beside")" != "$4" ]; then
    rm -f "$beside" "$1"
    die "the staged copy of ${2##*/} is damaged, and was removed"
  fi
  move_into_place "$beside" "$2" || cannot_write "$2"
}

cannot_write() {
  trouble=$(disk_trouble "$1")
  rm -f "$beside"
  die "cannot write $1: $trouble"
}

# put_copy SOURCE DESTINATION: with the source's mode.
put_copy() { put_in_place "$1" "$2" "$(stat -L -c %a "$1")"; }

# put_text TEXT DESTINATION MODE. The text is an argument, since a pipe would hide that its maker had failed.
put_text() { printf '%s' "$1" | put_in_place /dev/stdin "$2" "$3" || exit 1; }
