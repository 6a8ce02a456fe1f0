# shellcheck shell=sh
# Kubernetes has a package repository for each minor release, as in .../stable:/v1.33/deb/.

# repository_files apt|dnf
repository_files() {
  case $1 in
    apt) set -- /etc/apt/sources.list /etc/apt/sources.list.d/*.list /etc/apt/sources.list.d/*.sources ;;
    dnf) set -- /etc/yum.repos.d/*.repo ;;
  esac
  for file; do [ ! -f "$file" ] || echo "$file"; done
}

# Goes through a file by its entries: dnf's sections, or apt's paragraphs. It prints each per-minor line that is in use,
# or, given `from` and `to`, the whole file with those of one release moved.
# CRI-O's repositories are named in the same way, and are not upkeel's to move.
# shellcheck disable=SC2016
ENTRIES='
  function flush(  number, line, is_ours) {
    for (number = 1; number <= count; number++) {
      line = lines[number]
      is_ours = !disabled && line !~ /^[ \t]*[#;]|cri-o/
      if (from != "") {
        if (is_ours) { gsub("/v1[.]" from "/deb", "/v1." to "/deb", line); gsub("/v1[.]" from "/rpm", "/v1." to "/rpm", line) }
        print line
      } else if (is_ours && line ~ /^[^#]*\/v1\.[0-9]+\/(deb|rpm)/) print line
    }
    count = disabled = 0
  }
  /^\[/ { flush(); has_sections = 1 }
  /^[ \t\r]*$/ && !has_sections { flush() }
  tolower($0) ~ /^enabled[ \t]*[:=][ \t]*(no|false|off|0|without|disable)/ { disabled = 1 }
  { lines[++count] = $0 }
  END { flush() }'

per_minor_lines() { awk "$ENTRIES"; }

minor_of() {
  set -- "${1#*.}"
  echo "${1%%.*}"
}

# minor_to_move apt|dnf VERSION: the number of the release whose repository is to become that version's, or nothing.
# Only one is moved, or two entries with different keys would come to name one address. It is the newest that is older.
minor_to_move() {
  wanted_minor=$(minor_of "$2")
  lines=$(repository_files "$1" | while read -r list; do per_minor_lines <"$list" || exit 1; done) || return 1
  listed=$(printf '%s\n' "$lines" | sed -E 's,.*/v1\.([0-9]+)/(deb|rpm).*,\1,') || return 1
  listed=$(printf '%s\n' "$listed" | sort -n) || return 1
  chosen=
  for minor in $listed; do
    [ "$minor" != "$wanted_minor" ] || return 0
    if [ -z "$chosen" ] || [ "$minor" -lt "$wanted_minor" ]; then chosen=$minor; fi
  done
  echo "$chosen"
}

# moved MINOR VERSION: standard input, with that release's repository made the version's.
moved() {
  if [ -n "$1" ] && [ -n "$2" ]; then awk -v from="$1" -v to="$(minor_of "$2")" "$ENTRIES"; else cat; fi
}

is_dnf5() { dnf --version 2>&1 | grep dnf5 >/dev/null; }

# The option that makes dnf see excluded packages.
no_excludes() { if is_dnf5; then echo '--setopt=disable_excludes=*'; else echo --setopt=disable_excludes=all; fi; }
