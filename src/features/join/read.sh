# shellcheck shell=sh
# Describes a host for a join, in `KEY VALUE` lines. It changes nothing.
#   model PATH...                       the host that the new one is to be like, with the files that its manifests read
#   machine ADDRESSES PATH...           the new host: its way to each of the addresses, and which of the paths it has

# send KIND FILE
send() {
  [ -f "$2" ] || return 0
  [ "$(size_of "$2")" -le 4194304 ] || die "$2 is over 4 MiB, which is too large to copy to another host"
  heading="$1 $(stat -L -c %a "$2") $(printf %s "$2" | base64 | tr -d '\n')"
  encoded "$heading" <"$2"
}

# A configuration file may name others, such as a webhook's kubeconfig.
send_with_named() {
  send read "$1"
  grep -IoE ': *["'\'']?/(etc|srv|opt|usr|var)/[^"'\'' ,}]+' "$1" | sed 's,^[^/]*,,' | sort -u | while read -r named; do
    send read "$named"
  done
}

model() {
  echo "now $(date +%s)"
  ip -o address show scope global | grep -v -e ' kube-ipvs' -e ' nodelocaldns' | sed -n 's,.* inet6\? \([^/ ]*\).*,address \1,p'
  echo "config-path $(kubelet_config)"
  send config "$KUBELET_CONFIG"
  send flags /var/lib/kubelet/kubeadm-flags.env
  unit_files=$(
    systemctl show kubelet -p FragmentPath -p DropInPaths --value | tr ' ' '\n'
    kubelet_property EnvironmentFiles | sed 's/ (ignore_errors=.*//'
    kubelet_drop_ins
  )
  printf '%s\n' "$unit_files" | while read -r file; do
    [ "$file" = /var/lib/kubelet/kubeadm-flags.env ] || send unit "$file"
  done
  for file in "$MANIFESTS"/*; do send manifest "$file"; done
  for path; do
    [ -e "$path" ] || continue
    find -L "$path" -path /etc/kubernetes/tmp -prune -o -type f -print | while IFS= read -r file; do send_with_named "$file"; done
  done
}

machine() {
  for address in $1; do
    echo "route $address $(ip route get "$address" | sed -n 's/.* src \([^ ]*\).*/\1/p')"
  done
  shift
  [ ! -e "$TOP/join" ] || echo begun
  for path; do [ ! -e "$path" ] || echo "has $path"; done
}

"$@"
