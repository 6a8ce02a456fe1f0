# shellcheck shell=sh

# owner PATH: prints `apt NAME` or `dnf NAME` for a file of a package, and otherwise nothing.
owner() {
  # On a system with a merged /usr, the package may know the file by its other path.
  for known in "$1" "${1#/usr}"; do
    [ "$(readlink -f "$known")" = "$1" ] || continue
    if name=$(dpkg-query -S "$known" | sed -n 's/^\([^ :]*\)[^ ]*: .*/\1/p' | grep .); then
      echo "apt $name"
    elif name=$(rpm -qf --queryformat '%{NAME}' "$known"); then
      echo "dnf $name"
    else
      continue
    fi
    return $?
  done 2>/dev/null
}
