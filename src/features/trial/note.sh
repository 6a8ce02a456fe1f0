# shellcheck shell=sh
# usage: GENERATION TIME. Notes when an API server last wrote the default RBAC, unless this trial has noted that.

fence "$1"
record=$TOP/trial/record
[ ! -e "$record" ] || [ -n "$(value "$record" defaults)" ] || append "$record" "defaults=$2" || die "$(disk_trouble "$record")"
