# shellcheck shell=sh
# Restarts a systemd service, and looks at it for `stays_ready`.

# How long a new kubelet or containerd must stay ready.
STEADY_SECONDS=10

restart_service() {
  last_start='' deaths=-1
  systemctl daemon-reload || return 1
  systemctl reset-failed "$1" 2>/dev/null || true
  systemctl restart "$1"
}

# service_runs NAME: also sets `pid`. It is hopeless once two starts have died.
service_runs() {
  state=$(systemctl show "$1" -p ActiveState -p MainPID -p ExecMainStartTimestampMonotonic) || return 1
  instance=${state#*Monotonic=} pid=${state#*MainPID=}
  instance=${instance%%[!0-9]*} pid=${pid%%[!0-9]*}
  [ "$instance" = "$last_start" ] || last_start=$instance deaths=$((deaths + 1))
  case $state in *=failed* | *=inactive*) hopeless=yes ;; esac
  [ "$deaths" -lt 2 ] || hopeless=yes
  [ -z "$hopeless" ] && [ "$pid" -gt 0 ]
}
