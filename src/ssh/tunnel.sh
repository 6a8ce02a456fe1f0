# shellcheck shell=sh
# usage: ADDRESS PORT. Joins standard input and output to a TCP port, for a host whose sshd does not forward.
# It first prints one line: `open`, or why not.

if command -v bash >/dev/null; then
  # shellcheck disable=SC2016
  exec bash -c '
    { command exec 3<>"/dev/tcp/$1/$2"; } 2>/dev/null || { echo "nothing is listening"; exit 0; }
    echo open
    exec 4<&0
    { cat <&4 >&3; kill $$; } >/dev/null 2>&1 &
    exec cat <&3' tunnel "$1" "$2"
elif command -v nc >/dev/null; then
  echo open
  exec nc "$1" "$2"
fi
echo "sshd does not forward, and the host has neither bash nor nc"
