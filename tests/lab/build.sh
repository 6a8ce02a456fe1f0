# shellcheck shell=bash disable=SC2154
# Part of `lab`: builds the node root file system and one bundle per Kubernetes version.

conda_install() {
  rm -rf "$1"
  if command -v micromamba >/dev/null; then
    "$here/outside" micromamba create -q -y -p "$1" -c conda-forge "${@:2}" >/dev/null
    return
  fi
  if [[ ! -e $LAB/venv/.done ]]; then
    "$here/need" python3-venv
    python3 -m venv "$LAB/venv"
    "$here/outside" "$LAB/venv/bin/pip" install -q py-rattler
    touch "$LAB/venv/.done"
  fi
  "$here/outside" "$LAB/venv/bin/python" "$here/conda_install.py" "$@"
}

# usage: add_logins ROOT. It also removes what must differ from node to node.
add_logins() {
  local home
  chroot "$1" useradd -m -s /bin/bash -p '*' ops
  for home in root home/ops; do install -D -m 644 "$LAB/id_ed25519.pub" "$1/$home/.ssh/authorized_keys"; done
  rm -f "$1"/etc/ssh/ssh_host_*
  : | tee "$1/etc/machine-id" >"$1/etc/resolv.conf"
}

build_base() {
  local packages="systemd,systemd-sysv,dbus,openssh-server,sudo,containerd,runc,containernetworking-plugins,\
iptables,nftables,conntrack,iproute2,ethtool,procps,busybox-static,curl,haproxy,python3,rpm,dnf,dnf-plugins-core,tcsh"
  [[ $(cat "$LAB/base/.done" 2>/dev/null) == "$packages" ]] && return
  say "building the node root file system"
  down
  rm -rf "$LAB/base" "$LAB/saved"
  "$here/outside" mmdebstrap --quiet --variant=minbase bookworm "$LAB/base" --include="$packages"
  # These units would reach through to the kernel that all nodes share with this machine.
  systemctl --root "$LAB/base" mask systemd-{sysctl,binfmt,modules-load,pstore}.service \
    systemd-journald-audit.socket getty.target console-getty.service sys-kernel-{debug,tracing,config}.mount \
    {dnf-makecache,apt-daily,apt-daily-upgrade,fstrim,e2scrub_all}.timer e2scrub_reap.service &>/dev/null
  systemctl --root "$LAB/base" disable haproxy containerd &>/dev/null
  [[ -e $LAB/id_ed25519 ]] || ssh-keygen -q -t ed25519 -N '' -C lab -f "$LAB/id_ed25519"
  add_logins "$LAB/base"
  echo "$packages" >"$LAB/base/.done"
}

build_parts() {
  local parts=$LAB/parts
  [[ -e $parts/.done ]] && return
  say "fetching etcd and CoreDNS"
  rm -rf "$parts"
  # Debian 13 has etcd 3.5; Debian 12's 3.4 is too old for kubeadm.
  "$here/outside" mmdebstrap --quiet --variant=extract --include=etcd-server,etcd-client trixie "$parts"
  conda_install "$parts/coredns" coredns
  gcc -static -Os -s -o "$parts/pause" "$here/pause.c"
  "$here/oci_image.py" "$parts/busybox.tar" lab.local/busybox:1 "$LAB/base" "$LAB/base/bin/busybox:/bin/busybox"
  touch "$parts/.done"
}

# extract_testing PACKAGES FOLDER: unpacks packages of Debian testing, with what they depend on.
extract_testing() {
  local checks_expiry=true
  # testing's index expires in a week. mmdebstrap does not read this machine's apt settings, so that one is passed on.
  eval "$(apt-config shell checks_expiry Acquire::Check-Valid-Until/b)"
  "$here/outside" mmdebstrap --quiet --variant=extract --aptopt="Acquire::Check-Valid-Until $checks_expiry" \
    --include="$1" testing "$2"
}

