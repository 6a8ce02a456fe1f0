# shellcheck shell=sh

# owner PATH: prints `apt NAME` or `dnf NAME` for a file of a package, and otherwise nothing. Fails if it cannot tell.
owner() {
  # On a system with a merged /usr, the package may know the file by its other path.
  for known in "$1" "${1#/usr}"; do
    # shellcheck disable=SC3013
    if [ ! "$known" -ef "$1" ] || [ -h "$known" ]; then continue; fi
    if has dpkg-query; then
      answer=$(dpkg-query -S "$known") || [ $? -eq 1 ] || return 1
      name=$(printf '%s\n' "$answer" | sed -n 's/^\([^ :]*\)[^ ]*: .*/\1/p') || return 1
      [ -z "$name" ] || { echo "apt $name" && return 0; }
    fi
    # Where rpm has no database, asking it would make one.
    has rpm || continue
    database=$(rpm --eval '%{_dbpath}') || return 1
    if [ -d "$database" ]; then
      name=$(rpm -qf --queryformat '%{NAME}' "$known") && echo "dnf $name" && return 0
      [ $? -eq 1 ] || return 1
    fi
  done 2>/dev/null
}

# find_manager PATH: sets `manager` to `apt`, `dnf` or nothing.
find_manager() {
  manager=$(owner "$1") || die "the package manager cannot say whether $1 is its own"
  manager=${manager%% *}
}
