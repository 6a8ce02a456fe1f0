# shellcheck shell=sh
# usage: OWN_WORDS FILE... Prints a checksum of each file, and of those that it names, which two control planes share unless
# they are set up differently. OWN_WORDS is the host's names and addresses, one on a line.

# Only whole words, since the address 10.0.0.10 is the start of 10.0.0.100.
own=$(printf '%s\n' "$1" | sed '/^$/d; s/[].[*^$/\\]/\\&/g; s/.*/s\/\\b&\\b\/HOST\/g/')
shift

# Each host has keys and certificates of its own.
shared_text() { sed -e '/-----BEGIN/,/-----END/{/-----/!d;}' -e 's/-data: .\+/-data:/' -e "$own" "$1"; }

describe() {
  if [ -f "$1" ]; then echo "$1 $(shared_text "$1" | digest)"; elif [ -e "$1" ]; then echo "$1 other"; else echo "$1 none"; fi
}

for file; do
  describe "$file"
  [ -f "$file" ] || continue
  shared_text "$file" | grep -IoE ': *["'\'']?/(etc|srv|opt|usr|var)/[^"'\'' ,}]+' | sed 's,^[^/]*,,' | sort -u | while read -r named; do
    describe "$named"
  done
done | sed -e "$own"
