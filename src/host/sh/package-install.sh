# shellcheck shell=sh
# Installs staged packages with no network, and keeps the ones that they replace.

# install_packages apt|dnf FOLDER
install_packages() {
  # A package manager that is ended half way leaves the host worse off than one that is waited for.
  (
    refuse_to_stop
    # shellcheck disable=SC2030
    export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1
    status=0
    [ "$1" != apt ] || wait_for_dpkg
    restore_holds || exit 1
    holds=$(list_holds "$@") || die "the packages' holds cannot be read"
    [ -z "$holds" ] || echo "$holds" | write "$TOP/holds" || exit 1
    if [ "$1" = apt ]; then
      (umask 022 && dpkg --force-confdef --force-confold --force-hold --install "$2"/*.deb 7<&-) || status=$?
    else
      signed=0
      [ ! -e "$2/signed" ] || signed=1
      (umask 022 && dnf -y --disablerepo='*' --disableplugin=versionlock "$(no_excludes)" \
        --setopt=localpkg_gpgcheck=$signed install "$2"/*.rpm 7<&-) || status=$?
      # dpkg syncs the files that it installs, and rpm does not.
      sync -f /usr || status=$?
    fi
    restore_holds || exit 1
    exit $status
  )
}

# list_holds apt|dnf FOLDER: prints the holds that installing would lift, as `restore_holds` reads them.
list_holds() {
  if [ "$1" = apt ]; then
    selections=$(dpkg --get-selections) || return 1
    printf '%s\n' "$selections" | sed -n 's/^\([^[:space:]]*\)[[:space:]]*hold$/apt \1/p'
    return $?
  fi
  # Without the plugin, dnf has no such command.
  locks=$(dnf -q --disablerepo='*' versionlock list 2>/dev/null) || [ $? -le 2 ] || return 1
  for file in "$2"/*.rpm; do
    name=$(rpm -qp --nosignature --queryformat '%{NAME}' "$file") || return 1
    if printf '%s\n' "$locks" | grep -E "^$name-[0-9]|name: $name\$" >/dev/null; then echo "dnf $name"; else [ $? -eq 1 ] || return 1; fi
  done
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
  [ -n "$old_minor" ] || return 0
  repository_files "$1" | while read -r file; do
    moved "$old_minor" "$2" <"$file" >"$TOP/stage/repository.part"
    lines=$(per_minor_lines <"$file")
    case $lines in *"/v1.$old_minor/"*) ;; *) continue ;; esac
    put_in_place "$TOP/stage/repository.part" "$(readlink -f "$file")" "$(stat -L -c %a "$file")"
    say "moved $file to v${2%.*}"
  done
  rm -f "$TOP/stage/repository.part"
}

# repack NAME FOLDER: makes a .deb of an installed package, whose repository may be long gone.
repack() {
  root=$2/root
  (umask 022 && mkdir -p "$root/DEBIAN")
  # Configuration files stay out, so that dpkg leaves them alone and still knows which have been edited.
  # Each list goes through a file, as a pipe would hide a failure, and the package would then lack its files.
  dpkg-query -W -f '${Conffiles}\n' "$1" >"$2/said"
  cut -d' ' -f2 "$2/said" >"$2/conffiles"
  dpkg-query -L "$1" >"$2/said"
  sed -n '/^\/[^.]/p' "$2/said" >"$2/listed"
  grep -vxFf "$2/conffiles" "$2/listed" >"$2/said" || [ $? -eq 1 ]
  tar -chf "$2/files.tar" --no-recursion --ignore-failed-read -T "$2/said" 2>/dev/null
  tar -xpf "$2/files.tar" -C "$root"
  rm "$2/files.tar"
  scripts=$(dpkg-query --control-list "$1")
  for file in $scripts; do
    dpkg-query --control-show "$1" "$file" >"$root/DEBIAN/$file"
    chmod 755 "$root/DEBIAN/$file"
  done
  dpkg-query -s "$1" >"$2/said"
  sed '/^Status:/d; /^Config-Version:/d; /^Conffiles:/d; /^ \/.* \([0-9a-f]\{32\}\|newconffile\)/d' "$2/said" >"$root/DEBIAN/control"
  dpkg-deb --nocheck -Znone --build "$root" "$2/$1.deb" >/dev/null 2>&1 || die "cannot keep a copy of the $1 package"
  rm -rf "$root" "$2/conffiles" "$2/said" "$2/listed"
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
