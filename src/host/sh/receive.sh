# shellcheck shell=sh

# The part that this receiver has opened, whatever has become of its name.
OWN_PART=/dev/fd/3

# store OFFSET: writes standard input to descriptor 5, and prints the checksum of the whole part.
store() {
  if has python3; then
    # One process with large reads takes half the CPU of tee and a hash, and lets the disk write meanwhile.
    python3 -IS -c 'import fcntl, hashlib, os, sys
sum, at, flushed = hashlib.sha256(), 0, int(sys.argv[1])
try: fcntl.fcntl(0, 1031, 1 << 20)  # F_SETPIPE_SZ
except OSError: pass
while at < flushed:
    chunk = os.pread(5, min(1 << 20, flushed - at), at) or sys.exit("it has shrunk")
    sum.update(chunk); at += len(chunk)
buffer = memoryview(bytearray(1 << 20))
with open(5, "wb") as part:
    while True:
        chunk = buffer[:os.readv(0, [buffer])]
        if not chunk: break
        part.write(chunk); part.flush(); sum.update(chunk); at += len(chunk)
        if at - flushed > 128 << 20: os.posix_fadvise(5, flushed, at - flushed, os.POSIX_FADV_DONTNEED); flushed = at
print(sum.hexdigest())' "$1" || echo unwritten
  else
    { head -c "$1" $OWN_PART && tee /dev/fd/4 >&5 || echo unwritten; } 4>&1 | digest
  fi
}

# name_part SIZE: gives the file that this receiver has checked its name. By now the part may be another receiver's file,
# or another may have this one open, and then it could not be run. In both cases it is copied.
name_part() {
  exec 6<"$TOP/stage"
  flock 6
  checked=$part
  # shellcheck disable=SC3013
  if [ ! "$part" -ef $OWN_PART ] || ! flock --nonblock "$part" true; then
    checked=$whole.copy.part
    cat $OWN_PART >"$checked"
    rm -f "$part"
  fi
  [ "$1" -eq 0 ] || truncate -s "$1" "$checked"
  chmod 700 "$checked"
  mv -f "$checked" "$whole"
  exec 6<&-
}

# receive CHECKSUM SIZE OFFSET SHARE: takes a file's bytes from OFFSET on, and gives it its name once they are right.
# A part of less than SIZE is kept for the next try. With SHARE `yes`, the relay may pass it on while it arrives.
receive() {
  whole=$TOP/stage/$1 part=$TOP/stage/$1.part
  make_top
  mkdir -p "$TOP/stage"
  # Each byte is written at its own place, so another receiver, such as one whose connection died unnoticed, does no harm.
  exec 6<"$TOP/stage"
  flock 6
  exec 5<>"$part"
  exec 3<"$part"
  flock --shared 5
  [ "$4" = no ] || { mkdir -p "$TOP/relay" && ln -f "$part" "$TOP/relay/$1"; }
  exec 6<&-
  dd bs=1 seek="$3" count=0 conv=notrunc status=none >&5
  sum=$(store "$3")
  exec 5>&-
  if [ "$sum" = "$1" ]; then
    name_part "$2"
  elif [ -e "$whole" ] && [ "$(checksum "$whole")" = "$1" ]; then
    # Another receiver has finished what this one was to go on with.
    rm -f "$part"
  elif is_full "$part"; then
    die "cannot store it: $(disk_trouble "$part")"
  elif [ "$(stat -L -c %s $OWN_PART)" -lt "$2" ]; then
    die "only part of it arrived"
  else
    rm -f "$part"
    die "what arrived does not match its checksum; was the file changed meanwhile?"
  fi
}
