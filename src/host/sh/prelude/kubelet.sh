# shellcheck shell=sh
# Finds out how the kubelet is started, and what its files and manifests say.

# A script that changes nothing calls this first. Each question to systemd costs as much as a dozen other commands.
remember_kubelet() {
  KUBELET_UNIT=$(systemctl show kubelet -p MainPID -p ExecStart -p Environment -p EnvironmentFiles 2>/dev/null) || true
  KUBELET_ARGUMENTS=$(kubelet_arguments) || true
  KUBELET_FILES=$(kubelet_config_files) || true
}

# kubelet_property NAME: one of those four, of its unit.
kubelet_property() {
  if [ -n "${KUBELET_UNIT+set}" ]; then
    # An old systemd labels EnvironmentFiles in the singular.
    printf '%s\n' "$KUBELET_UNIT" | sed -n "s/^${1%s}s\?=//p"
  else
    systemctl show kubelet -p "$1" --value
  fi
}

# Prints the real path of an installed program, or nothing.
locate() {
  found=
  if [ "$1" = kubelet ]; then
    found=$(kubelet_property ExecStart | sed -n 's,^{ path=\(/[^;]*/kubelet\) ;.*,\1,p' | sed -n 1p)
  fi
  [ -n "$found" ] || found=$(command -v "$1") || return 0
  readlink -f "$found"
}

# Prints the kubelet's arguments, one on a line: the running one's, or else the words of its unit and environment files.
kubelet_arguments() {
  if [ -n "${KUBELET_ARGUMENTS+set}" ]; then
    printf '%s\n' "$KUBELET_ARGUMENTS"
    return 0
  fi
  process=/proc/$(kubelet_property MainPID 2>/dev/null || true)
  case $(readlink "$process/exe" 2>/dev/null || true) in
    */kubelet*) tr '\0' '\n' 2>/dev/null <"$process/cmdline" && return 0 ;;
  esac
  {
    kubelet_property ExecStart
    kubelet_property Environment
    kubelet_property EnvironmentFiles | sed 's/ (ignore_errors=.*//' | while read -r source; do
      grep -v '^ *[#;]' "$source" || true
    done
  } 2>/dev/null | tr -s " \t\\\\\"'" '\n' | sed 's/^[A-Za-z_0-9]*=-/-/'
}

# last_flag NAME: the value of the last `NAME=VALUE` or `NAME VALUE` among the arguments on standard input.
last_flag() {
  flag_values=$(sed -n "/^$1\$/{N;s/\n/=/;}; s/^$1=//p") || return 1
  [ -z "$flag_values" ] || printf '%s\n' "${flag_values##*"$NEWLINE"}"
}

# kubelet_flag NAME: the same among the kubelet's. One that they are known to lack costs no process.
kubelet_flag() {
  case ${KUBELET_ARGUMENTS-$1} in *"$1"*) ;; *) return 0 ;; esac
  all_arguments=$(kubelet_arguments) && printf '%s\n' "$all_arguments" | last_flag "$1"
}

# manifest_words FILE: its words, one on a line, without YAML's comments, quotes and punctuation.
manifest_words() {
  sed 's/\(^\|[[:space:]]\)#.*//' "$1" 2>/dev/null | tr -d "\"'" | tr -s ' \t\r,[]{}' '\n' | sed '/^[>|]\?-\?$/d'
}

image_of() { manifest_words "$1" | sed -n '/^image:$/{n;p;}' | sed -n 1p; }

# Prints the file that the kubelet's --config names. A link to kubeadm's file counts as that file.
kubelet_config() (
  named=$(kubelet_flag --config) || exit 1
  # shellcheck disable=SC3013
  if [ -z "$named" ]; then
    # With no flag in sight the kubelet is down, and is started in some way that cannot be read.
    kubelet_arguments | grep -q '^--' || echo "$KUBELET_CONFIG"
  elif [ "$named" -ef "$KUBELET_CONFIG" ]; then
    echo "$KUBELET_CONFIG"
  else
    printf '/%s\n' "${named#/}"
  fi
)

# Prints the files in the kubelet's --config-dir, in the order in which it merges them: a folder's come where its name does.
kubelet_drop_ins() (
  folder=$(kubelet_flag --config-dir) || exit 1
  [ -d "$folder" ] || exit 0
  found=$(find "/${folder#/}" -name '*.conf' -xtype f) || exit 1
  [ -n "$found" ] || exit 0
  found=$(printf '%s\n' "$found" | tr / '\001') && found=$(printf '%s\n' "$found" | sort) && printf '%s\n' "$found" | tr '\001' /
)

kubelet_config_files() {
  if [ -z "${KUBELET_FILES+set}" ]; then
    kubelet_config && kubelet_drop_ins
  elif [ -n "$KUBELET_FILES" ]; then
    printf '%s\n' "$KUBELET_FILES"
  fi
}

# kept_files FOLDER: prints the kubelet's files of which `keep_previous` may have put a copy in the folder.
kept_files() {
  # shellcheck disable=SC2086
  printf '%s\n' $KUBELET_PATHS
  [ ! -d "$1/files" ] || find "$1/files" -type f -printf '/%P\n'
}

# kept_name FILE: its copy's name in that folder.
kept_name() (
  for path in $KUBELET_PATHS; do
    [ "$path" != "$1" ] || { echo "${1##*/}" && exit 0; }
  done
  printf 'files%s\n' "$1"
)
