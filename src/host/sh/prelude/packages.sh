# shellcheck shell=sh
# The holds on packages.

# Puts back the package holds that an installation lifted, however that ended.
restore_holds() {
  [ -e "$TOP/holds" ] || return 0
  while read -r manager name; do
    case $manager in
      apt) echo "$name hold" | dpkg --set-selections ;;
      dnf) dnf -q --disablerepo='*' versionlock delete "$name"; dnf -q --disablerepo='*' versionlock add "$name" ;;
    esac || return 1
  done <"$TOP/holds"
  rm -f "$TOP/holds"
}
