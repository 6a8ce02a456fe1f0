# shellcheck shell=sh
# Takes a control plane out of service so that its clients move on at once. It is given these:
#   api_server        where this host's API server serves. It is empty on any other host
#   shared_endpoint   the control planes' shared `ADDRESS:PORT`, or nothing if no other host can take it over
#   kubectl           the program that sends probes, or nothing
: "${api_server?} ${shared_endpoint?} ${kubectl?}"

# answers SERVER PATH
answers() {
  ask "$kubectl" --request-timeout 5s --kubeconfig /etc/kubernetes/admin.conf --server "$1" --insecure-skip-tls-verify \
    get --raw "$2" >/dev/null 2>&1
}

# within SECONDS COMMAND...: succeeds as soon as the command does.
within() {
  tick
  last_try=$((now + $1 * 100))
  shift
  until "$@"; do
    tick
    [ "$now" -lt $last_try ] || return 1
    sleep 0.2
  done
}

holds_the_address() {
  [ -n "$shared_endpoint" ] && has ip && has getent || return 1
  held=$(ip -o address show | sed -n 's,.* inet6\? \([^/ ]*\).*,\1,p' | grep -vxF "$(bare "$api_server")" | grep -v '^127\.')
  getent ahosts "$(bare "$shared_endpoint")" | cut -d' ' -f1 | grep -qxF "$held"
}

# bare ADDRESS:PORT
bare() { printf '%s\n' "${1%:*}" | tr -d '[]'; }

has_given_it_up() { ! holds_the_address; }

is_served_elsewhere() { has_given_it_up && { [ -z "$kubectl" ] || answers "https://$shared_endpoint" /livez; }; }

# Either program hands the address over when it is asked to stop. One that runs in a pod is started again by the kubelet.
hand_over_the_address() {
  holds_the_address || return 0
  keepers=$(named kube-vip && named keepalived)
  [ -n "$keepers" ] || return 0
  doing "handing $shared_endpoint over to another control plane"
  if systemctl is-active --quiet keepalived; then
    : >"$KEEPALIVED_IS_STOPPED"
    systemctl stop keepalived --no-block
  else
    # shellcheck disable=SC2086
    kill -TERM $keepers 2>/dev/null || true
  fi
  if within 10 has_given_it_up; then
    reset_orphans "$(bare "$shared_endpoint")"
    if within 10 is_served_elsewhere; then
      # Its clients must be watching again before this API server leaves the `kubernetes` Service. They back off for 1.6 s.
      sleep 2
      return 0
    fi
  fi
  notice "no other control plane has taken $shared_endpoint over"
  resume_keepalived
}

api_server_is_ready() { [ -z "$kubectl" ] || answers "https://$api_server" /readyz; }

# keepalived may take the address back some seconds after it starts. That breaks every connection to the address, and
# kubeadm gives up on the first request that fails, so nothing goes on until it has happened.
step_in() {
  [ -e "$KEEPALIVED_IS_STOPPED" ] || return 0
  doing "waiting for the API server, before keepalived starts"
  within 120 api_server_is_ready || true
  resume_keepalived
  doing "waiting for keepalived to take $shared_endpoint back, if it is set to"
  within 20 holds_the_address || true
}

# step_out COMPONENT...: stops the kubelet, which would start them again, and then each of them. The manifests stay, so
# that a host which loses its power comes back whole.
step_out() {
  systemctl stop kubelet || return 1
  hand_over_the_address || return 1
  for leaving; do
    [ ! -e "$MANIFESTS/$leaving.yaml" ] || end_component "$leaving" "$api_server"
  done
}

# The scheduler gives up its lease through the API server, which leaves the `kubernetes` Service through etcd.
step_out_wholly() { step_out kube-scheduler kube-controller-manager kube-apiserver etcd; }
