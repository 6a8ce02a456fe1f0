# shellcheck shell=sh
# usage: HOP CONFIGMAPS ETCD_IMAGE ETCD_ENDPOINT CERTIFICATES_FOLDER [PATH...]
# With no image there is no snapshot: kubeadm does not run this cluster's etcd.

backup=$TOP/backups/$1 configmaps=$2 image=$3 endpoint=$4 pki=$5
shift 5
[ ! -d "$backup" ] || exit 0
part=$backup.part
rm -rf "$part"
mkdir -p "$part/files"
trap 'rm -rf "$part"' EXIT
trap 'exit 143' TERM

# Hosts have no etcdctl, but etcd's own image does.
etcd_tool() {
  containerd tasks delete --force upkeel-etcd >/dev/null 2>&1 || true
  containerd containers delete upkeel-etcd >/dev/null 2>&1 || true
  containerd run --rm --net-host --mount "type=bind,src=$part,dst=/backup,options=rbind:rw" \
    --mount "type=bind,src=$pki/etcd,dst=/pki,options=rbind:ro" "$image" upkeel-etcd "$@" </dev/null
}

if [ -n "$image" ]; then
  echo "upkeel: taking an etcd snapshot"
  etcd_tool etcdctl --endpoints "https://$endpoint" --cacert /pki/ca.crt --cert /pki/healthcheck-client.crt \
    --key /pki/healthcheck-client.key snapshot save /backup/etcd.db
  echo "upkeel: verifying the snapshot"
  # etcd ends a snapshot with the SHA-256 of all that comes before.
  [ "$(head -c -32 "$part/etcd.db" | sha256sum | cut -d' ' -f1)" = "$(tail -c 32 "$part/etcd.db" | od -An -v -tx1 | tr -d ' \n')" ] ||
    die "the etcd snapshot does not match its own checksum"
  # etcd 3.6 has this only in etcdutl, which older images lack.
  etcd_tool etcdutl snapshot status /backup/etcd.db -w json >"$part/etcd-status.json" 2>/dev/null ||
    etcd_tool etcdctl snapshot status /backup/etcd.db -w json >"$part/etcd-status.json"
fi

echo "upkeel: copying the manifests, the PKI and the files that they refer to"
for path in /etc/kubernetes/* "$pki" /var/lib/kubelet/config.yaml /var/lib/kubelet/kubeadm-flags.env "$@"; do
  case $path in /etc/kubernetes | /etc/kubernetes/ | /etc/kubernetes/tmp) continue ;; esac
  if [ -f "$path" ] || [ -d "$path" ]; then
    # Links are followed, so that the backup holds what they point to; one that dangles is copied as it is.
    cp -RLpf --parents "$path" "$part/files" 2>/dev/null || cp -an --parents "$path" "$part/files"
  fi
done
printf '%s\n' "$configmaps" >"$part/configmaps.json"
printf 'format=1\ntaken=%s\n' "$(date -u +%FT%TZ)" >"$part/meta"
sync -f "$part"
mv "$part" "$backup"
echo "upkeel: the backup is in $backup"
