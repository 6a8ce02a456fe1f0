# shellcheck shell=sh
# Prints the part of facts.sh that has the control plane's manifests. It changes nothing.

describe_manifests
