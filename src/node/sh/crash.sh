# shellcheck shell=sh
# Finds out why a static pod's container exited.

# last_words LOG: the line that is likeliest to say why.
last_words() {
  said=$(tail -n 2000 "$1" 2>/dev/null | sed 's/^[^ ]* std[a-z]* [FP] //')
  { printf '%s\n' "$said" | grep -E '^(Error|panic|fatal error|F[0-9]{4} )|"command failed"|"level":"(fatal|panic)"|flag provided but not defined' ||
    printf '%s\n' "$said"; } | tail -n 1 | cut -c 1-400
}
