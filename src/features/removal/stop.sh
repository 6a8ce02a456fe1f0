# shellcheck shell=sh
# Ends this host's part in the cluster, with step-out.sh's variables. It deletes nothing, and leaves etcd running.

systemctl disable --quiet kubelet
step_out kube-scheduler kube-controller-manager kube-apiserver || die "the kubelet could not be stopped"
leaves "its kubelet is stopped and disabled"
[ -n "$api_server" ] || exit 0

# A floating address must never come back to a host that has no API server.
if [ -e "$KEEPALIVED_IS_STOPPED" ] || systemctl is-active --quiet keepalived; then
  rm -f "$KEEPALIVED_IS_STOPPED"
  systemctl disable --quiet --now keepalived
  leaves "so is its keepalived"
fi
# shellcheck disable=SC2046
kill -TERM $(named kube-vip && named keepalived) 2>/dev/null || true
