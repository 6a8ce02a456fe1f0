# shellcheck shell=sh
# Replaces programs, and keeps what they replace.

KUBELET_FILES="config.yaml kubeadm-flags.env instance-config.yaml"

# put_in_place SOURCE DESTINATION MODE [CHECKSUM]: a running program keeps its old file.
put_in_place() {
  beside=${2%/*}/.${2##*/}.upkeel
  (umask 077 && cat "$1" >"$beside")
  if [ -n "${4:-}" ] && [ "$(checksum "$beside")" != "$4" ]; then
    rm -f "$beside" "$1"
    die "the staged copy of ${2##*/} is damaged, and was removed"
  fi
  [ ! -e "$2" ] || chown --reference="$2" "$beside"
  chmod "$3" "$beside"
  sync "$beside"
  mv -f "$beside" "$2"
  if command -v restorecon >/dev/null; then restorecon "$2" || true; fi
}

# install_program NAME CHECKSUM: an empty checksum means that the installed one is right already.
install_program() {
  [ -n "$2" ] || return 0
  path=$(locate "$1")
  put_in_place "$TOP/stage/$2" "${path:-/usr/bin/$1}" 755 "$2"
  echo "upkeel: installed ${path:-/usr/bin/$1}"
}

# keep_previous HOP: the old binaries, kubelet configuration and images, once a hop.
keep_previous() {
  PREVIOUS=$TOP/previous/$1
  [ ! -d "$PREVIOUS" ] || return 0
  echo "upkeel: keeping the current binaries, kubelet configuration and images"
  rm -rf "$PREVIOUS.part"
  (umask 077 && mkdir -p "$PREVIOUS.part")
  echo 1 >"$PREVIOUS.part/format"
  for program in kubeadm kubelet kubectl; do
    path=$(locate $program)
    [ -z "$path" ] || cp -p "$path" "$PREVIOUS.part/$program"
  done
  for file in $KUBELET_FILES; do
    [ ! -e "/var/lib/kubelet/$file" ] || cp -p "/var/lib/kubelet/$file" "$PREVIOUS.part/"
  done
  cp -p /etc/kubernetes/kubelet.conf "$PREVIOUS.part/"
  whole_images | sed -n 's,^\([^ ]*/\(kube-[a-z-]*\|etcd\|coredns\|pause\):[^ ]*\) .*,\1,p' >"$PREVIOUS.part/images"
  while read -r image; do pin "$image"; done <"$PREVIOUS.part/images"
  sync "$PREVIOUS.part"/*
  mv "$PREVIOUS.part" "$PREVIOUS"
}
