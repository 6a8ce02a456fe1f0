# shellcheck shell=sh
# Runs kubeadm, the kubelet or kubectl to ask it something.

# program NAME COPY: a COPY is a staged file's checksum, nothing for the installed one, or HOP/NAME for one that was kept.
program() {
  case $2 in
    '') locate "$1" ;;
    */*) echo "$TOP/previous/$2" ;;
    *) echo "$TOP/stage/$2" ;;
  esac
}

# ask PATH ARGUMENT...: where upkeel's folder is mounted noexec, this one process gets a view in which it is not.
ask() {
  if [ -f "$1" ] && [ ! -x "$1" ]; then
    # shellcheck disable=SC2016
    set -- unshare --mount sh -ec 'mount --bind "$0" "$0"; mount -o remount,bind,exec "$0"; exec "$@"' "$TOP" "$@"
  fi
  # The environment is as bare as a job's, since kubeadm copies proxy variables into manifests.
  timeout 60 env -i PATH="$PATH" HOME=/root KUBEADM_INIT_DRYRUN_DIR="${DRY_RUN:-}" \
    KUBEADM_UPGRADE_DRYRUN_DIR="${DRY_RUN:-}" "$@"
}

# Moves into a folder that goes when the script ends. Its `out` is for kubeadm's dry runs.
enter_scratch() {
  make_top
  scratch=$(mktemp -d "$TOP/render.XXXXXX.part")
  trap 'rm -rf "$scratch"' EXIT
  trap 'exit 1' HUP PIPE TERM
  cd "$scratch" || exit 1
  mkdir out patches
}

# write_patches [NAME TEXT]..., in that folder.
write_patches() {
  while [ $# -gt 0 ]; do
    printf '%s' "$2" >"patches/$1"
    shift 2
  done
}

# kubeadms_reason LOG
kubeadms_reason() { grep -v -e '^To see the stack' -e '^[IW][0-9]' "$1" | tail -n 2; }

version_of() {
  case $1 in
    kubeadm) ask "$2" version -o short ;;
    kubelet) ask "$2" --version ;;
    kubectl) ask "$2" version --client ;;
  esac
}
