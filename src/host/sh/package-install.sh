# shellcheck shell=sh
# Installs staged packages with no network, and keeps the ones that they replace.

# install_packages apt|dnf FOLDER
install_packages() {
  # A package manager that is ended half way leaves the host worse off than one that is waited for.
  (
    trap '' TERM
    # shellcheck disable=SC2030
    export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1
    status=0
    if [ "$1" = apt ]; then
      wait_for_dpkg
      restore_holds
      dpkg --get-selections | sed -n 's/^\([^[:space:]]*\)[[:space:]]*hold$/apt \1/p' | write "$TOP/holds"
      (umask 022 && dpkg --force-confdef --force-confold --force-hold --install "$2"/*.deb) || status=$?
    else
      restore_holds
      for file in "$2"/*.rpm; do
        name=$(rpm -qp --nosignature --queryformat '%{NAME}' "$file")
        if dnf -q --disablerepo='*' versionlock list 2>/dev/null | grep -qE "^$name-[0-9]|name: $name\$"; then echo "dnf $name"; fi
      done | write "$TOP/holds"
      signed=0
      [ ! -e "$2/signed" ] || signed=1
      (umask 022 && dnf -y --disablerepo='*' --disableplugin=versionlock "$(no_excludes)" \
        --setopt=localpkg_gpgcheck=$signed install "$2"/*.rpm) || status=$?
      # dpkg syncs the files that it installs, and rpm does not.
      sync -f /usr
    fi
    restore_holds
    exit $status
  )
}

# unattended-upgrades may be at work.
wait_for_dpkg() {
  tries=0
  until said=$(dpkg --set-selections 2>&1 </dev/null); do
    [ $tries -gt 0 ] || doing "waiting for another program to finish with dpkg"
    [ $((tries += 1)) -lt 240 ] || die "$said"
    sleep 1
  done
}

# Points the host at the repository that a staged package came from, so that its next patch release is found there.
move_repository() {
  mkdir -p "$TOP/stage"
  old_minor=$(minor_to_move "$1" "$2")
  repository_files "$1" | while read -r file; do
    per_minor_lines <"$file" | grep -F "/v1.$old_minor/" >/dev/null || continue
    moved "$old_minor" "$2" <"$file" >"$TOP/stage/repository.part"
    if ! same "$file" "$TOP/stage/repository.part"; then
      put_in_place "$TOP/stage/repository.part" "$(readlink -f "$file")" "$(stat -L -c %a "$file")"
      say "moved $file to v${2%.*}"
    fi
  done
  rm -f "$TOP/stage/repository.part"
}

# repack NAME FOLDER: makes a .deb of an installed package, whose repository may be long gone.
repack() {
  root=$2/root
  (umask 022 && mkdir -p "$root/DEBIAN")
  # Configuration files stay out, so that dpkg leaves them alone and still knows which have been edited.
  dpkg-query -W -f '${Conffiles}\n' "$1" | cut -d' ' -f2 >"$2/conffiles"
  dpkg-query -L "$1" | grep '^/[^.]' | grep -vxFf "$2/conffiles" |
    tar -chf - --no-recursion --ignore-failed-read -T - 2>/dev/null | tar -xpf - -C "$root"
  for file in $(dpkg-query --control-list "$1"); do
    dpkg-query --control-show "$1" "$file" >"$root/DEBIAN/$file"
    chmod 755 "$root/DEBIAN/$file"
  done
  dpkg-query -s "$1" | sed '/^Status:/d; /^Config-Version:/d; /^Conffiles:/d; /^ \/.* \([0-9a-f]\{32\}\|newconffile\)/d' >"$root/DEBIAN/control"
  dpkg-deb --nocheck -Znone --build "$root" "$2/$1.deb" >/dev/null 2>&1 || die "cannot keep a copy of the $1 package"
  rm -rf "$root" "$2/conffiles"
}

# keep_package apt|dnf NAME FOLDER
keep_package() {
  mkdir -p "$3/packages/$2"
  if [ "$1" = apt ]; then
    repack "$2" "$3/packages/$2"
  else
    for file in "$TOP"/stage/upgrade-"${HOP#before-}"/packages/previous/"$2"/*.rpm; do
      [ ! -f "$file" ] || cp "$file" "$3/packages/$2/"
    done
  fi
}
