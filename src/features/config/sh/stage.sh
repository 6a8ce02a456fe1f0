# shellcheck shell=sh
# usage: [NAME TEXT]... Leaves a host's next files in upkeel's own folder. It is given these:
#   own_generation work   the lock's generation, and the journal's name
#   recipe pki            the configuration from which kubeadm makes the API server's certificate, or nothing; and the CA's folder
: "${own_generation?} ${work?} ${recipe?} ${pki?}"

fence "$own_generation"
next=$TOP/stage/$work/next
rm -rf "$next"
mkdir -p "$next"
while [ $# -gt 0 ]; do
  put_text "$2" "$next/$1" 600
  shift 2
done
[ -n "$recipe" ] || exit 0

kubeadm=$(program kubeadm '')
enter_scratch
printf '%s' "$recipe" >config.yaml
ln -s "$pki/ca.crt" "$pki/ca.key" "$next"
ask "$kubeadm" init phase certs apiserver --config config.yaml >log 2>&1 || die "$(kubeadms_reason log)"
rm "$next/ca.crt" "$next/ca.key"
