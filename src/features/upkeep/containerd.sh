# shellcheck shell=sh
# Gets a new containerd ready, and tries it out. It changes nothing that is in use.
#   describe                                     prints `KEY VALUE` lines
#   stage WORK VERSION FROM [KIND NAME CHECKSUM]...
#       FROM is `files`, or `packages` to have the package manager supply containerd.
#       KIND is `program`, `archive` or `package`. With no package among them, the repository is asked.
#   try WORK old|new CONFIGURATION               prints `KEY VALUE` lines
# The staged folder has `bin` for programs to install as files, `packages`, and `unpacked` for the packages' programs.

mode=$1
examine_containerd
read_containerd_config
package=$(owner "$(unit_program)")
manager=${package%% *} package=${package#* }

# take_programs FROM TO: moves containerd's programs out of a tree, and removes that.
take_programs() {
  find "$1" -type f -perm -u+x \( -name containerd -o -name ctr -o -name 'containerd-shim*' -o -name runc \) \
    -exec mv -f -t "$2" {} +
  rm -rf "$1"
}

# Fills `packages`, and for dnf `previous` with the installed ones.
gather_packages() {
  make_view as-it-is
  if [ -n "$(ls "$part/packages")" ]; then
    open_view as-it-is
    # An air-gapped host has no repository to ask, and needs none if the bundle is complete.
    { [ "$manager" = dnf ] && in_view --disablerepo='*' --setopt=tsflags=test install "$part"/packages/* >/dev/null 2>&1; } ||
      gather "$part/packages" "$part"/packages/*
  else
    wanted=$(offered "$package")
    runc=$(owner "$(in_use runc)" | sed -n "s/^$manager //p")
    [ "$runc" != "$package" ] && [ ! -e "$part/bin/runc" ] || runc=
    if [ "$manager" = dnf ] && [ -n "$runc" ]; then dnf_download "$part/packages" upgrade "$runc"; fi
    [ "$manager" = apt ] || runc=
    gather "$part/packages" "$wanted" ${runc:+"$runc"}
    if [ "$manager" = dnf ] && rpm -qp --nosignature --queryformat '%{RSAHEADER}' "$part/packages/$package"-[0-9]* | grep -v '(none)' >/dev/null; then
      : >"$part/packages/signed"
    fi
  fi
  for file in "$part"/packages/*.deb "$part"/packages/*.rpm; do
    [ -f "$file" ] || continue
    mkdir "$part/tree"
    case $file in
      *.deb) dpkg-deb --extract "$file" "$part/tree" ;;
      *) rpm2archive - <"$file" | tar -xzf - -C "$part/tree"
        name=$(rpm -qp --nosignature --queryformat '%{NAME}' "$file")
        ! rpm -q "$name" >/dev/null || dnf_download "$part/previous" reinstall "$name" ||
          die "the installed $name package is in no repository, so it could not be put back" ;;
    esac
    take_programs "$part/tree" "$part/unpacked"
  done
}

# stage FROM [KIND NAME CHECKSUM]...
stage() {
  part=$staged.part from=$1
  rm -rf "$part" "$staged"
  mkdir -p "$part/bin" "$part/packages" "$part/unpacked"
  echo "$version $*" >"$part/made-from"
  shift
  while [ $# -gt 0 ]; do
    case $1 in
      program) ln -f "$TOP/stage/$3" "$part/bin/$2" && chmod u+x "$part/bin/$2" ;;
      package) ln "$TOP/stage/$3" "$part/packages/$2" ;;
      archive) mkdir "$part/tree" && tar -xzf "$TOP/stage/$3" --no-same-owner -C "$part/tree" && take_programs "$part/tree" "$part/bin" ;;
    esac || die "$2 could not be unpacked"
    shift 3
  done
  [ "$from" = files ] || gather_packages >&2
  sync -f "$part"
  mv "$part" "$staged"
}

# staged_program NAME
staged_program() { for file in "$staged/bin/$1" "$staged/unpacked/$1"; do [ ! -f "$file" ] || { echo "$file" && break; }; done; }

check_programs() {
  [ -n "$(staged_program containerd)" ] || die "there is no containerd program in what was given"
  [ -n "$(staged_program containerd-shim-runc-v2)" ] || die "containerd-shim-runc-v2 must come with containerd, and does not"
  for question in "containerd --version" "ctr --version" "containerd-shim-runc-v2 -v" "runc --version"; do
    name=${question% *}
    file=$(staged_program "$name")
    [ -n "$file" ] || continue
    said=$(ask "$file" "${question#* }" 2>&1) || die "the new $name does not run here: $(echo "$said" | sed -n "1s,$file: ,,;1p")"
    echo "$name $(echo "$said" | sed -n 1p)"
    [ ! -e "$staged/bin/$name" ] || would_be_used "$name" ||
      die "containerd would go on running $(in_use "$name"), which upkeel may not replace"
  done
}

# usage: PROGRAM CONFIGURATION OUTPUT. Runs where it can write only to that and a /run of its own, and
# has neither a network nor devices.
# shellcheck disable=SC2016
TRIAL='exec >"$3"
cp "$1" /run/containerd-on-trial && chmod 700 /run/containerd-on-trial && set -- /run/containerd-on-trial --config "$2"
{ "$@" config migrate || "$@" config dump; } >/run/settings 2>/run/log || { echo "refusal $(tail -n 1 /run/log)"; exit 0; }
echo "settings $(base64 </run/settings | tr -d "\n")"
"$@" --root /run/root --state /run/state --address /run/socket >/run/log 2>&1 &
until [ -S /run/socket ] || ! kill -0 $! 2>/dev/null; do sleep 0.1; done
[ ! -S /run/socket ] || ctr --address /run/socket plugins ls | sed "s/^/plugin /"
grep -E "^containerd.*: |level=fatal|failed to load plugin.*cri" /run/log | sed "s/^/complaint /"'

# try PROGRAM CONFIGURATION. An import is relative to the file, so the text is shown in the real one's place.
try() {
  printf '%s' "$2" >"$staged/config.toml"
  # As an argument, its variables would be systemd's.
  printf '%s\n' "$TRIAL" >"$staged/trial.sh"
  # SELinux may keep the unit from a pipe of this session's.
  said=$staged/said
  (umask 077 && : >"$said")
  if [ -e "$config" ]; then
    set -- --property="BindReadOnlyPaths=$staged/config.toml:$config" /bin/sh "$staged/trial.sh" "$1" "$config"
  else
    set -- /bin/sh "$staged/trial.sh" "$1" "$staged/config.toml"
  fi
  systemd-run --quiet --wait --collect --description="upkeel's trial of containerd" --setenv=PATH="$PATH" \
    --property=ProtectSystem=strict --property=ProtectControlGroups=yes --property=ProtectKernelModules=yes \
    --property=ProtectKernelTunables=yes --property=PrivateDevices=yes --property=PrivateNetwork=yes \
    --property=TemporaryFileSystem=/run --property=RuntimeMaxSec=60 --property="ReadWritePaths=$said" \
    "$@" "$said" </dev/null || true
  cat "$said"
}

case $mode in
  describe)
    echo "program $(unit_program)"
    echo "manager $manager"
    echo "file $config"
    [ ! -e "$config" ] || encoded text <"$config"
    echo "settings $(printf '%s' "$CONFIG $daemon_path" | digest)"
    ;;
  stage)
    staged=$TOP/stage/$2/runtime version=$3
    shift 3
    make_top
    [ "$(cat "$staged/made-from" 2>/dev/null)" = "$version $*" ] || stage "$@"
    check_programs
    ;;
  try)
    staged=$TOP/stage/$2/runtime
    if [ "$3" = old ]; then try "$(unit_program)" "$4"; else try "$(staged_program containerd)" "$4"; fi
    rm -f "$staged/config.toml" "$said"
    ;;
esac
