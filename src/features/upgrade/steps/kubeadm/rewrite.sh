# shellcheck shell=sh
# usage: FILE_NAME CHECKSUM TEXT. Replaces a manifest with an equivalent one, unless it has changed since it was read.

file=$MANIFESTS/$1
[ "$(checksum "$file")" = "$2" ] || die "$file has changed since the plan was made"
put_text "$3" "$file" "$(stat -L -c %a "$file")"
say "rewrote $file without the fields that only repeat defaults"
