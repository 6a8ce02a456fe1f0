# shellcheck shell=sh
# Finds out why a static pod's container, or the kubelet, exited.

# last_words LOG: the line that is likeliest to say why.
last_words() {
  said=$(tail -n 2000 "$1" 2>/dev/null | sed 's/^[^ ]* std[a-z]* [FP] //')
  { printf '%s\n' "$said" | grep -E '^(Error|panic|fatal error|F[0-9]{4} )|"command failed"|"level":"(fatal|panic)"|flag provided but not defined|eaderelection lost' ||
    printf '%s\n' "$said"; } | tail -n 1 | cut -c 1-400
}

# kubelet_words SINCE: its last errors.
kubelet_words() {
  journalctl --unit kubelet --since "@$1" --lines 2000 --output cat --no-pager | grep -E '^F[0-9]{4} |"command failed"|^Error|^panic|Failed to start' | tail -n 3
}
