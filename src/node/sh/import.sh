# shellcheck shell=sh
# usage: [CHECKSUM FILE_NAME plain|gzip]... -- [NAME NEW_NAME]... -- IMAGE...
# Imports staged archives, gives images their other names, then makes sure of every named image and pins it.

while [ "$1" != -- ]; do
  echo "upkeel: importing $2"
  if [ "$3" = gzip ]; then gzip -dc <"$TOP/stage/$1" | load_images; else load_images <"$TOP/stage/$1"; fi
  rm -f "$TOP/stage/$1"
  shift 3
done
shift
while [ "$1" != -- ]; do
  tag_image "$1" "$2"
  shift 2
done
shift
confirm_images "$@"
