# shellcheck shell=sh
# usage: [CHECKSUM FILE_NAME plain|gzip]... -- IMAGE...
# Imports staged archives, then makes sure of every named image and pins it.

while [ "$1" != -- ]; do
  echo "upkeel: importing $2"
  if [ "$3" = gzip ]; then
    gzip -dc <"$TOP/stage/$1" | containerd images import -
  else
    containerd images import - <"$TOP/stage/$1"
  fi
  rm -f "$TOP/stage/$1"
  shift 3
done
shift
# An import that lacks a layer still leaves the image listed.
whole=$(whole_images | cut -d' ' -f1)
for image; do
  printf '%s\n' "$whole" | grep -qxF "$image" || die "$image is not complete and unpacked after its import"
  pin "$image"
done
