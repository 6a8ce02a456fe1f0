# shellcheck shell=sh
# Asks kubeadm about the objects that it keeps in the API. It writes only inside upkeel's own folder.
#   render PROGRAM CONFIGURATION [PATCH_NAME TEXT]...
#                                  prints what a dry run of each phase says; @VERSION@ stands for kubeadm's own
#   preflight PROGRAM              prints the errors of an upgrade's first checks
#   record HOP                     prints what was recorded before `kubeadm upgrade apply`

if [ "$1" = record ]; then
  [ ! -e "$TOP/previous/$2/objects.json" ] || cat "$TOP/previous/$2/objects.json"
  exit 0
fi

kubeadm=$(program kubeadm "$2")
enter_scratch
# shellcheck disable=SC2034
DRY_RUN=$PWD/out

# dry_run PHASE INIT_ARGUMENT...
dry_run() {
  phase=$1
  shift
  ask "$kubeadm" init "$@" --dry-run >printed 2>log || die "$(kubeadms_reason log)"
  encoded "$phase" <printed
}

case $1 in
  render)
    version=$(version_of kubeadm "$kubeadm")
    printf '%s' "$3" | sed "s/@VERSION@/$version/" >config.yaml
    shift 3
    write_patches "$@"
    # Some releases read this even in a dry run. It has no credentials, and leads nowhere.
    echo '{"apiVersion": "v1", "kind": "Config", "current-context": "a", "users": [{"name": "a", "user": {}}],
      "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
      "clusters": [{"name": "a", "cluster": {"server": "https://127.0.0.1:1"}}]}' >out/admin.conf
    dry_run addon/coredns phase addon coredns --config config.yaml
    dry_run addon/kube-proxy phase addon kube-proxy --config config.yaml
    dry_run upload-config phase upload-config all --config config.yaml
    case $version in
      v1.2?.* | v1.3[01].*)
        # There the phase works only after two others of the same run, which make a throwaway CA and admin.conf.
        sed "s|\"certificatesDir\":\"[^\"]*\"|\"certificatesDir\":\"$PWD/pki\"|" config.yaml >apart.yaml
        skipped=preflight,kubelet-start,control-plane,etcd,wait-control-plane,upload-config,upload-certs
        skipped=$skipped,mark-control-plane,kubelet-finalize,addon,show-join-command
        for name in etcd-ca etcd-server etcd-peer etcd-healthcheck-client apiserver-etcd-client front-proxy-ca \
          front-proxy-client apiserver apiserver-kubelet-client sa; do skipped=$skipped,certs/$name; done
        for name in kubelet scheduler controller-manager super-admin; do skipped=$skipped,kubeconfig/$name; done
        dry_run bootstrap-token --config apart.yaml "--skip-phases=$skipped"
        ;;
      *) dry_run bootstrap-token phase bootstrap-token --config config.yaml ;;
    esac
    ;;
  preflight)
    # No kubeadm takes this version, so the dry run ends as soon as the checks have run. A closed pipe ends it sooner:
    # its health checks come after CoreDNS's, and print every Node.
    {
      ask "$kubeadm" upgrade apply v2.0.0 --dry-run --ignore-preflight-errors=SystemVerification 2>&3 |
        sed -n '/^\[upgrade\] Running cluster health checks/q'
    } 3>&1 | sed -n '/\[ERROR /,$p'
    ;;
esac
