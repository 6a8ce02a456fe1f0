# shellcheck shell=sh
# usage: GENERATION JOB. Tidies up after a kubeadm job that left no result, as when the host went down under it.

rewrite() { put_copy "$1" "$(readlink -f "$2")"; }

# put_back_emptied HOP: a power cut leaves a file empty if it had been rewritten and not yet synced.
put_back_emptied() {
  emptied=$(kubeadms_files -type f -empty -print)
  [ -n "$emptied" ] || return 0
  printf '%s\n' "$emptied" | while IFS= read -r file; do
    copy=$TOP/previous/$1/$(kept_name "$file")
    [ -s "$copy" ] || copy=$TOP/backups/$1/files$file
    [ -s "$copy" ] || continue
    # A certificate is renewed with a new key, so the two go back together. The empty one is last, for a rerun to find.
    case $file in
      *.crt) [ ! -s "${copy%.crt}.key" ] || rewrite "${copy%.crt}.key" "${file%.crt}.key" ;;
      *.key) [ ! -s "${copy%.key}.crt" ] || rewrite "${copy%.key}.crt" "${file%.key}.crt" ;;
    esac
    rewrite "$copy" "$file"
    say "$file was empty, and was put back"
  done
}

fence "$1"
dir=$TOP/jobs/$2
case $(phase "$dir") in
  finished) exit 0 ;;
  running) die "systemd does not say that the job has ended" ;;
esac
put_back_missing "$dir"
if began_before_boot "$dir"; then put_back_emptied "$(value "$dir/meta" hop)"; fi
note="it was stopped on the host, and left no result"
if began_before_boot "$dir"; then note="the host went down under it"; fi
printf 'outcome=cancelled\nstatus=0\nnote=%s\n' "$note" | write "$dir/result"
