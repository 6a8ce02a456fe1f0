# shellcheck shell=sh
# Gets Kubernetes' packages ready, without changing the host.
#   probe apt|dnf VERSION NAME...                  fails unless the repository has each
#   installed dnf VERSION NAME...                  fails unless each, as it is installed now, can be had for the way back
#   stage apt|dnf VERSION FOLDER needed|waived [NAME FILES]...
#                                                  The fifth is of that way back. FILES are CHECKSUM=FILE_NAME words from the bundle; none means download
# Each NAME gets a folder with its package and whatever else installing that takes.

mode=$1 manager=$2 version=$3
shift 3
make_view moved

if [ "$mode" = probe ]; then
  for name; do offered "$name" >/dev/null; done
  exit $?
fi

if [ "$mode" = installed ]; then
  open_view as-it-is
  for name; do
    ! has_files "$TOP/stage/upgrade-v$version/packages/previous/$name" || continue
    ! has_files "$TOP/previous/before-v$version/packages/$name" || continue
    installed=$(rpm -q "$name")
    in_view -q repoquery --available "$installed" 2>"$view/said" | grep . >/dev/null ||
      die "the installed $installed is in no repository, so a rollback could not put it back. $(complaints)"
  done
  exit 0
fi

folder=$TOP/stage/$1 way_back=$2
shift 2
while [ $# -gt 0 ]; do
  name=$1 files=$2 part=$folder/$1.part
  shift 2
  [ ! -d "$folder/$name" ] || continue
  doing "fetching the $name package"
  rm -rf "$part"
  mkdir -p "$part"
  if [ "$manager" = dnf ]; then
    # An rpm cannot be rebuilt from its files, so the way back needs the installed one from where it came.
    rm -f "$view/refreshed"
    open_view as-it-is
    if ! has_files "$folder/previous/$name" && ! dnf_download "$folder/previous/$name" reinstall "$name" >/dev/null 2>&1; then
      lack="the installed $name package is in no repository, so it could not be put back"
      if [ "$way_back" = waived ]; then notice "$lack"; else die "$lack"; fi
    fi
  fi
  if [ -n "$files" ]; then
    for file in $files; do ln "$TOP/stage/${file%%=*}" "$part/${file#*=}"; done
    [ -e "$view/refreshed" ] || open_view as-it-is
    # An air-gapped host has no repository to ask, and needs none if the bundle is complete.
    [ "$manager" = apt ] || ! in_view --disablerepo='*' --setopt=tsflags=test install "$part"/* >/dev/null 2>&1 || files=complete
    [ "$files" = complete ] || gather "$part" "$part"/*
  else
    wanted=$(offered "$name")
    gather "$part" "$wanted"
    if [ "$manager" = dnf ] && grep -qsE '^gpgcheck *= *(1|[Tt]rue|yes)' "$view"/ours/*; then : >"$part/signed"; fi
    : >"$part/from-repository"
  fi
  [ -n "$(find "$part" -name "${name}[_-][0-9]*")" ] || die "$manager fetched no $name package"
  [ "$name" = kubelet ] || [ -z "$(find "$part" -name 'kubelet[_-][0-9]*')" ] ||
    die "installing $name would upgrade the kubelet too, before its Node is drained"
  printf 'manager=%s\nversion=%s\n' "$manager" "$version" >"$part/meta"
  sync "$part"/*
  mv "$part" "$folder/$name"
done
