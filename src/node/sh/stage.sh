# shellcheck shell=sh
# Files that wait in upkeel's own folder, each named by its checksum.
#   lacks CHECKSUM...                       prints those that are absent or damaged
#   receive CHECKSUM                        takes one from standard input
#   remove CHECKSUM
#   version PROGRAM CHECKSUM                asks a staged program, or with no checksum the installed one
#   images CHECKSUM CONFIGURATION           asks kubeadm which images it needs
#   patches GENERATION WORK [NAME TEXT]...  replaces the kubeadm patches

stage=$TOP/stage

mode=$1
shift
case $mode in
  lacks)
    for sum; do
      [ -f "$stage/$sum" ] && [ "$(checksum "$stage/$sum")" = "$sum" ] || echo "$sum"
    done
    ;;
  receive)
    make_top
    mkdir -p "$stage"
    part=$stage/$1.$$.part
    trap 'rm -f "$part"' EXIT
    trap 'exit 1' HUP PIPE TERM
    cat >"$part"
    [ "$(checksum "$part")" = "$1" ] || die "what arrived does not match its checksum; was the file changed meanwhile?"
    chmod 700 "$part"
    mv -f "$part" "$stage/$1"
    ;;
  remove) rm -f "$stage/$1" ;;
  version) version_of "$1" "$(program "$@")" ;;
  images) printf '%s' "$2" | ask "$(program kubeadm "$1")" config images list --config /dev/stdin ;;
  patches)
    fence "$1"
    patches=$stage/$2/patches
    shift 2
    rm -rf "$patches"
    mkdir -p "$patches"
    while [ $# -gt 0 ]; do
      printf '%s' "$2" | write "$patches/$1"
      shift 2
    done
    ;;
esac
