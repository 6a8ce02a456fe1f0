# shellcheck shell=sh
# Hosts pass files to each other through an sshd of upkeel's own, whose one key can only read a shared file.
#   open                        runs $server behind $port, and stops by itself after $seconds
#   fetch CHECKSUM SIZE OFFSET  from $address and $port. It prints the bytes so far, again and again
#   close
# $own_key is this end's private key, and $peer_key the other end's public one.

run=/run/upkeel-relay
stop() { systemctl stop upkeel-relay 2>/dev/null || true; }

case $1 in
  open)
    : "${port?} ${own_key?} ${peer_key?} ${seconds?} ${server?}"
    stop
    mkdir -p $run
    printf '%s' "$own_key" >$run/host_key
    printf 'restrict,command="sh %s/serve" %s\n' $run "$peer_key" >$run/authorized_keys
    printf '%s' "$server" >$run/serve
    printf '%s\n' "Port $port" "HostKey $run/host_key" "AuthorizedKeysFile $run/authorized_keys" "PidFile $run/pid" \
      'PermitRootLogin forced-commands-only' 'AllowUsers root' 'AuthenticationMethods publickey' 'UsePAM yes' \
      'AllowTcpForwarding no' 'AllowAgentForwarding no' 'PermitTTY no' 'PermitUserRC no' >$run/config
    systemd-run --quiet --collect --unit=upkeel-relay --description="upkeel relay" --property="RuntimeMaxSec=$seconds" \
      --property="ExecStopPost=/bin/rm -rf $run" "$(command -v sshd)" -D -f $run/config
    until [ -s $run/pid ]; do
      systemctl is-active --quiet upkeel-relay || die "its sshd did not start; is port $port in use?"
      sleep 0.05
    done
    ;;
  fetch)
    : "${address?}"
    keys=$(mktemp -d /run/upkeel-keys.XXXXXX)
    trap 'rm -rf "$keys"' EXIT
    trap 'exit 1' HUP PIPE TERM
    printf '%s' "$own_key" >"$keys/key"
    echo "relay $peer_key" >"$keys/known"
    (while sleep 2 && [ -d "$keys" ]; do size=$(stat -c %s "$TOP/stage/$2.part") && echo "$size"; done) 2>/dev/null &
    reporter=$!
    # Nothing may be printed once this script has ended, since its shell goes on to run others.
    trap 'rm -rf "$keys"; kill $reporter 2>/dev/null && wait $reporter 2>/dev/null || :' EXIT
    ssh -F /dev/null -T -n -p "$port" -i "$keys/key" -o IdentitiesOnly=yes -o IdentityAgent=none -o BatchMode=yes \
      -o HostKeyAlias=relay -o UserKnownHostsFile="$keys/known" -o StrictHostKeyChecking=yes -o ConnectTimeout=10 \
      -o ServerAliveInterval=10 -o KexAlgorithms=curve25519-sha256 -c aes128-gcm@openssh.com \
      "root@$address" "$2" "$4" "$(($3 - $4))" | receive "$2" "$3" "$4" yes
    ;;
  close)
    stop
    rm -rf $run "$TOP/relay"
    ;;
esac
