# shellcheck shell=bash disable=SC2034,SC2154
# A cluster laid out as sealos lays it out. See ../../README.md.

flavour=$here/flavours/sealos
# shellcheck source=tests/lab/flavours/parts.sh
. "$here/flavours/parts.sh"

HUB=sealos.hub:5000
VIP=10.103.97.2
kubeadm_config=$flavour/kubeadm.yaml
# kubeadm's preflight would ask containerd itself for the images, under names that it does not have.
init_flags=(--skip-phases preflight)
join_flags=(--skip-phases preflight)

before_provisioning() {
  local store
  store=$(root_of master0)/var/lib/registry
  install -D -m 644 -t "$store" "$LAB/release/$version"/images/*.tar
  balancer_image "$store/lvscare.tar" ghcr.io/labring/lvscare:v5.0.1
  write_clusterfile
}

lay_out() {
  local root endpoint=$VIP
  root=$(root_of "$1")
  copy_files "$1"
  "$here/grpcio" "$root/usr/local/lib/lab"
  [[ $1 == worker* ]] || endpoint=$(address master0)
  printf '%s sealos.hub\n%s apiserver.cluster.local\n' "$(address master0)" "$endpoint" >>"$root/etc/hosts"
  mkdir -p "$root/etc/containerd/certs.d/$HUB"
  echo "[host.\"http://$HUB\"]" >"$root/etc/containerd/certs.d/$HUB/hosts.toml"
  sed -i "s|registry.k8s.io/pause|$HUB/pause|" "$root/etc/containerd/config.toml"
  printf '\n[plugins."io.containerd.grpc.v1.cri".registry]\n  config_path = "/etc/containerd/certs.d"\n' >>"$root/etc/containerd/config.toml"
  on "$1" systemctl enable --quiet --now image-cri-shim
  [[ $1 != master0 ]] || on "$1" systemctl enable --quiet --now registry
  [[ $1 == master* ]] || balance "$1"
}

# The static pod serves the virtual address. A rule stands in for it until the worker has joined.
balance() {
  balancer_config $VIP >"$(root_of "$1")/etc/haproxy/haproxy.cfg"
  on "$1" nft "add table ip once; add chain ip once out { type nat hook output priority -100; };
    add rule ip once out ip daddr $VIP dnat to $(address master0)"
}

# A control plane pulls kubeadm's images beforehand. All else is pulled by a kubelet, through the shim.
load_images() {
  local image
  [[ $1 == master* ]] || return 0
  retry 60 on "$1" curl -fs "http://$HUB/v2/"
  for image in $("$here/outside" "$LAB/release/$version/bin/kubeadm" config images list --kubernetes-version "$version"); do
    on "$1" ctr -n k8s.io images pull --plain-http "$HUB/${image#*/}" >/dev/null
  done
}

after_joining() {
  local node
  for node in $(masters); do
    sed -i "s|.* apiserver.cluster.local|$(address "$node") apiserver.cluster.local|" "$(root_of "$node")/etc/hosts"
  done
  for node in $(workers); do
    retry 180 on "$node" curl -fs http://127.0.0.1:8081/healthz
    on "$node" nft delete table ip once
  done
  # sealos signs the certificates itself, so the cluster's configuration does not know how long they last.
  edit_configmap kubeadm-config 's/\(caCertificateValidityPeriod:\) .*/\1 87600h0m0s/
    s/\(certificateValidityPeriod:\) .*/\1 8760h0m0s/'
}

write_clusterfile() {
  local node workers=()
  for node in $(workers); do workers+=("$(address "$node"):22"); done
  mkdir "$LAB/inventory"
  sed "s|@VERSION@|$version|; s|@KEY@|$LAB/id_ed25519|; s|@MASTERS@|$(each_master @ADDRESS@:22 | paste -sd,)|
    s|@WORKERS@|$(IFS=,; echo "${workers[*]}")|" "$flavour/Clusterfile" >"$LAB/inventory/Clusterfile"
}
