# shellcheck shell=sh
# usage: GENERATION TEXT. Replaces this control plane's list of the hosts that were removed.

fence "$1"
printf '%s\n' "$2" | write "$TOP/removed"
