# shellcheck shell=sh

# put_in_place SOURCE DESTINATION MODE [CHECKSUM|link]: a running program keeps its old file.
# With a CHECKSUM to hold it to, or `link` if it has just been checked, the source is a staged file and need not be copied.
put_in_place() {
  beside=${2%/*}/.${2##*/}.upkeel
  rm -f "$beside"
  # shellcheck disable=SC3013
  { [ -n "${4:-}" ] && [ ! "$1" -ef "$2" ] && ln "$1" "$beside" 2>/dev/null; } || (umask 077 && cat "$1" >"$beside")
  if [ "${4:-link}" != link ] && [ "$(checksum "$beside")" != "$4" ]; then
    rm -f "$beside" "$1"
    die "the staged copy of ${2##*/} is damaged, and was removed"
  fi
  [ ! -e "$2" ] || chown --reference="$2" "$beside"
  chmod "$3" "$beside"
  sync "$beside"
  mv -f "$beside" "$2"
  sync "${2%/*}/"
  if command -v restorecon >/dev/null; then restorecon "$2" || true; fi
}
