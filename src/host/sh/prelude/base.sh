# shellcheck shell=sh
# Comes first in every script: the settings, and the lines of a log.
set -eu
umask 077
export LC_ALL=C
export PATH="$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/bin"
cd /
# /etc/environment may set any name.
unset KUBELET_UNIT KUBELET_ARGUMENTS KUBELET_FILES
TOP=/var/lib/upkeel
# These two are in memory, so they can be written when the disk is full.
LIVE_JOBS=/run/upkeel-jobs
UNRECORDED=/run/upkeel-unrecorded
KEEPALIVED_IS_STOPPED=/run/upkeel-stopped-keepalived
# Each of these is for only some of the scripts.
# shellcheck disable=SC2034
{
  COMPONENTS="etcd kube-apiserver kube-controller-manager kube-scheduler"
  NEWLINE='
'
  MANIFESTS=/etc/kubernetes/manifests
  POD_LOGS=/var/log/pods
  # The kubelet's files that kubeadm writes.
  KUBELET_CONFIG=/var/lib/kubelet/config.yaml
  KUBELET_PATHS="$KUBELET_CONFIG /var/lib/kubelet/kubeadm-flags.env /var/lib/kubelet/instance-config.yaml
    /etc/kubernetes/kubelet.conf"
}

# In a job, the reason becomes the step's message. Elsewhere, what a script prints as errors is that already.
die() {
  if [ -n "${IN_JOB:-}" ]; then cause "$*"; else printf '%s\n' "$*"; fi >&2
  exit 1
}

# A line of a job's log that is only worth keeping.
say() { printf 'upkeel: %s\n' "$*"; }

# Typed lines of a job's log, which the laptop acts on. Any other line is only output.
# What the job is doing now, in words that can follow "timed out while".
doing() { printf 'upkeel[doing]: %s\n' "$*"; }
# Something that the admin should see at once.
notice() { printf 'upkeel[notice]: %s\n' "$*"; }
# Why the job fails. It takes the place of the exit status in the step's message.
cause() { printf 'upkeel[cause]: %s\n' "$*"; }
# The state that the job leaves the host in. It is added to the step's message.
leaves() { printf 'upkeel[leaves]: %s\n' "$*"; }

read -r BOOT </proc/sys/kernel/random/boot_id

# Sets `now`, in hundredths of a second, from a clock that cannot be set.
tick() {
  read -r now _ </proc/uptime
  now=${now%.*}${now#*.}
}

# From here on this shell and its children ignore SIGTERM, and descriptor 7 tells a job's supervisor to wait for them.
refuse_to_stop() {
  trap '' TERM
  [ ! -d "$LIVE_JOBS" ] || exec 7<"$LIVE_JOBS"
}

# wind_up STATUS: begins a trap that cleans up. While bash is starting a pipeline, it can run a trap in the subshells too,
# and it gives a trap's first command a wrong status. So nothing here goes by a status.
wind_up() {
  set +e
  # shellcheck disable=SC3028
  case ${BASHPID:-$$} in "$$") ;; *) exit "$1" ;; esac
  refuse_to_stop
  trap - EXIT
}

has() { command -v "$1" >/dev/null; }
