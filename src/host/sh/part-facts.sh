# shellcheck shell=sh
# Prints only the facts about the host's parts.

print_parts
