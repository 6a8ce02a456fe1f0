# shellcheck shell=sh
# For the scripts that describe a host in `KEY VALUE` lines.

encoded() {
  printf '%s ' "$1"
  base64 | tr -d '\n'
  echo
}

certificates() { sed -n '/BEGIN CERTIFICATE/,/END CERTIFICATE/p'; }

# kubeconfig_pem KEY FILE: the certificates that a kubeconfig holds or points to. Never a private key.
kubeconfig_pem() {
  [ -r "$2" ] || return 0
  sed -n "s/^[ -]*$1-data: *//p" "$2" | tr -d '"' | base64 -d 2>/dev/null | certificates
  pem=$(sed -n "s/^[ -]*$1: *//p" "$2" | tr -d '"' | sed -n 1p)
  [ ! -r "$pem" ] || certificates <"$pem"
}

describe_manifests() {
  for component in $COMPONENTS; do
    file=$MANIFESTS/$component.yaml
    [ -e "$file" ] || file=$TOP/restore/held/$component.yaml
    cat "$file" >/dev/null 2>&1 || continue
    encoded "manifest $component" <"$file" || true
  done
}
