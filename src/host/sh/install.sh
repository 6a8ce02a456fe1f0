# shellcheck shell=sh
# Replaces programs, and keeps what they replace.

# install_program NAME SUPPLY: a staged file's checksum, a staged folder of packages, or nothing if it is right already.
install_program() {
  [ -n "$2" ] || return 0
  path=$(locate "$1")
  case $2 in
    */*)
      staged=$TOP/stage/$2/$1
      [ -d "$staged" ] || die "the $1 package is not staged"
      doing "installing the $1 package"
      [ ! -e "$staged/from-repository" ] || move_repository "$(value "$staged/meta" manager)" "$(value "$staged/meta" version)"
      install_packages "$(value "$staged/meta" manager)" "$staged"
      ;;
    *)
      find_manager "$path"
      [ -z "$manager" ] || die "$path has come to belong to a package since the plan was made"
      put_in_place "$TOP/stage/$2" "${path:-/usr/bin/$1}" 755 "$2"
      ;;
  esac
  say "installed ${path:-/usr/bin/$1}"
}

# reinstall_package NAME PATH: puts back the package that `keep_previous` kept, if the program is a package's. Sets `manager`.
reinstall_package() {
  find_manager "$2"
  if [ -z "$manager" ]; then
    return 0
  elif has_files "$PREVIOUS/packages/$1"; then
    install_packages "$manager" "$PREVIOUS/packages/$1"
  elif ! same "$2" "$PREVIOUS/$1"; then
    die "the previous $1 package was in no repository, so it must be installed by hand"
  fi
}

# Puts back the copy of a program that `keep_previous` made.
reinstall_previous() {
  path=$(locate "$1")
  reinstall_package "$1" "$path"
  [ -n "$manager" ] || put_in_place "$PREVIOUS/$1" "$path" 755
}

# keep_previous HOP: the old binaries, kubelet configuration and images, once a hop.
keep_previous() {
  # shellcheck disable=SC2034
  HOP=$1 PREVIOUS=$TOP/previous/$1
  [ ! -d "$PREVIOUS" ] || return 0
  doing "keeping the current binaries, kubelet configuration and images"
  # In a subshell, so that the caller's variables stay as they are.
  (fill_previous)
}

fill_previous() {
  rm -rf "$PREVIOUS.part"
  (umask 077 && mkdir -p "$PREVIOUS.part")
  echo 1 >"$PREVIOUS.part/format"
  for program in kubeadm kubelet kubectl; do
    path=$(locate $program)
    [ -n "$path" ] || continue
    # A program is replaced by another file, never rewritten, so a link will do.
    ln "$path" "$PREVIOUS.part/$program" 2>/dev/null || cp -p "$path" "$PREVIOUS.part/$program"
    find_manager "$path"
    [ -z "$manager" ] || keep_package "$manager" $program "$PREVIOUS.part"
  done
  for file in $KUBELET_PATHS; do
    [ ! -e "$file" ] || cp -p "$file" "$PREVIOUS.part/"
  done
  # kubeadm writes none of these, but a hook or the admin may change them to suit the new kubelet.
  files=$(kubelet_config_files)
  printf '%s\n' "$files" | while read -r file; do
    [ "$file" = "$KUBELET_CONFIG" ] || [ ! -f "$file" ] || {
      mkdir -p "$PREVIOUS.part/files"
      cp -p --parents "$(readlink -f "$file")" "$PREVIOUS.part/files"
    }
  done
  whole_images | sed -n 's,^\([^ ]*/\(kube-[a-z-]*\|etcd\|coredns\|pause\):[^ ]*\) .*,\1,p' >"$PREVIOUS.part/images"
  while read -r image; do pin "$image"; done <"$PREVIOUS.part/images"
  # What runs may have no name of that kind, or none at all.
  container_images | cut -d' ' -f1,2 | sort -u >"$PREVIOUS.part/running"
  while read -r _ image; do pin "$image" 2>/dev/null || true; done <"$PREVIOUS.part/running"
  find "$PREVIOUS.part" -type f -exec sync {} +
  mv "$PREVIOUS.part" "$PREVIOUS"
}
