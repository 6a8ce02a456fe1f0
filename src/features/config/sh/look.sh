# shellcheck shell=sh
# Answers a question, and writes only in a scratch folder.
#   warnings CONFIGURATION   prints what kubeadm says on reading it
#   missing PATH...          prints those that are not there
#   last-words POD_UID       prints why a pod of kube-system has exited

case $1 in
  warnings)
    kubeadm=$(program kubeadm '')
    enter_scratch
    printf '%s' "$2" >config.yaml
    # shellcheck disable=SC2034
    DRY_RUN=$PWD/out
    ask "$kubeadm" init phase control-plane scheduler --config config.yaml --dry-run >/dev/null 2>log ||
      die "$(kubeadms_reason log)"
    cat log
    ;;
  missing)
    shift
    for path; do [ -e "$path" ] || printf '%s\n' "$path"; done
    ;;
  last-words)
    for log in "$POD_LOGS"/kube-system_*_"$2"/*/*.log; do
      last_words "$log"
      break
    done
    ;;
esac
