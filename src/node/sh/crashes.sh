# shellcheck shell=sh
# usage: SECONDS. Prints each control-plane component whose container has ended within that time, and why.

since=$(($(date +%s) - $1))
for component in $COMPONENTS; do
  # A pod's logs are numbered by restart, so the one before the newest is of a container that ended.
  # shellcheck disable=SC2012
  newest=$(ls -t /var/log/pods/kube-system_"$component"-*/"$component"/*.log 2>/dev/null | sed -n 1p)
  number=$(basename "$newest" .log)
  case $number in '' | *[!0-9]*) continue ;; esac
  ended=${newest%/*}/$((number - 1)).log
  if [ -f "$ended" ] && [ "$(stat -c %Y "$ended")" -ge $since ]; then echo "$component $(last_words "$ended")"; fi
done
