# shellcheck shell=sh
# Keeps kubeadm's files whole: puts them back from the copies that were taken before it began, and syncs them.

# kubeadms_files ACTION...: runs `find` over the files and folders that kubeadm may write. It syncs none of them itself.
kubeadms_files() {
  authority=$(manifest_words "$MANIFESTS/kube-apiserver.yaml" | last_flag --client-ca-file)
  for place in /etc/kubernetes ${authority:+"${authority%/*}"} $KUBELET_PATHS; do
    [ ! -e "$place" ] || find -L "$place" -path /etc/kubernetes/tmp -prune -o \( -type f -o -type d \) "$@" || return 1
  done
}

# put_back JOB_FOLDER FILE_NAME. The kubelet ignores the hidden name.
put_back() {
  rm -f "$MANIFESTS/.$2"
  # A link needs no room on a full disk.
  { cp -p "$1/manifests/$2" "$MANIFESTS/.$2" || ln -f "$1/manifests/$2" "$MANIFESTS/.$2"; } &&
    sync "$MANIFESTS/.$2" && mv -f "$MANIFESTS/.$2" "$MANIFESTS/$2" && return 0
  rm -f "$MANIFESTS/.$2"
  return 1
}

# kubeadm moves the old manifest out before it moves the new one in.
put_back_missing() {
  for kept in "$1"/manifests/*.yaml; do
    if [ -s "$kept" ] && [ ! -s "$MANIFESTS/${kept##*/}" ]; then
      put_back "$1" "${kept##*/}" || die "${kept##*/} is missing, and cannot be put back: $(disk_trouble "$MANIFESTS")"
      say "${kept##*/} was missing, and was put back"
    fi
  done
}
