# shellcheck shell=sh
# Swaps containerd, and puts the previous one back unless the new one serves the kubelet and runs a container.
#   swap VERSION WORK CHECKSUM CONFIGURATION   CONFIGURATION, unless it is empty, replaces the file that has CHECKSUM
#   restore VERSION
# KEPT has `files` as they were, `absent` for those that were not there, `packages`, and `places` for the new programs.

version=$2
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

keep() {
  examine_containerd
  read_containerd_config
  rm -rf "$TOP"/previous/containerd-before-*
  part=$KEPT.part
  mkdir -p "$part/files" "$part/packages"
  package=$(owner "$(unit_program)")
  printf 'format=1\nmanager=%s\nconfig=%s\nprogram=%s\n' "${package%% *}" "$config" "$(unit_program)" >"$part/meta"
  if runs_a_container >/dev/null; then echo "ran=yes" >>"$part/meta"; fi
  for name in "$staged"/bin/*; do
    [ ! -f "$name" ] || echo "${name##*/} $(place_of "${name##*/}")"
  done >"$part/places"
  : >"$part/absent"
  { cut -d' ' -f2- "$part/places" && readlink -m "$config" $DROP_IN; } | while read -r path; do
    if [ -e "$path" ]; then cp -p --parents "$path" "$part/files"; else echo "$path" >>"$part/absent"; fi
  done
  for file in "$staged"/packages/*.deb; do
    [ -f "$file" ] || continue
    name=$(dpkg-deb --field "$file" Package)
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$name" 2>/dev/null)" != installed ] || repack "$name" "$part/packages"
  done
  [ ! -d "$staged/previous" ] || cp "$staged"/previous/*.rpm "$part/packages"
  containerd containers ls --quiet >"$part/containers"
  sync -f "$part"
  mv "$part" "$KEPT"
}

# put_text PATH: standard input takes that file's place.
put_text() {
  mode=$(stat -L -c %a "$1" 2>/dev/null) || mode=644
  (umask 022 && mkdir -p "${1%/*}")
  cat >"$KEPT/text.part"
  same "$KEPT/text.part" "$1" || put_in_place "$KEPT/text.part" "$(readlink -m "$1")" "$mode"
  rm -f "$KEPT/text.part"
}

# Has the unit start another program, with the same arguments.
start_instead() {
  arguments=$(systemctl cat containerd | sed ':more; /\\$/{N;s/\\\n/ /;b more;}' | sed -n 's/^ *ExecStart *= *[^ ][^ ]*//p' | tail -n 1)
  printf '# Written by upkeel, which has installed a containerd beside the packaged one.\n[Service]\nExecStart=\nExecStart=%s%s\n' \
    "$1" "$arguments" | put_text $DROP_IN
}

# install_staged CONFIGURATION
install_staged() {
  config=$(value "$KEPT/meta" config)
  [ -z "$1" ] || printf '%s' "$1" | put_text "$config"
  if [ -n "$(ls "$staged/packages")" ]; then
    install_packages "$(value "$KEPT/meta" manager)" "$staged/packages"
    # A package replaces a configuration file that nobody has edited.
    kept=$KEPT/files$(readlink -m "$config")
    if [ -n "$1" ]; then
      printf '%s' "$1" | put_text "$config"
    elif [ -e "$kept" ]; then
      put_text "$config" <"$kept"
    else
      rm -f "$config"
    fi
  fi
  while read -r name place; do
    (umask 022 && mkdir -p "${place%/*}")
    put_in_place "$staged/bin/$name" "$place" 755
    say "installed $place"
    [ "$name" != containerd ] || [ "$place" = "$(value "$KEPT/meta" program)" ] || start_instead "$place"
  done <"$KEPT/places"
}

restart_containerd() {
  systemctl daemon-reload
  systemctl reset-failed containerd 2>/dev/null || true
  systemctl restart containerd || return 1
  tries=0
  until containerd plugins ls 2>/dev/null | lists_cri; do
    [ $((tries += 1)) -lt 20 ] || return 1
    sleep 0.5
  done
}

restart_kubelet() {
  systemctl reset-failed kubelet 2>/dev/null || true
  systemctl restart kubelet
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

restore() {
  trap - EXIT
  trap '' TERM
  doing "putting the previous containerd back"
  systemctl stop kubelet
  end_new_containers
  [ -z "$(ls "$KEPT/packages")" ] || install_packages "$(value "$KEPT/meta" manager)" "$KEPT/packages" || true
  find "$KEPT/files" -type f -printf '/%P\n' | while read -r path; do
    same "$KEPT/files$path" "$path" || put_in_place "$KEPT/files$path" "$path" "$(stat -c %a "$KEPT/files$path")"
  done
  while read -r path; do rm -f "$path"; done <"$KEPT/absent"
  hash -r
  if restart_containerd && restart_kubelet; then
    rm -rf "$KEPT"
    leaves "the previous containerd and its configuration are back, and it is running"
  else
    restart_kubelet || true
    leaves "the previous containerd and its configuration are back, but it does not start either"
    exit 1
  fi
}

# fail CAUSE
fail() {
  cause "$1"
  journalctl --quiet --unit containerd --since "@$since" --output cat | grep -v 'level=info' | tail -n 8
  exit 1
}

SOCKET=$(runtime_socket)
if [ "$1" = restore ]; then
  [ -d "$KEPT" ] || die "$KEPT is gone"
  restore
  exit $?
fi
staged=$TOP/stage/$3/runtime
[ -d "$staged" ] || die "containerd $version is not staged"
# What an interrupted swap kept is still the way back. What a finished one kept is stale if that version has since gone.
case $(containerd_version) in
  "$version" | "v$version" | "$version"[-+~]* | "v$version"[-+~]*) ;;
  *) [ ! -e "$KEPT/done" ] || rm -rf "$KEPT" ;;
esac
if [ ! -d "$KEPT" ]; then
  doing "keeping the current containerd and its configuration"
  examine_containerd
  [ -z "$5" ] || [ "$({ cat "$config" 2>/dev/null || true; } | digest)" = "$4" ] || die "$config has changed since the plan was made"
  (keep)
fi
trap restore EXIT
trap 'exit 143' TERM
since=$(date +%s)
doing "installing containerd $version"
install_staged "$5"
hash -r
doing "restarting containerd"
restart_containerd || fail "the new containerd does not come up"
if [ "$(value "$KEPT/meta" ran)" = yes ]; then
  doing "starting a container with the new containerd"
  runs_a_container || fail "the new containerd cannot start a container"
fi
restart_kubelet
: >"$KEPT/done"
trap - EXIT TERM
