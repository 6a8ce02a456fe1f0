# shellcheck shell=sh
# Sends secrets to the laptop, which keeps them in memory or encrypts them.
#   credentials
#   etcd FOLDER
#   backup HOP

case $1 in
  credentials) cat /etc/kubernetes/admin.conf ;;
  etcd)
    for name in ca.crt healthcheck-client.crt healthcheck-client.key; do
      [ -r "$2/$name" ] || die "there is no $2/$name"
      printf '%s=' $name
      base64 <"$2/$name" | tr -d '\n'
      echo
    done
    ;;
  backup) tar -C "$TOP/backups" -cf - "$2" ;;
esac
