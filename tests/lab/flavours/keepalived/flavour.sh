# shellcheck shell=bash disable=SC2034,SC2154
# A cluster with no load balancer, whose endpoint is an address that keepalived moves among the control planes.

floating=$NET.100
kubeadm_config=$LAB/nodes/master0/kubeadm.yaml

# usage: keepalived_conf NODE. The first control plane takes the address back when its API server is ready.
keepalived_conf() {
  cat <<END
global_defs {
  script_user root
}
vrrp_script api_server {
  script "/usr/bin/curl -fsk -m 2 -o /dev/null https://127.0.0.1:6443/readyz"
  interval 3
  weight -10
  fall 3
  rise 2
}
vrrp_instance api {
  interface eth0
  virtual_router_id 51
  priority $((102 - ${1#master}))
  virtual_ipaddress {
    $floating/24
  }
  track_script {
    api_server
  }
}
END
}

before_provisioning() {
  local node root library
  "$here/need" keepalived
  sed "s|^controlPlaneEndpoint: .*|controlPlaneEndpoint: $floating:6443|" "$here/kubeadm.yaml" >"$kubeadm_config"
  for node in $(masters); do
    root=$LAB/nodes/$node/rootfs
    install -D /usr/sbin/keepalived "$root/usr/sbin/keepalived"
    install -D -m 644 /lib/systemd/system/keepalived.service "$root/etc/systemd/system/keepalived.service"
    for library in $(ldd /usr/sbin/keepalived | grep -o '/lib/[^ ]*'); do
      [[ -e $root/usr$library ]] || install -D "$library" "$root/usr$library"
    done
    keepalived_conf "$node" | install -D -m 644 /dev/stdin "$root/etc/keepalived/keepalived.conf"
    on "$node" systemctl daemon-reload
    on "$node" systemctl enable --quiet --now keepalived
  done
}
