# shellcheck shell=bash disable=SC2154
# Part of `lab`: copies of clusters, which any lab can boot. A copy is what a power cut of every node would leave.

# The copies that these scripts made. A change to any of them begins a new folder.
saved_clusters() {
  local scripts
  scripts=$(cd "$here" && find . -type f ! -name '*.md' ! -name '*.pyc' | sort | xargs sha256sum && echo "${LAB_NEWER_TOOLS:-}")
  echo "$BUILT/saved/$(sha256sum <<<"$scripts" | cut -c1-12)"
}

# usage: copy_cluster FROM TO. Programs and images' layers are never written in place, so the copy shares them.
copy_cluster() (
  cd "$1" || exit
  shared=$(find nodes -xdev -type f -size +2M \( -perm -u+x -o -path '*/blobs/sha256/*' \))
  parts=(nodes ssh_config known_hosts kubeconfig)
  [[ ! -d inventory ]] || parts+=(inventory)
  tar -c --one-file-system --sparse --xattrs --xattrs-include='*' --numeric-owner --warning=no-file-ignored \
    --exclude='nodes/*/work/*' --exclude='console.log' --anchored --no-wildcards --exclude-from=<(echo "$shared") "${parts[@]}" |
    tar -xC "$2" --xattrs --xattrs-include='*' --numeric-owner
  xargs -d '\n' cp --link --parents -t "$2" <<<"$shared"
)

# usage: replace_path FOLDER OLD NEW, in the files that name their lab.
replace_path() { grep -rlF "$2" "$1"/ssh_config "$1"/inventory 2>/dev/null | xargs -r sed -i "s|$2|$3|g" || true; }

# The nodes are frozen for about a second, and then go on.
save() {
  local saved copy node status=0
  saved=$(saved_clusters)
  mkdir -p "$saved"
  find "$BUILT/saved" -mindepth 1 -maxdepth 1 -mmin +120 ! -path "$saved" -exec rm -rf {} +
  copy=$(mktemp -d "$saved/.part.XXXXXX")
  for node in $(nodes); do rt pause "$node"; done
  copy_cluster "$LAB" "$copy" &
  wait $! || status=$?
  for node in $(nodes); do rt resume "$node"; done
  ((status == 0)) || { rm -rf "$copy"; return "$status"; }
  replace_path "$copy" "$LAB" @LAB@
  (
    flock 7
    rm -rf "${saved:?}/$1"
    mv "$copy" "$saved/$1"
  ) 7>"$BUILT/saving"
}

is_saved() { [[ -d $(saved_clusters)/$1 ]]; }

restore() {
  is_saved "$1" || { say "nothing is saved as '$1'"; trap - EXIT; exit 2; }
  down
  (
    flock --shared 7
    copy_cluster "$(saved_clusters)/$1" "$LAB"
  ) 7>"$BUILT/saving"
  replace_path "$LAB" @LAB@ "$LAB"
  start
  ready
  say "restored $1"
}
