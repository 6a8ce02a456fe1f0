# shellcheck shell=sh
# usage: IMAGE COMMAND... Prints why the program refuses its flags, or nothing.
# A component reads its flags and sets its gates before it heeds --version, so it starts nothing.

enter_scratch
held=$1
shift
in_image "$held" "$PWD/out" "$@" --version >said 2>&1 || { echo "it exits with status $?:" && last_words said; }
