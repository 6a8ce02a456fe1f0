# shellcheck shell=sh
# usage: [PATH...]. Backs up this control plane, and those paths too. It is given snapshot.sh's variables, and:
#   called    the backup's name
#   replaced  when the backup of this name was taken that this one is to replace, if there is one
#   series    `automatic` for a snapshot that the admin did not ask for
#   change    the version that a hop is on the way to
#   tools     an image with etcdctl, or `host` for the host's own. With none there is no snapshot
#   objects   kubeadm's, or nothing if the API is down
#   pki       the folder of the certificates
#   running   the record of what the control plane runs, as `name_images` reads it
: "${called?} ${replaced?} ${series?} ${change?} ${tools?} ${objects?} ${pki?} ${running?}"

backup=$TOP/backups/$called
[ ! -d "$backup" ] || { [ -n "$replaced" ] && [ "$(value "$backup/meta" taken)" = "$replaced" ]; } || exit 0
part=$backup.part
rm -rf "$part"
mkdir -p "$part/files"
trap 'rm -rf "$part"' EXIT
trap 'exit 143' TERM

work=/work
[ "$tools" != host ] || work=$part
etcd_tool() { if [ "$tools" = host ]; then ETCDCTL_API=3 "$@"; else in_image "$tools" "$part" "$@"; fi; }

# The way back from a finished trial leads to the old programs, so the backup gets the manifests as they would be with no
# trial. Each that has been edited in the trial keeps its edit.
leave_out_the_trial() {
  for before in "$TOP"/trial/*.yaml.before; do
    name=$(basename "$before" .before)
    copy=$part/files$MANIFESTS/$name
    if same "$copy" "$TOP/trial/$name.tried"; then
      cat "$before" >"$copy"
    elif [ -e "$before" ] && grep -q emulated.version "$copy"; then
      sed -i "/^ *- *[\"']\?--emulated-version=[0-9.]*[\"']\? *\$/d; s|$(image_of "$copy")|$(image_of "$before")|" "$copy"
      ! manifest_words "$copy" | grep -q emulated.version ||
        die "in $MANIFESTS/$name, give --emulated-version=VERSION a line of its own"
      write "$TOP/trial/$name.edited" <"$MANIFESTS/$name"
    fi
  done
  { grep '^etcd ' "$part/images" || true; grep -v '^etcd ' "$TOP/trial/images" || true; } >"$part/images.part"
  mv "$part/images.part" "$part/images"
}

# copy_the_rest PATH COPY: goes on after a link that dangles, and after nothing else, since a file may be cut short.
copy_the_rest() {
  dangling=$(find -L "$1" -type l)
  if [ -z "$dangling" ] || is_full "$part"; then die "cannot copy $1: $(cat "$part/said")"; fi
  cp -anT "$1" "$2"
}

# What the first try kept of the kubelet's files is as old as the backup that this one replaces.
keep_kubelet_files_afresh() {
  previous=$TOP/previous/${backup##*/}
  files=$(kept_files "$previous")
  printf '%s\n' "$files" | while read -r file; do
    copy=$previous/$(kept_name "$file")
    [ ! -e "$copy" ] || [ ! -e "$file" ] || put_copy "$file" "$copy"
  done
}

taken=$(date -u +%FT%TZ)
if [ -n "$tools" ]; then
  doing "taking an etcd snapshot"
  take_snapshot "$part" "$work"
  doing "verifying the snapshot"
  # etcd ends a snapshot with the SHA-256 of all that comes before.
  [ "$(head -c -32 "$part/etcd.db" | sha256sum | cut -d' ' -f1)" = "$(tail -c 32 "$part/etcd.db" | od -An -v -tx1 | tr -d ' \n')" ] ||
    die "the etcd snapshot does not match its own checksum"
  # etcd 3.6 has this only in etcdutl, which older images lack.
  etcd_tool etcdutl snapshot status "$work/etcd.db" -w json >"$part/etcd-status.json" 2>/dev/null ||
    etcd_tool etcdctl snapshot status "$work/etcd.db" -w json >"$part/etcd-status.json"
fi

doing "copying the manifests, the PKI and the files that they refer to"
own_files=$(kubelet_config_files)
printf '%s\n' /etc/kubernetes/* "$pki" "$KUBELET_CONFIG" /var/lib/kubelet/kubeadm-flags.env "$@" "$own_files" | while IFS= read -r path; do
  case $path in /etc/kubernetes | /etc/kubernetes/ | /etc/kubernetes/tmp) continue ;; esac
  if [ -f "$path" ] || [ -d "$path" ]; then
    # uutils' `cp --parents` would copy a folder's contents onto themselves.
    copy=$part/files/$path
    folder=$(dirname "$copy")
    mkdir -p "$folder"
    # Links are followed, so that the backup holds what they point to; one that dangles is copied as it is.
    cp -RLpfT "$path" "$copy" 2>"$part/said" || copy_the_rest "$path" "$copy"
  fi
done
rm -f "$part/said"
printf %s "$running" >"$part/images"
[ "${backup##*/}" != "before-$(value "$TOP/trial/record" version)" ] || leave_out_the_trial
[ -z "$objects" ] || printf '%s\n' "$objects" >"$part/objects.json"
sum=''
[ -z "$tools" ] || sum=$(checksum "$part/etcd.db")
printf 'format=1\ntaken=%s\nsnapshot=%s\nseries=%s\nchange=%s\n' "$taken" "$sum" "$series" "$change" >"$part/meta"
sync -f "$part"
[ -z "$replaced" ] || keep_kubelet_files_afresh
rm -rf "$backup.old.part"
refuse_to_stop
[ ! -d "$backup" ] || mv "$backup" "$backup.old.part"
if ! mv "$part" "$backup"; then
  [ ! -d "$backup.old.part" ] || mv "$backup.old.part" "$backup"
  exit 1
fi
sync "$TOP/backups"
rm -rf "$backup.old.part"
say "the backup is in $backup"

# Only a verified snapshot of a working cluster displaces others, and only those of its own kind. The hops of one change
# never displace each other.
name=${backup##*/}
[ "${name%%-*}" = files ] || { [ -n "$tools" ] && [ -n "$objects" ]; } || exit 0
for other in "$TOP/backups/${name%%-*}"-*; do
  [ "$other" != "$backup" ] || continue
  [ "$(value "$other/meta" series)" = "$series" ] || continue
  case $other in *.undone-*) of_change='' ;; *) of_change=$(value "$other/meta" change) ;; esac
  echo "$(value "$other/meta" taken) ${of_change:--} $other"
done | sed 's/^ /0 /' | sort | head -n -2 | while read -r _ of_change other; do
  [ "$of_change" != "$change" ] || continue
  doing "pruning $other"
  mv -T "$other" "$part"
  rm -rf "$part"
done
