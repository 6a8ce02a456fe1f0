# shellcheck shell=sh
# usage: HOP WORK KUBEADM_SUPPLY CONFIGURATION OBJECT_RECORD CERTIFICATES STRIPPED_FLAGS SOCKET KUBEADM_ARGUMENT...
# The four before kubeadm's arguments may be empty. CERTIFICATES are renewed one by one, as kubeadm is not to renew all.

keep_previous "$1"
[ -z "$5" ] || [ -e "$PREVIOUS/objects.json" ] || printf '%s\n' "$5" | write "$PREVIOUS/objects.json"
install_program kubeadm "$3"
kubeadm=$(locate kubeadm)
mkdir -p "$TOP/stage/$2/patches"
printf '%s' "$4" >"$TOP/stage/$2/kubeadm.yaml"
# kubeadm is about to write the kubelet's configuration afresh.
rm -rf "$PREVIOUS/upgraded"
umask 022
for name in $6; do
  doing "renewing the certificate $name"
  "$kubeadm" certs renew "$name"
done
strip_flags /var/lib/kubelet/kubeadm-flags.env "$7"
write_instance_config /var/lib/kubelet/instance-config.yaml "$8"
shift 8
exec "$kubeadm" "$@"
