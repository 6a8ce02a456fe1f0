# shellcheck shell=sh
# usage: apply|restore, with the variables of files.sh and of host/sh/control-plane.sh, and this:
#   stopped   the components that are restarted, in the order in which they stop
: "${stopped?}"

# The others run on.
# shellcheck disable=SC2086
step_out_wholly() { step_out $stopped; }

case " $stopped " in
  *" kube-apiserver "*) ;;
  *) hand_over_the_address() { :; } ;;
esac

case $1 in
  apply) replace_control_plane "the new settings" ;;
  restore) put_previous_back "control plane" "$CONTROL_PLANE_IS_BACK" ;;
esac
