# shellcheck shell=sh
# The host's record of work in progress.
#   GENERATION fence
#   GENERATION begun|done WORK KEY
#   GENERATION note WORK JSON
#   GENERATION forget WORK
#   GENERATION clean WORK [STAGED_FILE...]   an empty WORK removes only the records of ended jobs

forget_ended_jobs() {
  for job in "$TOP"/jobs/* "$LIVE_JOBS"/*; do
    [ -d "$job" ] || continue
    if find_result "$job" || [ "$(phase "$job")" != running ]; then set -- "$@" "$job"; fi
  done
  forget_jobs "$@"
}

fence "$1"
case $2 in
  begun | done | note) record "$3" "$2" "$4" ;;
  forget)
    rm -f "$TOP/work/$3"
    rmdir "$TOP/work" 2>/dev/null || true
    ;;
  clean)
    work=$3
    shift 3
    restore_holds
    forget_ended_jobs
    rm -rf "$TOP"/stage/*.part "$TOP"/render.*.part "$TOP/relay"
    for file; do rm -f "$TOP/stage/$file"; done
    [ -z "$work" ] || rm -rf "$TOP/stage/$work" "$TOP/work/$work"
    case $work in
      rollback | etcd-restore) [ "$(value "$TOP/restore/record" phase)" != "done" ] || rm -rf "$TOP/restore" ;;
      upgrade-*) rm -rf "$TOP/work/rollback" "$TOP/trial" "$TOP"/work/trial-* "$TOP"/stage/trial-* ;;
      trial-*) rm -f "$TOP/work/rollback" ;;
    esac
    rmdir "$TOP/jobs" "$TOP/stage" "$TOP/work" 2>/dev/null || true
    ;;
esac
