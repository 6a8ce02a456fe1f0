# shellcheck shell=sh
# The job that holds a sealed copy of this control plane. It is given snapshot.sh's variables, and:
#   job own_generation      its ID, and the lock's generation
#   etcd_bytes              the size of etcd's data
#   data member peer_urls   the folder, the name and the URLs of the copy's member
#   encryption              the file with the keys of the Secrets, if there is one
#   paths images            one on a line. The first image has etcd's programs, or is `host` for the host's own
#
# It runs itself three times, each within the one before:
#   watch    on the real host. It ends the copy when the laptop says so, or has gone
#   prepare  with mounts of its own. It takes a snapshot, and lays an overlay in memory over the host's files
#   sealed   with a network and processes of its own too, and the overlay as its root. It starts what the laptop asks for
: "${job?} ${own_generation?} ${etcd_bytes?} ${data?} ${member?} ${peer_urls?} ${encryption?} ${paths?} ${images?}"

live=$LIVE_JOBS/$job
# From `prepare` on this is a file system in memory, and `kept` is what will be $COPY.
memory=$live/copy
kept=$memory$COPY
root=$memory/root

# The laptop asks several times in this long. It is counted in fifths of a second.
LONGEST_SILENCE=450

# Sets `cap`, in MiB, and holds the job to it. etcd's data is there four times: snapshot, member, kubeadm's backup and cache.
limit() {
  needed=$((512 + 4 * etcd_bytes / 1048576))
  for component in $COMPONENTS; do
    for pid in $(processes "$component"); do
      kib=$(sed -n 's/^VmRSS:[^0-9]*\([0-9]*\).*/\1/p' "/proc/$pid/status" 2>/dev/null || true)
      needed=$((needed + ${kib:-0} / 1024))
    done
  done
  spare=$(($(sed -n 's/^MemAvailable:[^0-9]*\([0-9]*\).*/\1/p' /proc/meminfo) * 3 / 4096))
  [ $needed -le $spare ] || die "the copy needs about $needed MiB of memory, and the host can spare $spare MiB"
  cap=$((2 * needed < spare ? 2 * needed : spare))
  # A weight would rank it only among the host's services. The quota leaves half the processors to the real pods.
  systemctl set-property --runtime "upkeel-job-$job" "MemoryMax=${cap}M" "CPUQuota=$(($(nproc) * 50))%" ||
    die "systemd would not cap the copy"
  echo 1000 >/proc/$$/oom_score_adj
  say "the copy may use $cap MiB of memory"
}

# The copy has nothing to save. Its first process goes with the holder, and the kernel then ends the others.
end_copy() {
  [ -z "$holder" ] || { kill -KILL "$holder" && wait "$holder"; } 2>/dev/null || true
  release_images
}

watch() {
  for tool in unshare nsenter pivot_root findmnt chroot ip ss bash; do has $tool || die "the host has no $tool"; done
  ! is_crio || die "upkeel cannot mount CRI-O's images"
  SNAPSHOTTER=$(mountable_snapshotter) holder=
  trap end_copy EXIT
  trap 'exit 143' TERM
  release_images
  limit
  mkdir "$memory"
  STAGE=prepare CAP=$cap SOCKET=$SOCKET SNAPSHOTTER=$SNAPSHOTTER unshare --mount --propagation slave /bin/sh "$0" &
  holder=$!
  echo $holder >"$live/holder"
  silence=0
  until [ -e "$live/enough" ]; do
    kill -0 $holder 2>/dev/null || exit 1
    if [ -e "$live/wanted" ]; then
      rm -f "$live/wanted"
      silence=0
    fi
    read -r newest <"$TOP/generation"
    if [ $((silence += 1)) -gt $LONGEST_SILENCE ] || [ "$newest" != "$own_generation" ]; then
      leaves "the rehearsal was ended, because its run had gone"
      exit 0
    fi
    sleep 0.2
  done
}

