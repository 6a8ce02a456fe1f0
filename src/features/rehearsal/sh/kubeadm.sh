# shellcheck shell=sh
# usage: [PATCH_NAME TEXT]... -- KUBEADM_ARGUMENT...
# Runs kubeadm inside the sealed copy, with what the real step would have put in place. The variables are as that has them.
: "${supply?} ${work?} ${configuration?} ${stripped_flags?} ${instance_socket?}"

[ -e "$COPY/sealed" ] || die "this is not the copy"
kubeadm=$(program kubeadm "$supply") staged=$TOP/stage/$work
rm -rf "$staged"
mkdir -p "$staged/patches"
printf '%s' "$configuration" >"$staged/kubeadm.yaml"
umask 022
strip_flags /var/lib/kubelet/kubeadm-flags.env "$stripped_flags"
write_instance_config /var/lib/kubelet/instance-config.yaml "$instance_socket"
while [ "$1" != -- ]; do
  printf '%s' "$2" >"$staged/patches/$1"
  shift 2
done
shift
# kubeadm restarts the kubelet, and until 1.31 it pulls with crictl.
stand_in "$COPY/bin" systemctl crictl
[ -n "$recipe" ] || exec "$kubeadm" "$@"
work_ahead "$kubeadm" "$staged" "$@"
