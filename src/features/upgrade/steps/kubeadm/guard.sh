# shellcheck shell=sh
# Watches and stops kubeadm, which dies of any signal without rolling back. supervise.sh says how it is called.

keep_manifests() {
  mkdir -p "$JOB/manifests" "$JOB/pods" || return 1
  for component in $COMPONENTS; do
    [ -e "$MANIFESTS/$component.yaml" ] || continue
    cp -p "$MANIFESTS/$component.yaml" "$JOB/manifests/" && sync "$JOB/manifests/$component.yaml" || return 1
  done
}

# A rollback deletes the log of the container that crashed, so keep copies while kubeadm waits.
keep_pod_logs() {
  for kept in "$JOB"/manifests/*.yaml; do
    component=$(basename "$kept" .yaml)
    for pod_log in "$POD_LOGS"/kube-system_"$component"-*/"$component"/*.log; do
      pod=${pod_log%/*/*}
      # shellcheck disable=SC3013
      if [ "$pod_log" -nt "$JOB/meta" ] && tail -c 200000 "$pod_log" >"$JOB/tail"; then
        mv "$JOB/tail" "$JOB/pods/$component-${pod##*_}-${pod_log##*/}"
      fi
    done
  done
} 2>/dev/null

watch() {
  if [ "$now" -ge $((unblocked + 100)) ]; then
    unblocked=$now
    unblock "$swapping" "$(value "$JOB/meta" kube-apiserver)" "$(value "$JOB/meta" etcd)"
  fi
  count_starts "$(reached)"
  [ "$now" -ge $((watched + 200)) ] || return 0
  watched=$now
  keep_pod_logs
  # With no kubelet, no manifest takes effect, and kubeadm would only say that it timed out.
  if [ -n "$swapping" ] && [ -z "$kubelet_down" ] && ! systemctl is-active --quiet kubelet; then
    kubelet_down=$(kubelet_words "$(stat -c %Y "$JOB/meta")" | tail -n 1)
    [ -n "$kubelet_down" ] || return 0
    doing "waiting for the new $swapping, with the kubelet down"
    notice "watching the kubelet, which has crashed: $kubelet_down"
  fi
}

output() {
  find_log "$JOB"
  cat "$log"
}

is_changed() { [ -e "$JOB/manifests/$1.yaml" ] && ! same "$JOB/manifests/$1.yaml" "$MANIFESTS/$1.yaml"; }

# Prints the component that kubeadm is replacing or last replaced. Nothing: it has not reached the manifests.
reached() { output | sed -n 's/.*Preparing for "\([a-z-]*\)" upgrade.*/\1/p' | tail -n 1; }

is_upgraded() { output | grep -qa "Component \"$1\" upgraded successfully"; }

is_untouched() {
  [ -z "$(reached)" ] || return 1
  for component in $COMPONENTS; do
    if is_changed "$component"; then return 1; fi
  done
}

# The manifest speaks for a line that the log has lost.
is_at_etcd() {
  case $(reached) in
    etcd) ;;
    '') is_changed etcd ;;
    *) return 1 ;;
  esac
}

# Freezes kubeadm, and waits until all that it has printed is in the log, as a line printed after that shows.
# If the log cannot tell how far kubeadm has come, this lets it go on, and fails.
freeze() {
  mark="froze kubeadm to see how far it has come"
  marks=$(output | grep -caF "$mark")
  signal STOP
  say "$mark"
  tick
  patience=$((now + 500))
  until [ "$(output | grep -caF "$mark")" -gt "$marks" ]; do
    if [ "$now" -ge $patience ]; then
      signal CONT
      return 1
    fi
    nap
  done
}

admin() { ask "$(value "$JOB/meta" kubectl)" --request-timeout 10s --kubeconfig /etc/kubernetes/admin.conf "$@" 2>/dev/null; }

# Whether the component answers its own health check, and the kubelet reports its old image as ready.
is_healthy() {
  image=$(sed -n 's/^[ -]*image: *\([^ ]*\).*/\1/p' "$MANIFESTS/$1.yaml" | tr -d "\"'\r" | sed -n 1p)
  probe=/healthz
  [ "$1" != kube-apiserver ] || probe=/readyz
  admin --server "https://$(value "$JOB/meta" "$1")" --insecure-skip-tls-verify get --raw $probe >/dev/null &&
    [ "$(admin --namespace kube-system get pod "$1-$(value "$JOB/meta" node)" \
      -o 'jsonpath={.spec.containers[0].image} {.status.containerStatuses[0].ready}')" = "$image true" ]
}

