# shellcheck shell=sh

# put_in_place SOURCE DESTINATION MODE [CHECKSUM]: a running program keeps its old file.
put_in_place() {
  beside=${2%/*}/.${2##*/}.upkeel
  (umask 077 && cat "$1" >"$beside")
  if [ -n "${4:-}" ] && [ "$(checksum "$beside")" != "$4" ]; then
    rm -f "$beside" "$1"
    die "the staged copy of ${2##*/} is damaged, and was removed"
  fi
  [ ! -e "$2" ] || chown --reference="$2" "$beside"
  chmod "$3" "$beside"
  sync "$beside"
  mv -f "$beside" "$2"
  if command -v restorecon >/dev/null; then restorecon "$2" || true; fi
}
