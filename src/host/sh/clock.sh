# shellcheck shell=sh
# Answers one line of input, or its end, with the time in milliseconds.

read -r _ || true
date +%s%3N
