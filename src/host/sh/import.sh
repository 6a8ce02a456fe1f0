# shellcheck shell=sh
# usage: [FILE_NAME plain|gzip CHECKSUM | FILE_NAME layout MEMBERS]... -- [NAME NEW_NAME]... -- IMAGE...
# Imports staged archives, gives images their other names, then makes sure of every named image and pins it.
# MEMBERS has a line for each file of an OCI layout: its name, and its content in base64 unless it is a layer.

layout=$TOP/stage/layout.$$.part used=
trap 'rm -rf "$layout"' EXIT
while [ "$1" != -- ]; do
  doing "importing $1"
  case $2 in
    gzip) gzip -dc <"$TOP/stage/$3" | load_images ;;
    plain) load_images <"$TOP/stage/$3" ;;
    layout)
      rm -rf "$layout"
      mkdir -p "$layout/blobs/sha256"
      printf '%s\n' "$3" | while read -r name content; do
        # A layer that is not staged is one that containerd has.
        case $content in
          layer) [ ! -f "$TOP/stage/${name##*/}" ] || ln "$TOP/stage/${name##*/}" "$layout/$name" ;;
          *) printf %s "$content" | base64 -d >"$layout/$name" ;;
        esac
      done
      tar -C "$layout" -cf - oci-layout index.json blobs | load_images
      ;;
  esac
  used="$used $(printf '%s\n' "$3" | sed -n 's,^blobs/sha256/\(.*\) layer$,\1,p; /^[0-9a-f]*$/p')"
  shift 3
done
shift
for sum in $used; do rm -f "$TOP/stage/$sum"; done
while [ "$1" != -- ]; do
  tag_image "$1" "$2"
  shift 2
done
shift
confirm_images "$@"
