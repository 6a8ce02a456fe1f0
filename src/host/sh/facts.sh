# shellcheck shell=sh
# Prints what upkeel needs to know about this host, as `KEY VALUE` lines. It changes nothing.

echo "format $(cat "$TOP/format" 2>/dev/null || echo 1)"
# Jobs come first: if none is running now, all that follows is of a host at rest.
for job in "$TOP"/jobs/*; do
  [ -f "$job/meta" ] || continue
  phase=$(phase "$job")
  {
    cat "$job/meta" || true
    if find_result "$job"; then cat "$result" || true; fi
    if began_before_boot "$job"; then echo rebooted=yes; fi
  } 2>/dev/null | encoded "job ${job##*/} $phase"
done
remember_kubelet
read -r name </proc/sys/kernel/hostname && echo "hostname $name"
read -r kernel </proc/sys/kernel/osrelease && echo "kernel $kernel"
echo "arch $(uname -m)"
echo "os $(value /etc/os-release NAME) $(value /etc/os-release VERSION_ID)" | tr -d '"'
for tool in systemctl systemd-run journalctl flock tar gzip ctr podman crictl etcdctl apt-get dnf; do
  has $tool || echo "missing $tool"
done

kubeconfig_pem client-certificate /etc/kubernetes/kubelet.conf | encoded identity
kubeconfig_pem certificate-authority /etc/kubernetes/kubelet.conf | encoded authority

kubelet='' kubelet_version=''
for program in kubeadm kubelet kubectl; do
  path=$(locate $program)
  [ -f "$path" ] || continue
  echo "path $program $path"
  version=$(version_of $program "$path" 2>/dev/null | tr '\n' ' ')
  echo "version $program $version"
  if [ $program = kubelet ]; then kubelet=$path kubelet_version=$version; fi
  echo "package $program $(owner "$path")"
  [ -w "${path%/*}" ] || echo "read-only $program"
done
pid=$(kubelet_property MainPID)
case $(readlink "/proc/$pid/exe" || true) in
  */kubelet*)
    # shellcheck disable=SC3013
    [ "/proc/$pid/exe" -ef "$kubelet" ] || kubelet_version=$(version_of kubelet "/proc/$pid/exe" 2>/dev/null) || true
    echo "running $kubelet_version"
    ;;
esac

SOCKET=$(runtime_socket)
echo "socket $SOCKET"
if [ -S "$SOCKET" ] && images=$(whole_images 2>/dev/null); then
  echo "runtime ok"
  is_crio || echo "containerd $(containerd_version)"
  printf '%s\n' "$images" | sed 's/^/image /'
  container_images | sed 's/^/container /'
fi
echo "image-socket $(image_socket)"

print_parts
describe_manifests
grep -lsx etcd /proc/[0-9]*/comm | while read -r file; do
  grep -qs kubepods "${file%/comm}/cgroup" || echo "runs-etcd"
done

for backup in "$TOP"/backups/*; do
  case $backup in *.part) ;; *) [ ! -d "$backup" ] || echo "backup $(value "$backup/meta" taken) ${backup##*/}" ;; esac
done
[ ! -e "$TOP/restore/record" ] || encoded restore <"$TOP/restore/record"
[ ! -e "$TOP/trial/record" ] || encoded "trial $(stamp_of "$MANIFESTS/kube-apiserver.yaml")" <"$TOP/trial/record"
for journal in "$TOP"/work/*; do
  [ -f "$journal" ] || continue
  { cat "$journal" "$UNRECORDED/${journal##*/}" 2>/dev/null || true; } | encoded "journal ${journal##*/}"
done
[ ! -r "$TOP/history/timings" ] || encoded timings <"$TOP/history/timings"
[ ! -r "$TOP/removed" ] || encoded removed <"$TOP/removed"
echo "generation $(generation)"
if lock=$(cat "$TOP/lock" 2>/dev/null); then
  silent=-
  if beat=$(stat -c %Y "/run/upkeel/$(value "$TOP/lock" run)" 2>/dev/null); then silent=$(($(date +%s) - beat)); fi
  printf '%s\n' "$lock" | encoded "lock $silent"
fi
