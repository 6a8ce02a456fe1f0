# shellcheck shell=sh
# Swaps containerd, and puts the previous one back unless the new one serves the kubelet and runs a container.
#   swap VERSION WORK CHECKSUM CONFIGURATION   CONFIGURATION, unless it is empty, replaces the file that has CHECKSUM
#   restore VERSION
# KEPT has `files` as they were, `absent` for those that were not there, `packages`, and `places` for the new programs.

version=$2
IS_BACK="the previous containerd and its configuration are back, and it is running"
KEPT=$TOP/previous/containerd-before-$version
DROP_IN=/etc/systemd/system/containerd.service.d/zz-upkeel.conf

# Whether the runtime can start the sandbox image, which takes its shim and runc.
runs_a_container() (
  unset CONFIG
  image=$(cri_setting 'sandbox_image\|pinned_images\.sandbox') status=0
  containerd tasks delete --force upkeel-tool || true
  containerd containers delete upkeel-tool || true
  timeout 60 ctr --address "$SOCKET" --namespace k8s.io run --detach --null-io --net-host --snapshotter "$(snapshotter)" \
    "$image" upkeel-tool 2>&3 || status=1
  containerd tasks delete --force upkeel-tool || true
  containerd containers delete upkeel-tool || true
  exit $status
) 3>&1 >/dev/null 2>&1 </dev/null

fill_kept() {
  read_containerd_config
  rm -rf "$TOP"/previous/containerd-before-*
  part=$KEPT.part
  mkdir -p "$part/files" "$part/packages"
  program=$(unit_program)
  find_manager "$program"
  printf 'format=1\nmanager=%s\nconfig=%s\nprogram=%s\n' "$manager" "$config" "$program" >"$part/meta"
  if runs_a_container >/dev/null; then echo "ran=yes" >>"$part/meta"; fi
  : >"$part/places"
  : >"$part/absent"
  for staged_file in "$staged"/bin/*; do
    [ -f "$staged_file" ] || continue
    place=$(place_of "${staged_file##*/}")
    echo "${staged_file##*/} $place" >>"$part/places"
    keep_file "$place"
  done
  # A package's programs are kept as files too, since no package manager works on a full disk.
  for name in containerd containerd-shim-runc-v2 runc; do
    if ! has_files "$staged/packages" || [ -e "$staged/bin/$name" ]; then continue; fi
    place=$(in_use $name)
    [ -z "$place" ] || keep_file "$place"
  done
  for setting in "$config" $DROP_IN; do
    place=$(readlink -m "$setting")
    keep_file "$place"
  done
  for file in "$staged"/packages/*.deb; do
    [ -f "$file" ] || continue
    name=$(dpkg-deb --field "$file" Package)
    state=$(dpkg-query -W -f '${db:Status-Status}' "$name" 2>/dev/null) || [ $? -eq 1 ]
    [ "$state" != installed ] || repack "$name" "$part/packages"
  done
  [ ! -d "$staged/previous" ] || cp "$staged"/previous/*.rpm "$part/packages"
  containerd containers ls --quiet >"$part/containers"
  sync -f "$part"
  mv "$part" "$KEPT"
}

keep_file() { if [ -e "$1" ]; then cp -p --parents "$1" "$part/files"; else echo "$1" >>"$part/absent"; fi; }

keep_old() {
  # What an interrupted swap kept is still the way back. What a finished one kept is stale if that version has since gone.
  if [ -e "$KEPT/done" ]; then
    running=$(containerd_version)
    [ -n "$running" ] || die "containerd does not say its version"
    case $running in
      "$version" | "v$version" | "$version"[-+~]* | "v$version"[-+~]*) ;;
      *) rm -rf "$KEPT" ;;
    esac
  fi
  [ ! -d "$KEPT" ] || return 0
  doing "keeping the current containerd and its configuration"
  examine_containerd
  [ -z "$configuration" ] || [ "$({ cat "$config" 2>/dev/null || true; } | digest)" = "$expected" ] ||
    die "$config has changed since the plan was made"
  (fill_kept)
}

list_kept() {
  files=$(find "$KEPT/files" -type f -printf '/%P\n')
  files=${files:+$files$NEWLINE}
  while [ -n "$files" ]; do
    file=${files%%"$NEWLINE"*} files=${files#*"$NEWLINE"}
    kept_as "$KEPT/files$file" "$file"
  done
  while read -r file; do kept_as '' "$file"; done <"$KEPT/absent"
}

# put_setting TEXT PATH
put_setting() {
  mode=644
  [ ! -e "$2" ] || mode=$(stat -L -c %a "$2")
  (umask 022 && mkdir -p "${2%/*}")
  put_text "$1" "$(readlink -m "$2")" "$mode"
}

# Has the unit start another program, with the same arguments.
start_instead() {
  unit=$(systemctl cat containerd)
  # shellcheck disable=SC2016
  arguments=$(printf '%s\n' "$unit" | sed -n ':more; /\\$/{N;s/\\\n/ /;b more;}; /^ *ExecStart *= *[^ ]/{s/^ *ExecStart *= *[^ ]*//;h;}; ${g;p;}')
  put_setting "# Written by upkeel, which has installed a containerd beside the packaged one.
