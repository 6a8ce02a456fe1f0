# shellcheck shell=dash
# systemd, the kubelet's static pods, containerd and the package managers, as far as the scripts can tell.
# Time passes only in `sleep`. A program or an image with `crashes` in its version comes up, and then dies.

SIM=/run/sim

# sim_version FILE: sets `version` to that of a stand-in for a program.
sim_version() {
  version=broken
  { read -r _ && read -r _ version; } <"$1" || version=broken
} 2>/dev/null

sim_program_of() {
  program=/usr/bin/kubelet
  [ "$1" = containerd ] || return 0
  local line
  read -r program <$SIM/containerd.program
  [ -e $SIM/reloaded ] && [ -e /etc/systemd/system/containerd.service.d/zz-upkeel.conf ] || return 0
  while read -r line; do
    case $line in ExecStart=/*) line=${line#*=} program=${line%% *} ;; esac
  done </etc/systemd/system/containerd.service.d/zz-upkeel.conf
}

sim_start_service() {
  local state version starts program
  read -r state version starts <"$SIM/$1"
  sim_program_of "$1"
  sim_version "$program"
  state=active
  [ "$version" != broken ] && [ -x "$program" ] || state=failed
  [ "$state" = active ] || echo "$program" >$SIM/damaged
  echo "$state $version $((starts + 1))" >"$SIM/$1"
}

sim_is_active() {
  local state
  read -r state _ <"$SIM/$1"
  [ "$state" = active ]
}

sim_systemctl() {
  local state version starts program pid=50
  case $* in
    'is-active --quiet keepalived') sim_is_active keepalived && return 0 || return 3 ;;
    'start keepalived') echo "active v1 1" >$SIM/keepalived && return 0 ;;
  esac
  case $1 in
    daemon-reload) : >$SIM/reloaded && return 0 ;;
    reset-failed) return 0 ;;
    is-active) echo inactive && return 3 ;;
  esac
  read -r state version starts <"$SIM/$2"
  sim_program_of "$2"
  [ "$2" = containerd ] || pid=40
  [ "$state" = active ] || pid=0
  case $1:$* in
    restart:*) sim_start_service "$2" ;;
    start:*) [ "$state" = active ] || sim_start_service "$2" ;;
    stop:*) echo "inactive $version $starts" >"$SIM/$2" ;;
    cat:*) printf '[Service]\nExecStart=%s --log-level info\n' "$program" ;;
    show:*Monotonic) printf 'ActiveState=%s\nMainPID=%s\nExecMainStartTimestampMonotonic=%s\n' "$state" $pid "$starts" ;;
    show:*MainPID*) echo $pid ;;
    show:*ExecStart*) echo "{ path=$program ; argv[]=$program --config=/var/lib/kubelet/config.yaml --config-dir=/etc/kubelet.d ; }" ;;
    show:*) ;;
    *) sim_unknown systemctl "$@" ;;
  esac
}

sim_ip() { ! sim_is_active keepalived || echo "2: eth0    inet 10.0.0.9/32 scope global eth0"; }

sim_getent() { echo "$2 STREAM"; }

sim_unknown() { echo "$*" >>$SIM/unknown; }

# A pod's state is its image, its process, its age in sleeps and the number of its starts.
sim_tend_pod() {
  local image pid age starts wanted='' key value
  read -r image pid age starts <"$SIM/$1"
  if [ -e "/etc/kubernetes/manifests/$1.yaml" ]; then
    while read -r key value; do [ "$key" != image: ] || wanted=$value; done <"/etc/kubernetes/manifests/$1.yaml"
    [ -n "$wanted" ] || echo "$1.yaml" >$SIM/damaged
  fi
  case $image:$age in *crashes:1) image=- ;; esac
  if [ "$image" = "$wanted" ]; then
    echo "$image $pid $((age + 1)) $starts" >"$SIM/$1"
    return 0
  fi
  sim_end_pod "$1"
  [ -n "$wanted" ] || return 0
  starts=$((starts + 1))
  pid=$((pid - pid % 10 + starts % 4))
  printf '%.15s\n' "$1" >"/proc/$pid/comm"
  echo "$wanted $pid 0 $starts" >"$SIM/$1"
  value=/var/log/pods/kube-system_$1-master0_${wanted##*:}/$1
  [ -d "$value" ] || command mkdir -p "$value"
  echo "Error: it fell over" >"$value/$starts.log"
}

sim_end_pod() {
  local pid starts server image
  read -r server _ <$SIM/kube-apiserver
  read -r image _ <"$SIM/$1"
  case $1:$image in etcd:- | etcd:*crashes) ;; etcd:*) [ "$server" = - ] || : >$SIM/etcd-went-first ;; esac
  read -r _ pid _ starts <"$SIM/$1"
  : >"/proc/$pid/comm"
  echo "- $pid 0 $starts" >"$SIM/$1"
}

sim_sleep() {
  local clock name state version deadline
  read -r clock _ </proc/uptime
  clock=$((${clock%.*} + 8))
  echo "$clock.00 0" >/proc/uptime
  for name in kubelet containerd; do
    read -r state version _ <$SIM/$name
    case $state:$version in active:*crashes) sim_start_service $name ;; esac
  done
  if sim_is_active kubelet; then
    for name in etcd kube-apiserver kube-controller-manager kube-scheduler; do sim_tend_pod $name; done
  fi
  read -r deadline <$SIM/deadline
  [ $clock -ne "$deadline" ] || command kill -TERM 0
}

sim_kill() {
  local pid name own
  shift
  for pid; do
    for name in etcd kube-apiserver kube-controller-manager kube-scheduler; do
      read -r _ own _ <$SIM/$name
      [ "$own" != "$pid" ] || sim_end_pod $name
    done
  done
}

sim_ss() {
  local name image
  case $* in
    *listening*:2379) name=etcd ;;
    *listening*:6443) name=kube-apiserver ;;
    *listening*:10259) name=kube-scheduler ;;
    *) return 0 ;;
  esac
  read -r image _ <$SIM/$name
  [ "$image" = - ] || echo "0 4096 10.0.0.1:1 0.0.0.0:* users:((\"$name\",pid=1,fd=3))"
}

sim_ctr() {
  local version work
  sim_is_active containerd || return 1
  case $* in
    *' run '*etcd*)
      work=$*
      work=${work#*src=}
      sim_etcd_tool "${work%%,*}" "$@"
      ;;
    *' version') read -r _ version _ <$SIM/containerd && printf 'Server:\n  Version: %s\n' "$version" ;;
    *'plugins ls') echo 'io.containerd.grpc.v1 cri linux/amd64 ok' ;;
    *'images check'*) printf 'REF\nregistry.k8s.io/etcd:1 x sha256:1 complete (1/1) 1 true\n' ;;
    *'images import'*' -') command cat >$SIM/imported ;;
    *' images '* | 'images '* | *' tasks '* | *' containers '* | *' run '*) ;;
    *) sim_unknown ctr "$@" ;;
  esac
}

sim_etcd_tool() {
  local folder=$1
  case $* in
    *'snapshot save'*) command cp $SIM/snapshot "$folder/etcd.db" ;;
    *'snapshot status'*) echo '{}' ;;
    *'snapshot restore'*) command mkdir -p "$folder/data/member" && command cp "$folder/etcd.db" "$folder/data/member/db" ;;
  esac
}

# A package is the program itself, in a file that is named after it. Its state is its manager, version and hold.
sim_install() {
  local file name version manager
  for file; do
    case $file in *.deb | *.rpm) ;; *) continue ;; esac
    name=${file##*/}
    name=${name%%[._-]*}
    sim_version "$file"
    if [ "$version" = broken ] || ! command install -m 755 "$file" "/usr/bin/$name.new"; then
      command rm -f "/usr/bin/$name.new"
      return 1
    fi
    command mv "/usr/bin/$name.new" "/usr/bin/$name"
    read -r manager _ <"$SIM/package.$name"
    echo "$manager $version install" >"$SIM/package.$name"
  done
}

