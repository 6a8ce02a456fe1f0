# shellcheck shell=sh
# usage: CHECKSUM DESTINATION MODE set|keep. With `keep`, the mode is only for a file that is new.

[ ! -d "$2" ] || die "$2 is a folder"
mode=$3
[ "$4" = set ] || [ ! -e "$2" ] || mode=$(stat -L -c %a "$2")
(umask 022 && mkdir -p "${2%/*}/")
put_in_place "$TOP/stage/$1" "$(readlink -f "$2")" "$mode" link
rm -f "$TOP/stage/$1"
