# shellcheck shell=sh
# The way from the real host into the sealed copy that a job holds.
#   JOB wanted          keeps the copy alive, and prints `sealed` once it can be entered
#   JOB enough          has the job end it
#   JOB run PROGRAM     runs the text inside
#   JOB tunnel PROGRAM  runs the text on the copy's network, with this script's input

live=$LIVE_JOBS/$1
is_sealed() { { read -r holder <"$live/holder" && [ "$(cat "/proc/$holder/root/run/upkeel-copy/sealed")" = "$1" ]; } 2>/dev/null; }

case $2 in
  wanted | enough)
    touch "$live/$2" 2>/dev/null || true
    if is_sealed "$1"; then echo sealed; fi
    ;;
  run)
    is_sealed "$1" || die "the copy has gone"
    printf '%s' "$3" | nsenter --target "$holder" --mount --net "--pid=/proc/$holder/ns/pid_for_children" /bin/sh
    ;;
  tunnel)
    is_sealed "$1" || { echo "the copy has gone" && exit 0; }
    # The real API server has the same address and certificate, so the network is checked from the inside too.
    # shellcheck disable=SC2016
    exec nsenter --target "$holder" --net /bin/sh -c 'ip link show upkeel-copy >/dev/null && eval "$1"' tunnel "$3"
    ;;
esac
