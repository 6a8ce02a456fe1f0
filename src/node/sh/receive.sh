# shellcheck shell=sh

# receive CHECKSUM SIZE OFFSET SHARE: takes a file's bytes from OFFSET on, and gives it its name once they are right.
# A part of less than SIZE is kept for the next try. With SHARE `yes`, the relay may pass it on while it arrives.
receive() {
  part=$TOP/stage/$1.part
  make_top
  mkdir -p "$TOP/stage"
  # Each byte is written at its own place, so a receiver whose connection died unnoticed can do no harm.
  exec 5<>"$part"
  dd bs=1 seek="$3" count=0 conv=notrunc status=none >&5
  [ "$4" = no ] || { mkdir -p "$TOP/relay" && ln -f "$part" "$TOP/relay/$1"; }
  sum=$({ head -c "$3" "$part" && tee /dev/fd/4 >&5 || echo unwritten; } 4>&1 | digest)
  exec 5>&-
  if [ "$sum" = "$1" ]; then
    [ -e "$part" ] || [ ! -e "$TOP/stage/$1" ] || return 0
    [ "$2" -eq 0 ] || truncate -s "$2" "$part"
    chmod 700 "$part"
    mv -f "$part" "$TOP/stage/$1"
  elif [ "$(stat -c %s "$part")" -lt "$2" ]; then
    die "only part of it arrived"
  else
    rm -f "$part"
    die "what arrived does not match its checksum; was the file changed meanwhile?"
  fi
}
