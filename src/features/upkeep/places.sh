# shellcheck shell=sh
# Where containerd's programs are, and where new ones go. A packaged file is never written over, but put out of sight.

# Sets what `find_containerd` does, `config` to the file that it reads, and `daemon_path` to its PATH.
examine_containerd() {
  find_containerd || die "containerd does not run as containerd.service"
  config=${file:-/etc/containerd/config.toml}
  daemon_path=$(tr '\0' '\n' <"$daemon/environ" | sed -n 's/^PATH=//p')
  [ -n "$daemon_path" ] || die "the PATH of containerd's process cannot be read"
}

# The program that containerd's unit starts.
unit_program() {
  started=$(systemctl show containerd -p ExecStart --value) || return 1
  started=${started#*path=}
  started=$(PATH=$daemon_path command -v "${started%% ;*}") && readlink -f "$started"
}

# in_use NAME: the file that containerd runs under that name, or nothing.
in_use() {
  case $1 in
    containerd)
      unit_program
      return $?
      ;;
    runc) named=$(runtime_setting 'options\.BinaryName') ;;
    *) named= ;;
  esac
  case ${named##*/} in runc) ;; *) named=$1 ;; esac
  found=$(PATH=$daemon_path command -v "$named") || return 0
  readlink -f "$found"
}

# place_of NAME
place_of() {
  present=$(in_use "$1") || return 1
  its_package=$(owner "$present") || return 1
  if [ -n "$present" ] && [ -z "$its_package" ] && [ -w "${present%/*}" ]; then
    echo "$present"
  elif [ "$1" = runc ]; then
    echo /usr/local/sbin/runc
  else
    echo "/usr/local/bin/$1"
  fi
}

# would_be_used NAME: whether containerd would run a program that is put in its place.
would_be_used() {
  place=$(place_of "$1") present=$(in_use "$1")
  [ "$1" != containerd ] && [ "$1" != ctr ] && [ "$place" != "$present" ] || return 0
  case $1:$(runtime_setting 'options\.BinaryName') in runc:/*/runc) return 1 ;; esac
  for folder in $(echo "$daemon_path" | tr : ' '); do
    [ "$folder" != "${place%/*}" ] || return 0
    [ ! -e "$folder/$1" ] || return 1
  done
  return 1
}
