# shellcheck shell=sh
# usage: KUBEADM_ARGUMENT... It is given these, of which the last four may be empty:
#   hop work            the names of the kept programs, and of the journal
#   supply              where the new kubeadm comes from
#   configuration       the text of kubeadm's configuration file
#   object_record       for this host to keep
#   certificates        those to renew one by one, as kubeadm is not to renew all
#   stripped_flags instance_socket   for skipped-releases.sh
: "${hop?} ${work?} ${supply?} ${configuration?} ${object_record?} ${certificates?} ${stripped_flags?} ${instance_socket?}"

keep_previous "$hop"
[ -z "$object_record" ] || [ -e "$PREVIOUS/objects.json" ] || printf '%s\n' "$object_record" | write "$PREVIOUS/objects.json"
install_program kubeadm "$supply"
kubeadm=$(locate kubeadm)
mkdir -p "$TOP/stage/$work/patches"
printf '%s' "$configuration" >"$TOP/stage/$work/kubeadm.yaml"
# kubeadm is about to write the kubelet's configuration afresh.
rm -rf "$PREVIOUS/upgraded"
umask 022
for name in $certificates; do
  doing "renewing the certificate $name"
  "$kubeadm" certs renew "$name"
done
strip_flags /var/lib/kubelet/kubeadm-flags.env "$stripped_flags"
write_instance_config /var/lib/kubelet/instance-config.yaml "$instance_socket"
exec "$kubeadm" "$@"
