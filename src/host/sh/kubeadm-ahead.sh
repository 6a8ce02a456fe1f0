# shellcheck shell=sh
# What kubeadm does before a control plane's one restart. It is given these:
#   recipe              the configuration from which the manifests are rendered
#   configures_kubelet  `yes`, unless the admin skips that phase
#   certificates        those to renew
: "${recipe?} ${configures_kubelet?} ${certificates?}"

# work_ahead KUBEADM STAGED [PREFLIGHT_ARGUMENT...]: leaves the new manifests in STAGED/manifests.
work_ahead() {
  kubeadm=$1 staged=$2
  shift 2
  [ $# -eq 0 ] || "$kubeadm" "$@"
  doing "rendering the manifests"
  rm -rf "$staged/manifests" "$staged/rendering"
  mkdir -p "$staged/manifests" "$staged/rendering"
  printf '%s' "$recipe" >"$staged/recipe.yaml"
  for phase in control-plane/all etcd/local; do
    (cd "$staged" && KUBEADM_INIT_DRYRUN_DIR=$staged/rendering \
      "$kubeadm" init phase "${phase%/*}" "${phase#*/}" --config recipe.yaml --dry-run >/dev/null)
  done
  for component in $COMPONENTS; do
    rendered=$(find "$staged/rendering" -name "$component.yaml")
    [ -z "$rendered" ] || mv "$rendered" "$staged/manifests/"
  done
  rm -rf "$staged/rendering"
  [ -z "$configures_kubelet" ] || "$kubeadm" upgrade node phase kubelet-config "--config=$staged/kubeadm.yaml"
  renew_certificates "$kubeadm"
}

renew_certificates() {
  for name in $certificates; do
    doing "renewing certificates: $name"
    "$1" certs renew "$name"
  done
}
