# shellcheck shell=sh
# Sends secrets to the laptop, which keeps them in memory or encrypts them.
#   credentials
#   files PATH...   each on a line, in base64
#   backup HOP

case $1 in
  credentials) cat /etc/kubernetes/admin.conf ;;
  files)
    shift
    for file; do
      [ -r "$file" ] || die "there is no $file"
      base64 <"$file" | tr -d '\n'
      echo
    done
    ;;
  backup) tar -C "$TOP/backups" -cf - "$2" ;;
esac
