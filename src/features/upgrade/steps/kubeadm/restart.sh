# shellcheck shell=sh
# usage: restart|restore. Gives a control plane the manifests that kubeadm has rendered, and the new kubelet.
# It is given control-plane.sh's variables, and these:
#   hop work         the names of the kept programs, and of the journal
#   supply           where the new kubelet comes from
#   components       those whose manifests are replaced, in the order in which they are
#   etcd_can_return  `yes`, unless etcd moves to another minor release
#   shared_server own_server   the URL that kubelet.conf has, and the one that it is to have. They may be empty
: "${hop?} ${work?} ${supply?} ${components?} ${etcd_can_return?} ${shared_server?} ${own_server?}"

PREVIOUS=$TOP/previous/$hop rendered=$TOP/stage/$work/manifests etcd_stays=''

keep_old() {
  [ -d "$PREVIOUS" ] || die "$PREVIOUS is gone"
  rm -f "$PREVIOUS/started"
  for name in $components; do
    [ -s "$rendered/$name.yaml" ] || die "kubeadm has rendered no $name.yaml"
    put_copy "$MANIFESTS/$name.yaml" "$PREVIOUS/$name.outgoing"
    # A rollback tells by this what the upgrade wrote from what an admin has edited since.
    sum=$(sha256sum "$rendered/$name.yaml")
    append "$PREVIOUS/written" "$sum" || die "cannot write $PREVIOUS/written: $(disk_trouble "$PREVIOUS")"
  done
}

# They go back in the reverse order, so that nothing is newer than the API server wherever the power fails.
list_kept() {
  list_kept_kubelet
  reversed=''
  for name in $components; do reversed="$name $reversed"; done
  for name in $reversed; do
    [ "$name" = "$etcd_stays" ] || kept_as "$PREVIOUS/$name.outgoing" "$MANIFESTS/$name.yaml"
  done
}

point_kubelet_at_its_own_api_server() {
  [ -n "$own_server" ] || return 0
  file=/etc/kubernetes/kubelet.conf
  text=$(cat "$file")
  case $text in
    *"$shared_server"*) text=${text%%"$shared_server"*}$own_server${text#*"$shared_server"} ;;
    *"$own_server"*) return 0 ;;
    *) die "$file has changed since the plan was made" ;;
  esac
  mode=$(stat -L -c %a "$file")
  put_text "$text$NEWLINE" "$file" "$mode"
  sum=$(sha256sum "$file")
  append "$PREVIOUS/written" "$sum" || die "cannot write $PREVIOUS/written: $(disk_trouble "$PREVIOUS")"
}

install_files() {
  for name in $components; do
    mode=$(stat -L -c %a "$MANIFESTS/$name.yaml")
    put_in_place "$rendered/$name.yaml" "$MANIFESTS/$name.yaml" "$mode"
  done
  point_kubelet_at_its_own_api_server
  install_program kubelet "$supply"
}

# A later minor release may have rewritten the data, which the earlier one cannot open then.
let_etcd_stay() {
  [ -z "$etcd_can_return" ] && [ -z "$etcd_stays" ] || return 0
  etcd_stays=etcd KEPT_FILES='' ALL_IS_BACK="$CONTROL_PLANE_IS_BACK, with the new etcd"
  list_kept
  rm -f "$MANIFESTS/.etcd.yaml.upkeel-spare"
}

on_new_etcd() { let_etcd_stay; }

clear_the_way() {
  step_out_wholly || true
  reinstall_package kubelet "$program"
}

case $1 in
  restart)
    replace_control_plane "the new control plane and kubelet"
    # Without this the kubelet's own step only restarts it again.
    { kubelet_fingerprint >"$PREVIOUS/started"; } 2>/dev/null || true
    ;;
  restore)
    ALL_IS_BACK=$CONTROL_PLANE_IS_BACK
    let_etcd_stay
    put_previous_back "control plane" "$ALL_IS_BACK"
    ;;
esac
