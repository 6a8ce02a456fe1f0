# shellcheck shell=bash disable=SC2154
# Part of `lab`: machines that die, come back, or are replaced.

# Its cable goes too, since its network namespace would otherwise still refuse connections.
power_off() {
  ip -n lab-gateway link set "$1" down
  rm -f "$LAB/nodes/$1/power"
  retry 30 halted "$1"
}

power_on() {
  ip -n lab-gateway link set "$1" up
  switch_on "$1"
  retry 60 on "$1" systemctl is-active --quiet ssh
}

# A new machine with the same name and address: an OS, sshd, containerd and the network's settings, and no Kubernetes.
blank() {
  local dir=$LAB/nodes/$1 runtime card
  card=$(ip -n "lab-$1" -brief link show eth0 | awk '{print $3}')
  runtime=$(<"$dir/rootfs/etc/containerd/config.toml")
  power_off "$1"
  [[ -d $LAB/runc/$1 ]] && retry 20 rt delete --force "$1"
  umount --recursive "$dir/rootfs"
  ip -n lab-gateway link del "$1"
  ip netns del "lab-$1"
  rm -rf --one-file-system "$dir"
  sed -i "/^$(address "$1") /d" "$LAB/known_hosts"
  create "$1"
  rm -r "$dir"/upper/usr/lib/systemd/system/kubelet.service*
  echo "$runtime" >"$dir/upper/etc/containerd/config.toml"
  boot "$1"
  # Its neighbours would take a while to learn another.
  ip -n "lab-$1" link set eth0 address "$card"
  retry 60 on "$1" systemctl is-active --quiet ssh
  on "$1" systemctl enable --quiet --now containerd
  import_image "$1" "$LAB/parts/busybox.tar"
}
