# shellcheck shell=sh
# usage: COMMAND. Repeats it until it succeeds, and prints its output only when that changes.

shown=
until said=$(eval "$1" 2>&1); do
  [ "$said" = "$shown" ] || printf '%s\n' "$said"
  shown=$said
  sleep 1
done
