# shellcheck shell=sh
# usage: try|restore, with static-pod.sh's variables.
# Gives the component a new manifest, and puts the previous one back unless the new one stays ready. `try` is also given:
#   version from    the release on trial, and the one before it
#   running         the record of what the control plane runs, as `name_images` reads it
#   expected text   the checksum of the present manifest, and the new one

mode=$1
[ "$mode" = restore ] || : "${version?} ${from?} ${running?} ${expected?} ${text?}"
trial=$TOP/trial live=$MANIFESTS/$component.yaml
before=$trial/$component.yaml.before next=$trial/$component.yaml.tried

begin_record() {
  rm -rf "$trial"
  mkdir -p "$trial"
  # A trial may last for days, and the kubelet collects the images that nothing runs.
  printf %s "$running" | while read -r _ image name; do
    for held in "$image" "$name"; do pin "$held" 2>/dev/null || true; done
  done
  printf %s "$running" | write "$trial/images"
  since=$(date -u +%FT%TZ)
  printf 'format=1\nversion=%s\nfrom=%s\nsince=%s\n' "$version" "$from" "$since" | write "$trial/record"
}

keep_old() {
  [ "$present" = "$expected" ] || die "$live has changed since the plan was made"
  [ "$(value "$trial/record" version)" = "$version" ] || begin_record
  put_copy "$live" "$before"
  put_text "$text" "$next" 600
}

[ "$mode" != restore ] || put_previous_pod_back
wanted=$(printf %s "$text" | digest)
present=$(checksum "$live")
[ "$present" = "$wanted" ] || replace_pod "the new $component"
[ "$component" != kube-apiserver ] || append "$trial/record" "stamp=$(stamp_of "$live")" || die "$(disk_trouble "$trial")"
