# shellcheck shell=sh
# usage: IMAGE. Asks its registry for it, as containerd is set up to, and stores nothing. Prints why that failed, if it did.

hosts=$(cri_setting 'registry\.config_path')
timeout 15 ctr content fetch-object --hosts-dir "${hosts%%:*}" "$1" 2>&1 >/dev/null | grep '^ctr: ' | tail -n 1
