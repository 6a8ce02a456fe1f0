# shellcheck shell=sh
# The host's own package upgrade. Kubernetes' packages and the runtime's stay as they are, with no hold to put back.
#   survey yes|no   prints `KEY VALUE` lines, with `yes` the packages that have updates too. It changes nothing
#   download
#   install

# A host may have both dpkg and rpm, so what owns the kubelet counts first.
manager=$(for program in kubelet systemctl; do owner "$(locate $program)"; done | sed -n '1s/ .*//p')
version=
# shellcheck disable=SC2031
export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1

held_packages() {
  {
    printf '%s\n' kubeadm kubelet kubectl kubernetes-cni cri-tools containerd containerd.io cri-o
    for program in kubeadm kubelet kubectl containerd crio; do owner "$(locate $program)" | cut -d' ' -f2; done
  } | sort -u
}

# The first pin that names a package counts, so ours come before the host's own.
write_pins() {
  for name in $(held_packages); do
    installed=$(dpkg-query -W -f '${Version}' "$name" 2>/dev/null) || continue
    [ -z "$installed" ] || printf 'Package: %s\nPin: version %s\nPin-Priority: 1001\n\n' "$name" "$installed"
  done >"$view/pins"
  cat /etc/apt/preferences >>"$view/pins" 2>/dev/null || true
}

# apt_upgrade OPTION...: it installs what an update needs, such as a new kernel, and removes nothing.
apt_upgrade() {
  write_pins
  (umask 022 && apt-get -q -y -o "Dir::Etc::Preferences=$view/pins" -o DPkg::Lock::Timeout=240 "$@" --with-new-pkgs upgrade)
}

# dnf_holding VERB OPTION...
dnf_holding() { (umask 022 && dnf -y "$@" --exclude="$(held_packages | paste -sd,)"); }

pending() {
  if [ "$manager" = apt ]; then
    open_view as-it-is
    apt-get -q -c "$view/apt.conf" -o APT::Update::Error-Mode=any update >"$view/said" 2>&1 ||
      die "apt cannot read its repositories. $(complaints)"
    apt_upgrade -c "$view/apt.conf" --simulate >"$view/said" 2>&1 || die "apt cannot work out the upgrade. $(complaints)"
    sed -n 's/^Inst \([^ ]*\) .*/\1/p' "$view/said"
  else
    status=0
    dnf_holding check-update -q --setopt=cachedir="$view/cache" --setopt=logdir="$view" >"$view/plan" 2>"$view/said" || status=$?
    case $status in 0 | 100) ;; *) die "dnf cannot read its repositories. $(complaints)" ;; esac
    sed -n '/^Obsoleting/q; s/^\([^ ]*\)\.[a-z0-9_]*\( .*\)\?$/\1/p' "$view/plan"
  fi
}

install_updates() {
  # A package manager that is ended half way leaves the host worse off than one that is waited for.
  trap '' TERM
  if [ "$manager" = dnf ]; then
    dnf_holding upgrade
    return $?
  fi
  wait_for_dpkg
  # A power cut may have stopped an earlier try.
  (umask 022 && dpkg --force-confdef --force-confold --configure --pending)
  apt_upgrade -o Dpkg::Options::=--force-confdef -o Dpkg::Options::=--force-confold
}

if [ "$1" = survey ]; then
  echo "reboot $(reboot_reason)"
  [ "$2" = yes ] || exit 0
fi
case $manager in
  apt) has apt-get ;;
  dnf) has dnf ;;
  *) false ;;
esac || die "its packages are neither apt's nor dnf's"
make_view as-it-is
case $1 in
  survey)
    pending >"$view/pending"
    sed 's/^/update /' "$view/pending"
    ;;
  download)
    doing "downloading the OS's updates"
    if [ "$manager" = apt ]; then
      (umask 022 && apt-get -q update) || notice "apt could not read all its repositories"
      apt_upgrade --download-only
    else
      dnf_holding upgrade --refresh --downloadonly
    fi
    ;;
  install)
    doing "installing the OS's updates"
    install_updates || die "$manager could not install the updates"
    sync -f /usr /etc
    reason=$(reboot_reason)
    [ -z "$reason" ] || leaves "the host needs a reboot, as $reason"
    ;;
esac