[Service]
ExecStart=
ExecStart=$1$arguments
" $DROP_IN
}

install_new() {
  since=$(date +%s)
  doing "installing containerd $version"
  config=$(value "$KEPT/meta" config)
  [ -z "$configuration" ] || put_setting "$configuration" "$config"
  if has_files "$staged/packages"; then
    install_packages "$(value "$KEPT/meta" manager)" "$staged/packages"
    # A package replaces a configuration file that nobody has edited.
    place=$(readlink -m "$config")
    if [ -n "$configuration" ]; then
      put_setting "$configuration" "$config"
    elif [ ! -e "$KEPT/files$place" ]; then
      rm -f "$config"
    elif ! same "$KEPT/files$place" "$place"; then
      put_copy "$KEPT/files$place" "$place"
    fi
  fi
  while read -r name place; do
    (umask 022 && mkdir -p "${place%/*}")
    put_in_place "$staged/bin/$name" "$place" 755
    say "installed $place"
    [ "$name" != containerd ] || [ "$place" = "$(value "$KEPT/meta" program)" ] || start_instead "$place"
  done <"$KEPT/places"
  hash -r
}

look() { service_runs containerd && containerd plugins ls 2>/dev/null | lists_cri; }

# fail CAUSE
fail() {
  cause "$1"
  journalctl --quiet --unit containerd --since "@$since" --output cat | grep -v 'level=info' | tail -n 8
  exit 1
}

start_new() {
  doing "restarting containerd"
  { restart_service containerd && stays_ready $STEADY_SECONDS 60; } || fail "the new containerd does not come up"
  if [ "$(value "$KEPT/meta" ran)" = yes ]; then
    doing "starting a container with the new containerd"
    runs_a_container || fail "the new containerd cannot start a container"
  fi
  restart_service kubelet
  : >"$KEPT/done"
}

# An older containerd cannot talk to a newer shim, so what has started since the swap is ended. The kubelet starts it again.
end_new_containers() {
  new_tasks() { containerd tasks ls 2>/dev/null | sed -n 's/ .* RUNNING *$//p' | grep -vxFf "$KEPT/containers"; }
  for signal in SIGTERM SIGKILL; do
    for task in $(new_tasks); do containerd tasks kill --signal $signal "$task" || true; done
    tries=0
    while [ -n "$(new_tasks)" ] && [ $((tries += 1)) -lt 30 ]; do sleep 0.5; done
  done
}

clear_the_way() {
  systemctl stop kubelet || true
  end_new_containers || true
  ! has_files "$KEPT/packages" || install_packages "$(value "$KEPT/meta" manager)" "$KEPT/packages"
}

# The kubelet is started whatever has become of containerd.
start_previous() {
  hash -r
  is_back=yes
  { restart_service containerd && stays_ready 1 60; } || is_back=no
  restart_service kubelet || leaves "the kubelet is NOT running"
  [ $is_back = yes ] || return 1
  # The next try keeps it all afresh, as the admin may first change the configuration. Renamed, it is gone at one stroke.
  if is_all_back && mv "$KEPT" "$KEPT.part"; then rm -rf "$KEPT.part" || true; fi
}

SOCKET=$(runtime_socket)
if [ "$1" = restore ]; then
  [ -d "$KEPT" ] || die "$KEPT is gone"
  put_previous_back containerd "$IS_BACK"
fi
staged=$TOP/stage/$3/runtime expected=$4 configuration=$5
[ -d "$staged" ] || die "containerd $version is not staged"
replace containerd "$IS_BACK"