# The old container may outlive the first answer, so it must stay healthy for a while.
stays_healthy() {
  tick
  patience=$((now + 18000)) streak=0
  while [ $streak -lt 5 ] && [ "$now" -lt $patience ]; do
    if is_healthy "$1"; then streak=$((streak + 1)); else streak=0; fi
    sleep 1
    tick
  done
  [ $streak -eq 5 ]
}

# end_and_restore COMPONENT WHY: ends a frozen kubeadm in the middle of COMPONENT, puts that back, and exits.
end_and_restore() {
  keep_pod_logs
  ended="kubeadm was ended $2"
  conclude "$stop_outcome" "$ended"
  end_command "$grace"
  if [ -z "$1" ] || is_upgraded "$1"; then
    conclude "$stop_outcome" "$ended, between two swaps"
  elif is_changed "$1"; then
    doing "putting the previous $1 back"
    if ! put_back "$JOB" "$1.yaml"; then
      conclude "$stop_outcome" "$ended; the previous $1 could NOT be put back: $(disk_trouble "$MANIFESTS")"
    elif stays_healthy "$1"; then
      conclude "$stop_outcome" "$ended; the previous $1 was put back and is healthy"
    else
      conclude "$stop_outcome" "$ended; the previous $1 was put back, but was NOT confirmed healthy in 3m"
    fi
  fi
  exit 0
}

# A third start confirms a crash loop, and there is no point in sitting out kubeadm's wait. etcd is left to kubeadm.
end_crash_loop() {
  if [ "$starts" -lt 3 ] || [ "$swapping" = etcd ]; then return 0; fi
  if freeze && [ "$(reached)" = "$swapping" ] && ! is_upgraded "$swapping"; then
    end_and_restore "$swapping" "because the new $swapping keeps crashing ($reason)"
  fi
  starts=0
  signal CONT
}

# stop PID
stop() {
  if freeze && is_untouched; then
    conclude "$stop_outcome" "kubeadm was stopped before it moved any manifest"
    end_command "$grace"
    return $?
  fi
  signal CONT
  notice "kubeadm has begun to swap manifests, so it has ${grace}s more to finish or roll back"
  next_try=$((now + grace * 100)) overrun=''
  while is_alive "$1"; do
    if [ "$now" -ge $next_try ]; then
      if is_at_etcd; then
        [ -n "$overrun" ] || notice "the grace is over, but an etcd swap is never interrupted; overrunning"
        overrun=yes next_try=$((now + 100))
      elif ! freeze; then
        next_try=$((now + 6000))
      elif is_at_etcd; then
        signal CONT
      else
        end_and_restore "$(reached)" "after its grace of ${grace}s${overrun:+ and an overrun for etcd}"
      fi
    fi
    watch
    end_crash_loop
    nap
  done
  recall status
  if [ "$got" = 0 ]; then
    conclude exited "kubeadm was asked to stop in mid-swap, and was left to finish"
  else
    conclude "$stop_outcome" "kubeadm was left to finish its swap, and failed"
  fi
}

join_job "$2" || exit 1
case $1 in
  before)
    keep_manifests && exit 0
    conclude exited "the manifests could not be copied, since $(disk_trouble "$JOB")"
    exit 1
    ;;
  during)
    grace=$(value "$JOB/meta" grace) stop_outcome=exited unblocked=0 watched=0 kubelet_down=''
    # An earlier guard may have died with kubeadm frozen.
    signal CONT
    while is_alive "$3"; do
      if must_stop "$4"; then
        stop "$3"
        break
      fi
      watch
      end_crash_loop
      nap
    done
    ;;
  after)
    # A rollback tells by this what kubeadm wrote from what an admin has edited since.
    previous=$TOP/previous/$(value "$JOB/meta" hop)
    (put_back_missing "$JOB")
    # The step is about to be recorded as done, and a power cut must not undo it.
    kubeadms_files -exec sync {} +
    # shellcheck disable=SC2086
    [ ! -d "$previous" ] || { sha256sum "$MANIFESTS"/*.yaml $KUBELET_PATHS >>"$previous/written"; } 2>/dev/null
    ;;
esac
