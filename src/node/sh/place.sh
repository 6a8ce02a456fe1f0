# shellcheck shell=sh

# put_in_place SOURCE DESTINATION MODE [CHECKSUM|link]: a running program keeps its old file.
# `link` is for a source that has just been checked and will not be used again, so that it need not be copied.
put_in_place() {
  beside=${2%/*}/.${2##*/}.upkeel
  rm -f "$beside"
  { [ "${4:-}" = link ] && ln "$1" "$beside" 2>/dev/null; } || (umask 077 && cat "$1" >"$beside")
  if [ "${4:-link}" != link ] && [ "$(checksum "$beside")" != "$4" ]; then
    rm -f "$beside" "$1"
    die "the staged copy of ${2##*/} is damaged, and was removed"
  fi
  [ ! -e "$2" ] || chown --reference="$2" "$beside"
  chmod "$3" "$beside"
  sync "$beside"
  mv -f "$beside" "$2"
  if command -v restorecon >/dev/null; then restorecon "$2" || true; fi
}