sim_hold() {
  local manager version
  read -r manager version _ <"$SIM/package.$1"
  echo "$manager $version $2" >"$SIM/package.$1"
}

sim_owned_by() {
  local manager
  [ "${2%/*}" = /usr/bin ] && [ -e "$SIM/package.${2##*/}" ] && read -r manager _ <"$SIM/package.${2##*/}" &&
    [ "$manager" = "$1" ]
}

sim_list_holds() {
  local file hold
  for file in "$SIM"/package.*; do
    read -r _ _ hold <"$file"
    [ "$hold" != hold ] || printf '%s%b\n' "${file##*.}" "$1"
  done
}

sim_dpkg() {
  local name hold
  case $* in
    --get-selections) sim_list_holds '\thold' ;;
    --set-selections) while read -r name hold; do sim_hold "$name" "$hold"; done ;;
    *--install*) sim_install "$@" ;;
    *) sim_unknown dpkg "$@" ;;
  esac
}

sim_dpkg_query() {
  case $1:$* in
    -S:*) sim_owned_by apt "$2" && echo "${2##*/}: $2" ;;
    -L:*) printf '/.\n/usr\n/usr/bin\n/usr/bin/%s\n' "$2" ;;
    -s:*) printf 'Package: %s\nStatus: hold ok installed\n' "$2" ;;
    -W:*Status*) echo installed ;;
    -W:*) echo ;;
    --control-list:*) ;;
    *) sim_unknown dpkg-query "$@" ;;
  esac
}

sim_dpkg_deb() {
  local name
  case $1 in
    --field) name=${2##*/} && echo "${name%%_*}" ;;
    # dpkg-deb builds a package with no files in it too.
    *) name=${5##*/} && if [ -e "$4/usr/bin/${name%.deb}" ]; then command cp "$4/usr/bin/${name%.deb}" "$5"; else : >"$5"; fi ;;
  esac
}

sim_rpm() {
  local name
  case $1 in
    --eval) echo /var/lib/rpm ;;
    -qf) sim_owned_by dnf "$4" && echo "${4##*/}" ;;
    -qp) name=${5##*/} && echo "${name%%-*}" ;;
    *) sim_unknown rpm "$@" ;;
  esac
}

sim_dnf() {
  case $* in
    --version) echo 4 ;;
    *'versionlock list') sim_list_holds '-0:1.*' ;;
    *'versionlock delete'*) sim_hold "$5" install ;;
    *'versionlock add'*) sim_hold "$5" hold ;;
    *' install '*) sim_install "$@" ;;
    *) sim_unknown dnf "$@" ;;
  esac
}

sim_journalctl() { echo 'Error: it fell over'; }

sim_timeout() {
  shift
  case $1 in ctr) shift && sim_ctr "$@" ;; *) command "$@" ;; esac
}

sim_sync() {
  local file
  for file; do [ "$file" = -f ] || [ -e "$file" ] || return 1; done
}
