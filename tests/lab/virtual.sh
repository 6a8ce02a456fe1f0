# shellcheck shell=bash disable=SC2154
# Part of `lab`: a node that is a virtual machine, with a kernel of its own, under qemu's software emulation.

is_virtual() { [[ -e $LAB/nodes/$1/disk ]]; }

build_machine() {
  local machine=$BUILT/machine
  local packages="systemd,systemd-sysv,udev,dbus,kmod,openssh-server,sudo,containerd,runc,containernetworking-plugins,\
iptables,nftables,conntrack,iproute2,ethtool,procps,linux-image-cloud-amd64"
  flock 7
  "$here/need" qemu-system-x86 e2fsprogs
  [[ $(cat "$machine/.done" 2>/dev/null) == "$packages" ]] && return
  say "building the virtual machine's root file system"
  rm -rf "$machine"
  "$here/outside" mmdebstrap --quiet --variant=minbase bookworm "$machine" --include="$packages"
  systemctl --root "$machine" enable systemd-networkd &>/dev/null
  systemctl --root "$machine" mask {apt-daily,apt-daily-upgrade,fstrim,e2scrub_all}.timer &>/dev/null
  add_logins "$machine"
  echo "$packages" >"$machine/.done"
}

# usage: configure_machine NODE ROOT
configure_machine() {
  local peer
  {
    printf '[Match]\nName=eth0\n[Network]\nAddress=%s/24\nGateway=%s\n' "$(address "$1")" "$NET.1"
    for peer in $(nodes | grep -vx -e gateway -e "$1"); do
      printf '[Route]\nDestination=%s\nGateway=%s\n' "$(pod_range "$peer")" "$(address "$peer")"
    done
  } >"$2/etc/systemd/network/eth0.network"
  echo overlay >"$2/etc/modules-load.d/lab.conf"
  # Nothing reaches the disk within an hour unless a program asks for it, so a power cut loses all that it may.
  printf '%s\n' net.ipv4.ip_forward=1 vm.dirty_expire_centisecs=360000 vm.dirty_background_ratio=50 vm.dirty_ratio=60 \
    >"$2/etc/sysctl.d/lab.conf"
  cat >>"$2/etc/containerd/config.toml" <<END

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
  runtime_type = "io.containerd.runc.v2"
  options = { SystemdCgroup = true }
END
  mkdir "$2/root/patches"
  printf '%s\n' 'cgroupDriver: systemd' 'syncFrequency: 1m' >"$2/root/patches/kubeletconfiguration+merge.yaml"
  echo KUBELET_EXTRA_ARGS=--housekeeping-interval=1m >"$2/etc/default/kubelet"
}

# usage: make_disk NODE
make_disk() {
  local dir=$LAB/nodes/$1
  mount -t overlay overlay -o "lowerdir=$BUILT/machine,upperdir=$dir/upper,workdir=$dir/work" "$dir/rootfs"
  install "$LAB/release/$version"/bin/* "$dir/rootfs/usr/bin"
  configure_machine "$1" "$dir/rootfs"
  mke2fs -q -t ext4 -E lazy_itable_init=0,nodiscard -d "$dir/rootfs" "$dir/disk" 8G >/dev/null
  umount "$dir/rootfs"
}

boot_machine() {
  ip -n lab-gateway tuntap add "$1" mode tap
  ip -n lab-gateway link set "$1" master br0 up
  switch_on "$1"
}

# noauto_da_alloc makes ext4 as strict as XFS is: a file that is rewritten and not synced may come back empty.
# Emulation needs most of a processor even at rest, so qemu goes before the other nodes.
run_machine() {
  local dir=$LAB/nodes/$1 size=(-m 3G)
  [[ $1 != master* ]] || size=(-m 6G -smp 2)
  # Where the kernel shares the processors out by session, a process's own priority counts only within its session.
  [[ ! -e /proc/self/autogroup ]] || echo -10 >/proc/self/autogroup
  ip netns exec lab-gateway nice -n -10 qemu-system-x86_64 -accel tcg -cpu max,-avx,-avx2 "${size[@]}" -nodefaults -display none -no-reboot \
    -pidfile "$dir/qemu.pid" -serial stdio -device virtio-rng-pci \
    -kernel "$BUILT/machine/vmlinuz" -initrd "$BUILT/machine/initrd.img" \
    -append "root=/dev/vda rw rootflags=noauto_da_alloc net.ifnames=0 console=ttyS0 quiet mitigations=off" \
    -drive "file=$dir/disk,format=raw,if=virtio,cache=unsafe" \
    -nic "tap,ifname=$1,script=no,downscript=no,model=virtio-net-pci,mac=52:54:00:77:00:$(address "$1" | cut -d. -f4)"
}

# qemu locks the file for as long as it lives, so pkill signals no later process with the same number.
cut_machine_power() { pkill -KILL --pidfile "$LAB/nodes/$1/qemu.pid" --logpidfile; }

# usage: on_machine NODE COMMAND...
on_machine() {
  local node=$1
  shift
  ssh -F "$LAB/ssh_config" -l root -o ConnectTimeout=20 -o ServerAliveInterval=10 "$node" "KUBECONFIG=/etc/kubernetes/admin.conf ${*@Q}"
}

# usage: provision_machine NODE
provision_machine() {
  build_machine 7>"$BUILT/building"
  make_disk "$1"
  say "booting $1"
  boot_machine "$1"
  retry 600 on "$1" systemctl is-active --quiet containerd
  load_images "$1"
  import_image "$1" "$LAB/parts/busybox.tar"
  on "$1" systemctl enable --quiet kubelet
}

# usage: virtual NODE VERSION. Joins it to the running cluster, with none of kubeadm's checks ignored.
virtual() {
  local node=$1 version=v${2#v} peer
  # shellcheck source=tests/lab/flavours/plain.sh
  . "$here/flavours/plain.sh"
  for peer in $(nodes | grep -vx gateway); do ip -n "lab-$peer" route add "$(pod_range "$node")" via "$(address "$node")"; done
  create "$node"
  provision_machine "$node"
  say "kubeadm join on $node"
  # shellcheck disable=SC2046
  logged "$node" $(on master0 kubeadm token create --print-join-command) --patches /root/patches
  ready
  on "$node" sync
}

# usage: up-virtual VERSION. A new cluster of one control plane, with none of kubeadm's checks ignored.
up-virtual() {
  local version=v${1#v} configuration=$LAB/nodes/master0/upper/root/kubeadm.yaml
  # shellcheck source=tests/lab/flavours/plain.sh
  . "$here/flavours/plain.sh"
  build "$version"
  down
  create gateway
  start
  on gateway systemctl enable --quiet --now haproxy
  create master0
  mkdir -p "${configuration%/*}"
  sed "s|@VERSION@|$version|; /@KEY@/d; s|@SYNC@|1m|; s|^# @MORE@|${LAB_CONFIG:-}|; s|cgroupfs|systemd|" "$kubeadm_config" >"$configuration"
  provision_machine master0
  say "kubeadm init on master0"
  logged master0 kubeadm init --config /root/kubeadm.yaml
  install_dns
  ready
  on master0 sed "s|server: .*|server: https://$NET.1:6443|" /etc/kubernetes/admin.conf >"$LAB/kubeconfig"
  say "ready: ssh -F $LAB/ssh_config master0"
}
