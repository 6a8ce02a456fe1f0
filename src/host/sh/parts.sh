# shellcheck shell=sh
# What a host can lose in a restart, as `part KIND NAME` lines.

# Disks and network file systems, but for those that come and go with pods, logins or an automounter.
print_mounts() {
  awk '
    $3 == "autofs" { automatic[$2 "/"] = 1 }
    $1 ~ /^\/dev\// && $3 != "squashfs" || $3 ~ /^(nfs4?|cifs|smb3|ceph|zfs|lustre|gpfs|beegfs|fuse\.glusterfs)$/ { mounted[$2] = 1 }
    END {
      for (path in mounted) {
        if (path ~ /^\/(run|media|snap|tmp|proc|sys|dev)\/|^\/var\/lib\/(kubelet|containerd|containers|docker|upkeel)\//) continue
        if (path ~ /\/kubernetes\.io[~\/]|\/volume-subpaths\/|\/io\.containerd\.|\/globalmount$/) continue
        passing = 0
        for (top in automatic) if (index(path "/", top) == 1) passing = 1
        if (!passing) print "part mount " path
      }
    }' /proc/1/mounts
}

# Cards, bonds, and VLANs with an address. Virtual functions move into pods, and a network plugin makes VLANs as it needs them.
print_links() {
  for link in /sys/class/net/*; do
    { read -r link_state <"$link/operstate"; } 2>/dev/null || continue
    if [ "$link_state" != up ] || [ -e "$link/device/physfn" ]; then continue; fi
    if [ -e "$link/device" ] || [ -d "$link/bonding" ]; then
      echo "part link ${link##*/}"
    elif [ -e "/proc/net/vlan/${link##*/}" ] && [ -n "$(ip -o address show dev "${link##*/}" scope global 2>/dev/null)" ]; then
      echo "part link ${link##*/}"
    fi
  done
}

print_services() {
  systemctl list-units --type=service --state=active,failed --plain --full --no-legend 2>/dev/null |
    awk '$1 !~ /^(upkeel|run-|user[@-]|sshd?@)/ { print "part " $3 " " $1 }'
}

print_parts() {
  print_mounts
  print_links
  print_services
}
