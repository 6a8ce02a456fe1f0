# shellcheck shell=sh
# usage: CERTIFICATES_FOLDER. Prints what the checks need to know, as `KEY VALUE` lines. It changes nothing.

# certificate PATH: standard input, with all but its certificates left out.
certificate() { certificates | encoded "certificate $(printf %s "$1" | base64 | tr -d '\n')"; }

# containerd takes the first file. Flannel keeps the one that it hands on to other plugins.
describe_network() {
  file=$(find "$(cri_setting 'cni\.conf_dir')/" -maxdepth 1 -xtype f 2>/dev/null | grep -E '\.(conf|conflist|json)$' | sort | sed -n 1p)
  [ -n "$file" ] || return 0
  encoded network <"$file" || true
  if grep -qs '"flannel"' "$file"; then
    find /var/lib/cni/flannel -type f -exec cat {} \; -quit 2>/dev/null | encoded network
  fi
  for folder in $({ cri_setting 'cni\.bin_dir' && cri_setting 'cni\.bin_dirs'; } | tr '][,' '   '); do
    find -L "$folder" -maxdepth 1 -type f -perm /111 -printf 'network-plugin %f\n' 2>/dev/null || true
  done
}

remember_kubelet
for name in ca apiserver apiserver-kubelet-client apiserver-etcd-client front-proxy-ca front-proxy-client \
  etcd/ca etcd/server etcd/peer etcd/healthcheck-client; do
  file=$1/$name.crt
  [ ! -r "$file" ] || certificates <"$file" | certificate "$1/$name.crt"
done
for name in admin super-admin controller-manager scheduler kubelet; do
  kubeconfig_pem client-certificate "/etc/kubernetes/$name.conf" | certificate "/etc/kubernetes/$name.conf"
done

if is_crio; then
  # It prints a setting that is at its default as a comment.
  echo "sandbox $(crio config 2>/dev/null | sed -n 's/^\(# \)\?pause_image = "\(.*\)"/\2/p' | tail -n 1)"
  echo "crio $(crio --version 2>/dev/null | sed -n 's/^crio version //p')"
  images=/var/lib/containers/storage
else
  read_containerd_config
  echo "sandbox $(cri_setting 'sandbox_image\|pinned_images\.sandbox')"
  echo "systemd-cgroups $(runtime_setting 'options\.SystemdCgroup')"
  echo "containerd $(containerd_version)"
  containerd plugins ls 2>/dev/null | lists_cri || echo "no-cri yes"
  images=$(containerd_setting '\.root')
  describe_network
fi

# disk PURPOSE PATH: the file system that the path is on, or would be.
disk() {
  path=$2
  while [ ! -e "$path" ]; do path=$(dirname "$path"); done
  echo "disk $1 $(df -B1 --output=size,avail,target "$path" | tail -n 1)"
}
disk upkeel "$TOP"
disk programs "$(locate kubelet)"
disk images "${images:-/var/lib/containerd}"
disk kubeadm /etc/kubernetes/tmp
data=$(manifest_words "$MANIFESTS/etcd.yaml" | last_flag '--\?data-dir')
[ ! -d "$data" ] || echo "etcd-bytes $(du -sb "$data" 2>/dev/null | cut -f1)"

for file in /etc/kubernetes/manifests/*; do
  [ -f "$file" ] || continue
  replaceable=yes
  if [ -L "$file" ] || [ ! -w "$file" ] || [ ! -w "${file%/*}" ]; then replaceable=no; fi
  head -c 1000000 "$file" | encoded "manifest $(printf %s "${file##*/}" | base64 | tr -d '\n') $replaceable $(checksum "$file")"
done

[ ! -r "$KUBELET_CONFIG" ] || encoded kubeadm-kubelet-config <"$KUBELET_CONFIG"
[ ! -r "$KUBELET_CONFIG" ] || echo "kubeadm-kubelet-sha256 $(checksum "$KUBELET_CONFIG")"
kubelet_config | encoded kubelet-config-file
echo "kubelet-server $(sed -n 's/^ *server: *//p' /etc/kubernetes/kubelet.conf 2>/dev/null | sed -n 1p)"
kubelet_config_files | while read -r file; do
  [ ! -r "$file" ] || encoded kubelet-config <"$file"
done
for file in $(systemctl show kubelet -p FragmentPath -p DropInPaths -p EnvironmentFiles --value); do
  [ ! -f "$file" ] || [ "${file#/}" = "$file" ] || { cat "$file" || true; } | encoded "kubelet-file $file"
done

[ "$(wc -l </proc/swaps 2>/dev/null || echo 0)" -le 1 ] || echo "swap yes"
[ -e /sys/fs/cgroup/cgroup.controllers ] || echo "cgroup-v1 yes"
[ ! -e /sys/fs/selinux/enforce ] || echo "selinux yes"
