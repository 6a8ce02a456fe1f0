# shellcheck shell=sh
# Makes this machine a Node. `$TOP/join` lists what a join that is under way has copied here.
#   files GENERATION CONFIGURATION DISCOVERY [PATH MODE BASE64]...   no job, since a job's text is kept on disk
#   join KUBEADM KUBECTL API_SERVER [PATH CHECKSUM]...               installs those staged programs, and runs kubeadm
#   undo PATH...                                                     removes what was copied, and these that kubeadm made

secrets=/run/upkeel-join

files() {
  fence "$1"
  mkdir -p "$secrets"
  printf '%s' "$2" >"$secrets/kubeadm.json"
  printf '%s' "$3" >"$secrets/discovery.json"
  shift 3
  append "$TOP/join" "" || die "cannot write $TOP/join: $(disk_trouble "$TOP")"
  while [ $# -gt 0 ]; do
    printf %s "$3" | base64 -d >"$secrets/file"
    if [ ! -e "$1" ]; then
      append "$TOP/join" "$1" || die "cannot write $TOP/join: $(disk_trouble "$TOP")"
      (umask 022 && mkdir -p "${1%/*}")
      put_in_place "$secrets/file" "$1" "$2"
    elif ! same "$secrets/file" "$1"; then
      echo "$1"
    fi
    shift 3
  done
  rm -f "$secrets/file"
}

api_server_is_ready() {
  ask "$kubectl" --request-timeout 5s --kubeconfig /etc/kubernetes/admin.conf --server "https://$api_server" get --raw /readyz
} >/dev/null 2>&1

join() {
  trap 'rm -rf "$secrets"' EXIT
  trap 'exit 143' TERM
  kubeadm=$1 kubectl=$2 api_server=$3
  shift 3
  umask 022
  while [ $# -gt 0 ]; do
    mkdir -p "${1%/*}"
    put_in_place "$TOP/stage/$2" "$1" 755 "$2"
    rm -f "$TOP/stage/$2"
    say "installed $1"
    shift 2
  done
  systemctl daemon-reload
  systemctl enable --quiet kubelet
  doing "running kubeadm join"
  { "$kubeadm" join --config "$secrets/kubeadm.json" 2>&1 && : >"$secrets/joined"; } | tee "$secrets/log"
  if [ ! -e "$secrets/joined" ]; then
    die "kubeadm join failed: $({ grep -F '[ERROR' "$secrets/log" || kubeadms_reason "$secrets/log"; } | tr -s '\n\t' '  ')"
  fi
  # An older kubeadm does not wait for it.
  if [ -n "$api_server" ] && [ -n "$kubectl" ]; then
    doing "waiting for the API server"
    tries=0
    until api_server_is_ready; do
      tries=$((tries + 1))
      [ $tries -lt 240 ] || die "its API server does not become ready"
      sleep 1
    done
  fi
  sync
  rm "$TOP/join"
}

undo() {
  rm -rf "$secrets"
  [ -e "$TOP/join" ] || return 0
  systemctl disable --quiet --now kubelet 2>/dev/null || true
  for component in kube-scheduler kube-controller-manager kube-apiserver etcd; do end_component $component ''; done
  rm -rf "$@"
  while IFS= read -r copied; do [ -z "$copied" ] || rm -f "$copied"; done <"$TOP/join"
  systemctl daemon-reload
  rm "$TOP/join"
}

"$@"
