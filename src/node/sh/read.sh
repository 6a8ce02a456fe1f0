# shellcheck shell=sh
# Sends secrets to the laptop, which keeps them in memory or encrypts them.
#   credentials
#   backup HOP

case $1 in
  credentials) cat /etc/kubernetes/admin.conf ;;
  backup) tar -C "$TOP/backups" -cf - "$2" ;;
esac
