# shellcheck shell=sh
# What becomes of an upgrade's way back.
#   GENERATION finished HOP     drops the programs and images of earlier hops, and files that were staged and never used
#   GENERATION undone HOP RUN   closes the hop and drops all that is staged, so that the next upgrade begins afresh

fence "$1"
kept=$TOP/previous/$3
case $2 in
  finished)
    find "$TOP/stage" -mindepth 1 -maxdepth 1 -mtime +30 -exec rm -rf {} + 2>/dev/null || true
    [ -d "$kept" ] || exit 0
    # A worker that skipped releases has their kube-proxy images. A rollback needs only the last one's.
    minor=${3#before-v1.}
    sed -n 's,^\(.*/kube-[a-z-]*:v1\.\([0-9]*\)\..*\),\2 \1,p' "$kept/images" | while read -r own image; do
      [ "$own" -ge $((${minor%.*} - 1)) ] || unpin "$image" 2>/dev/null || true
    done
    for other in "$TOP"/previous/before-*; do
      [ "$other" != "$kept" ] || continue
      oldest=${oldest:-$(version_of kubelet "$kept/kubelet" | sed 's/.* //')}
      grep -s '/kube-[a-z-]*:' "$other/images" | while read -r image; do
        [ "$(printf '%s\n' "$oldest" "${image##*:}" | sort -V | sed -n 1p)" = "$oldest" ] || unpin "$image" 2>/dev/null || true
      done
      grep -s '^kube-' "$other/running" | while read -r _ image; do
        grep -qsF " $image" "$kept/running" || unpin "$image" 2>/dev/null || true
      done
      rm -rf "$other"
    done
    ;;
  undone)
    [ ! -d "$TOP/backups/$3" ] || mv "$TOP/backups/$3" "$TOP/backups/$3.undone-$4"
    [ ! -d "$kept" ] || mv -T "$kept" "$kept.$4.part"
    rm -rf "$kept".*.part "$TOP/work/upgrade-${3#before-}" "$TOP/work/trial-${3#before-}" "$TOP/trial" "$TOP"/stage/*
    ;;
esac
