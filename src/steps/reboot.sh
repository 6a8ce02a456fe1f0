# shellcheck shell=sh
# usage: GENERATION WORK KEY always|if-needed [ask]
# Reboots, unless the journal shows that the step was begun in an earlier boot. With `ask`, it only says if that is due.

fence "$1"
while read -r what boot key; do
  if [ "$what" = begun ] && [ "$key" = "$3" ] && [ "$boot" != "$BOOT" ]; then
    case $(systemctl is-system-running || true) in
      initializing | starting) echo booting ;;
      *) echo rebooted ;;
    esac
    exit 0
  fi
done <"$TOP/work/$2"
if [ "$(systemctl is-system-running || true)" != stopping ]; then
  if [ "$4" = if-needed ] && [ -z "$(reboot_reason)" ]; then
    echo needless
    exit 0
  fi
  if [ "${5:-}" = ask ]; then
    echo due
    exit 0
  fi
  systemctl reboot --no-block
fi
echo rebooting