# Debian testing has a later patch release of etcd 3.5. $LAB/parts/newer/etcd.tar is its image, under its true version.
build_newer_etcd() {
  local newer=$LAB/parts/newer version
  [[ -e $newer/.done ]] && return
  say "fetching a newer etcd"
  rm -rf "$newer"
  extract_testing etcd-server,etcd-client "$newer"
  gcc -static -Os -s -o "$newer/etcd36" "$here/etcd36.c"
  version=$("$newer/usr/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2" --library-path "$newer/usr/lib/x86_64-linux-gnu" \
    "$newer/usr/bin/etcd" --version | sed -n 's/^etcd Version: //p')
  "$here/oci_image.py" "$newer/etcd.tar" "registry.k8s.io/etcd:$version-0" "$newer/usr" \
    "$newer"/usr/bin/etcd:/usr/local/bin/etcd "$newer"/usr/bin/etcdctl:/usr/local/bin/etcdctl \
    "$newer"/usr/bin/etcdutl:/usr/local/bin/etcdutl
  echo "$version" >"$newer/version"
  touch "$newer/.done"
}

# $LAB/release/vX/{bin,images}: the binaries, and an OCI archive for each image that kubeadm lists.
build_release() {
  local release=$LAB/release/v$1 bin=$LAB/conda/$1/bin parts=$LAB/parts image name contents libraries
  [[ -e $release/.done ]] && return
  say "building release v$1"
  conda_install "$LAB/conda/$1" "kubernetes-server=$1" "kubernetes-client=$1"
  mkdir -p "$release"/{bin,images}
  cp "$bin"/{kubeadm,kubelet,kubectl} "$release/bin"
  for image in $("$here/outside" "$bin/kubeadm" config images list --kubernetes-version "v$1"); do
    name=$(basename "${image%:*}")
    libraries=$LAB/base
    [[ $image != */etcd:3.6.* ]] || name=etcd-3.6
    case $name in
      etcd-3.6) build_newer_etcd
        name=etcd libraries=$parts/newer/usr
        contents=("$parts"/newer/etcd36:/usr/local/bin/etcd "$libraries"/bin/etcd:/usr/local/lib/etcd
          "$libraries"/bin/etcdctl:/usr/local/bin/etcdctl "$libraries"/bin/etcdutl:/usr/local/bin/etcdutl) ;;
      pause) contents=("$parts/pause:/pause") ;;
      coredns) contents=("$parts/coredns/bin/coredns:/coredns") ;;
      etcd) contents=("$parts"/usr/bin/etcd:/usr/local/bin/etcd "$parts"/usr/bin/etcdctl:/usr/local/bin/etcdctl
        "$parts"/usr/bin/etcdutl:/usr/local/bin/etcdutl) ;;
      kube-proxy) contents=("$bin/$name:/usr/local/bin/$name" "$LAB/base/usr/sbin/conntrack:/usr/sbin/conntrack")
        for tool in {iptables,ip6tables}{,-save,-restore}; do
          contents+=("$LAB/base/usr/sbin/xtables-nft-multi:/usr/sbin/$tool")
        done
        for plugin in "$LAB"/base/usr/lib/x86_64-linux-gnu/xtables/*.so; do contents+=("$plugin:${plugin#"$LAB/base"}"); done ;;
      *) contents=("$bin/$name:/usr/local/bin/$name") ;;
    esac
    "$here/oci_image.py" "$release/images/$name.tar" "$image" "$libraries" "${contents[@]}"
  done
  touch "$release/.done"
}

# newest_of SPEC: prints the newest release that fits a conda specification.
newest_of() {
  conda_install "$LAB/conda/newest" "$1" >&2
  "$LAB/conda/newest/bin/kubeadm" version -o short
}

# Prints the newest release that the registry offers, after the newest of the minor release before it.
newest() {
  local last minor
  flock 7
  last=$(newest_of kubernetes-server)
  IFS=. read -r _ minor _ <<<"$last"
  echo "$(newest_of "kubernetes-server=1.$((minor - 1))") $last"
}

build_missing() {
  flock 7
  "$here/need" mmdebstrap debian-archive-keyring runc iproute2 nftables openssh-client gcc libc6-dev python3
  build_base
  build_parts
  for version; do build_release "${version#v}"; done
}

# All labs share what is built, and take turns to build it.
build() {
  local versions=("$@")
  mkdir -p "$BUILT"
  if [[ $* == newest ]]; then
    read -ra versions <<<"$(LAB=$BUILT newest 7>"$BUILT/building")"
    ((${#versions[@]} == 2)) || { say "the newest releases could not be found"; exit 1; }
    echo "${versions[*]}"
  fi
  LAB=$BUILT build_missing "${versions[@]}" 7>"$BUILT/building"
}
