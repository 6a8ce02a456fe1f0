# shellcheck shell=sh
# Asks kubeadm and the kubelet what they would do. It writes only inside upkeel's own folder.
#   render PROGRAM CONFIGURATION [PATCH_NAME TEXT]...   prints each manifest
#   refusals PROGRAM FLAG...                            prints each flag that the kubelet refuses, and why

case $1 in
  render)
    kubeadm=$(program kubeadm "$2")
    enter_scratch
    printf '%s' "$3" >config.yaml
    shift 3
    write_patches "$@"
    # Without --dry-run these would overwrite the live manifests.
    # shellcheck disable=SC2034
    DRY_RUN=$PWD/out
    for phase in control-plane/all etcd/local; do
      ask "$kubeadm" init phase "${phase%/*}" "${phase#*/}" --config config.yaml --dry-run >log 2>&1 ||
        die "$(kubeadms_reason log)"
    done
    for component in $COMPONENTS; do
      find out -name "$component.yaml" -exec cat {} \; -quit | encoded "$component"
    done
    ;;
  refusals)
    kubelet=$(program kubelet "$2")
    shift 2
    # The kubelet judges its flags and gates first, and then always ends over the missing file.
    for flag; do
      said=$(ask "$kubelet" "$flag" "--config=$TOP/no-such-file" 2>&1) || true
      case $said in
        *"unknown flag"*) ;;
        *no-such-file* | *"invalid argument"*) continue ;;
        *"feature gate"* | *"depends on features"*) ;;
        *) die "the kubelet gave no answer about $flag: $said" ;;
      esac
      printf '%s\n' "$said" | tail -n 1 | encoded "$flag"
    done
    ;;
esac
