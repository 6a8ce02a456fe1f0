# shellcheck shell=sh
# usage: HOST. For a control plane that may have had the cluster's floating address while another restarted.

reset_orphans "$1" || true
