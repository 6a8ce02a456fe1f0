# shellcheck shell=sh
# usage: NAME. Describes the backup and the kept programs of that name, as `KEY VALUE` lines. It changes nothing.

backup=$TOP/backups/$1 kept=$TOP/previous/$1

# edited OLD LIVE: says so if the live file is neither the old one nor one that kubeadm or a trial wrote.
edited() {
  [ -e "$1" ] && [ -e "$2" ] && ! same "$1" "$2" || return 0
  # The backup that finishes a trial has the edits that were made until then.
  for known in tried edited; do ! same "$TOP/trial/${2##*/}.$known" "$2" || return 0; done
  grep -qs "^$(checksum "$2") " "$kept/written" || echo "edited $2"
}

# Prints the client certificates whose rights come from RBAC, as the backup has each and as it is now.
credentials() {
  words=$(manifest_words "$backup/files$MANIFESTS/kube-apiserver.yaml")
  certificate=$(printf '%s\n' "$words" | last_flag --kubelet-client-certificate)
  key=$(printf '%s\n' "$words" | last_flag --kubelet-client-key)
  if [ -f "$backup/files$certificate" ] && [ -f "$backup/files$key" ] && [ -f "$certificate" ]; then
    echo "credential $(certificates <"$backup/files$certificate" | base64 -w0),$(certificates <"$certificate" | base64 -w0) $certificate $key"
  fi
  for name in admin super-admin controller-manager scheduler; do
    file=/etc/kubernetes/$name.conf
    earlier=$(kubeconfig_pem client-certificate "$backup/files$file" | base64 -w0)
    echo "credential $earlier,$(kubeconfig_pem client-certificate "$file" | base64 -w0) $file"
  done
}

if [ -d "$backup" ]; then
  echo "backup $(value "$backup/meta" format)"
  if [ -n "$(value "$backup/meta" snapshot)" ]; then
    if [ -f "$backup/etcd.db" ] && [ "$(checksum "$backup/etcd.db")" = "$(value "$backup/meta" snapshot)" ]; then
      echo "snapshot $(value "$backup/meta" snapshot) $(stat -c %s "$backup/etcd.db")"
    else
      echo "damaged yes"
    fi
  fi
  [ ! -e "$backup/etcd-status.json" ] || encoded status <"$backup/etcd-status.json"
  credentials
  kubeconfig_pem certificate-authority "$backup/files/etc/kubernetes/kubelet.conf" | encoded authority
  [ ! -e "$backup/objects.json" ] || encoded objects <"$backup/objects.json"
  for component in $COMPONENTS; do
    file=$MANIFESTS/$component.yaml
    [ ! -e "$backup/files$file" ] || encoded "manifest $component" <"$backup/files$file"
    edited "$backup/files$file" "$file"
  done
  [ ! -e "$backup/images" ] || sed 's/^/image /' "$backup/images"
  (cd "$backup/files" && find . -type f -exec sha256sum {} +) | sha256sum -c 2>/dev/null | sed -n 's,^\.\(.*\): FAILED.*,changed \1,p'
fi

if [ -d "$kept" ]; then
  echo "kept $(cat "$kept/format")"
  for program in kubeadm kubelet kubectl; do
    [ -e "$kept/$program" ] || continue
    echo "version $program $(version_of $program "$kept/$program" 2>/dev/null | tr '\n' ' ')"
    [ -z "$(ls "$kept/packages/$program" 2>/dev/null)" ] || echo "package $program"
  done
  kept_files "$kept" | while read -r file; do
    copy=$(kept_name "$file")
    [ ! -e "$kept/$copy" ] || same "$kept/$copy" "$file" || echo "configuration $file"
    edited "$kept/$copy" "$file"
  done
fi