mount_images() {
  index=0
  for image in $images; do
    mkdir -p "$kept/images/$index"
    [ "$image" = host ] || mount_image "$image" $index "$kept/images/$index" || die "the image $image could not be mounted"
    index=$((index + 1))
  done
}

etcd_tool() { if [ "$tools" = / ]; then ETCDCTL_API=3 "$@"; else chroot "$tools" "$@"; fi; }

# Leaves a member's folder with the cluster's data in $kept/etcd/data.
copy_etcd() {
  tools=/ work=$kept/etcd
  mkdir "$work"
  if [ "$(printf '%s\n' "$images" | sed -n 1p)" != host ]; then
    tools=$memory/tools work=/upkeel
    overlay "$kept/images/0" "$memory/tools-layer" "$tools"
    furnish "$tools"
    bind_at "$kept/etcd" "$tools$work"
    rm -rf "${tools:?}/etc"
    mkdir "$tools/etc"
    cp -L /etc/hosts /etc/resolv.conf "$tools/etc" 2>/dev/null || true
  fi
  take_snapshot "$kept/etcd" "$work"
  # Older images have this only in etcdctl, and etcd 3.6 only in etcdutl.
  tool=etcdutl
  etcd_tool etcdutl version >/dev/null 2>&1 || tool=etcdctl
  etcd_tool $tool snapshot restore "$work/etcd.db" --data-dir "$work/data" --name "$member" \
    --initial-advertise-peer-urls "$peer_urls" --initial-cluster "$member=$(echo "$peer_urls" | sed "s/,/,$member=/g")" ||
    die "the snapshot could not be restored"
  rm "$kept/etcd/etcd.db"
}

# Only two kinds of socket are let in: the runtime's, which kubeadm greets, and those that decrypt Secrets.
copy_sockets() {
  index=0
  for socket in "$SOCKET" $([ -z "$encryption" ] || sed -n "s,.*unix://\(/[^\"' ,}]*\).*,\1,p" "$encryption"); do
    [ -S "$socket" ] || continue
    bind_at "$socket" "$kept/sockets/$index"
    echo "$index $socket"
    index=$((index + 1))
  done >"$kept/socket-list"
}

prepare() {
  mount -t tmpfs -o "size=${CAP}m,mode=700" tmpfs "$memory"
  mkdir -p "$kept/asked" "$kept/runs" "$root"
  doing "copying etcd's data"
  mount_images
  copy_etcd
  doing "copying the control plane's files"
  { printf '%s\n' /usr/bin /usr/local/bin /etc/hosts /var/lib/kubelet "$TOP/stage" "$paths" && find /etc/kubernetes/ -maxdepth 3; } |
    overlay_host "$memory/real" "$kept/layers" "$root"
  copy_sockets
  addresses_in "$MANIFESTS"/*.yaml >"$kept/addresses"
  STAGE=sealed exec unshare --net --ipc --pid --fork --kill-child /bin/sh "$0"
}

sealed() {
  trap 'exit 0' TERM
  make_network <"$kept/addresses" || die "the copy could not be given a network of its own"
  furnish "$root"
  mount --rbind "$memory/run" "$root/run"
  enter "$root"
  bind_at "$COPY/etcd/data" "$data"
  while read -r index socket; do bind_at "$COPY/sockets/$index" "$socket"; done <"$COPY/socket-list"
  echo "$job" >"$COPY/sealed"
  while :; do
    for asked in "$COPY"/asked/*; do
      [ -e "$asked" ] || continue
      run=$COPY/runs/${asked##*/}
      mv "$asked" "$run/program"
      (
        env -i PATH="$PATH" HOME=/root unshare --mount /bin/sh "$run/program" >"$run/log" 2>&1 &
        echo $! >"$run/pid"
        status=0
        wait $! || status=$?
        echo $status >"$run/status"
      ) 2>/dev/null &
    done
    sleep 0.1
  done
}

case ${STAGE:-} in
  prepare) prepare ;;
  sealed) sealed ;;
  *) watch ;;
esac
