# shellcheck shell=sh
# usage: KUBEADM_ARGUMENT... With a `recipe` those are the preflight's, and it only works ahead of the restart.
# It is given kubeadm-ahead.sh's variables, and these, of which the last three may be empty:
#   hop work            the names of the kept programs, and of the journal
#   supply              where the new kubeadm comes from
#   configuration       the text of kubeadm's configuration file
#   object_record       for this host to keep
#   stripped_flags instance_socket   for skipped-releases.sh
: "${hop?} ${work?} ${supply?} ${configuration?} ${object_record?} ${stripped_flags?} ${instance_socket?}"

keep_previous "$hop"
[ -z "$object_record" ] || [ -e "$PREVIOUS/objects.json" ] || printf '%s\n' "$object_record" | write "$PREVIOUS/objects.json"
install_program kubeadm "$supply"
kubeadm=$(locate kubeadm)
mkdir -p "$TOP/stage/$work/patches"
printf '%s' "$configuration" >"$TOP/stage/$work/kubeadm.yaml"
# kubeadm is about to write the kubelet's configuration afresh.
rm -rf "$PREVIOUS/upgraded"
umask 022
strip_flags /var/lib/kubelet/kubeadm-flags.env "$stripped_flags"
write_instance_config /var/lib/kubelet/instance-config.yaml "$instance_socket"
if [ -n "$recipe" ]; then
  work_ahead "$kubeadm" "$TOP/stage/$work" "$@"
  exit 0
fi
renew_certificates "$kubeadm"
exec "$kubeadm" "$@"
