# shellcheck shell=sh
# Reads, writes and compares files.

# get FILE KEY: sets `got` to the value of a KEY=VALUE line. It starts no process, since a fleet runs thousands of jobs.
get() {
  got=
  while IFS= read -r entry; do
    case $entry in "$2="*) got=${entry#*=} ;; esac
  done <"$1"
}

# As `get`, but it prints the value, and the file may be missing.
value() {
  [ -r "$1" ] || return 0
  get "$1" "$2"
  printf '%s\n' "$got"
}

# stamp_of FILE: changes with every write to it, even one that puts the same text back.
stamp_of() { stat -c %i.%Z "$1" 2>/dev/null || echo gone; }

size_of() { stat -c %s "$1" 2>/dev/null || echo 0; }

# disk_of PATH COLUMN: what df says of the file system that the path is on, or would be.
disk_of() (
  existing=$1
  while [ ! -e "$existing" ]; do existing=$(dirname "$existing"); done
  df -k --output="$2" "$existing" | sed -n '2s/^ *//p'
)

# Some file systems refuse to write while they still show a few blocks as free.
is_full() { [ "$(disk_of "$1" avail)" -lt 1024 ] || { [ "$(disk_of "$1" iavail)" = 0 ] && [ "$(disk_of "$1" itotal)" != 0 ]; }; }

# disk_trouble PATH: prints why a write there has failed.
disk_trouble() {
  if is_full "$1"; then
    echo "the disk at $(disk_of "$1" target) is full"
  else
    echo "the disk at $(disk_of "$1" target) refused a write"
  fi
}

# Writes standard input to a file that is either whole or absent, even after a power cut.
try_write() {
  { cat >"$1.part" && sync "$1.part" && mv -f "$1.part" "$1"; } 2>/dev/null && return 0
  rm -f "$1.part"
  return 1
}

write() { try_write "$1" || die "cannot write $1: $(disk_trouble "$1")"; }

# The SHA-256 of standard input. OpenSSL, which Python uses too, can be six times as fast as coreutils.
digest() {
  if has openssl; then
    digested=$(openssl dgst -sha256 -r)
  elif has python3; then
    digested=$(python3 -IS -c 'import hashlib, os
sum = hashlib.sha256()
for chunk in iter(lambda: os.read(0, 1 << 20), b""): sum.update(chunk)
print(sum.hexdigest())')
  else
    digested=$(sha256sum)
  fi || return 1
  echo "${digested%% *}"
}

checksum() { digest <"$1"; }

# same FILE FILE: fails also if that cannot be told.
same() {
  [ -e "$1" ] && [ -e "$2" ] || return 1
  # shellcheck disable=SC3013
  [ "$1" -ef "$2" ] || { first_sum=$(checksum "$1") && [ "$first_sum" = "$(checksum "$2")" ]; }
}

# has_files FOLDER
has_files() {
  set -- "$1"/*
  [ -e "$1" ]
}
