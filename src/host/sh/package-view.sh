# shellcheck shell=sh
# Has the package manager in `manager` work on a copy of the host's sources, in upkeel's folder, and look for `version`.

# make_view moved|as-it-is: with `moved`, the per-minor repositories are those of `version`, and only they are read afresh.
make_view() {
  minor_repositories=$1
  make_top
  view=$(mktemp -d "$TOP/render.XXXXXX.part")
  trap 'rm -rf "$view"' EXIT
  trap 'exit 1' HUP PIPE TERM
  mkdir -p "$view/all" "$view/ours" "$view/lists/partial" "$view/cache/archives/partial"
}

# What the package manager last said against its repositories.
complaints() {
  grep -E '^ *(E:|W:|Error|Failed|- |>>> )' "$view/said" | sed -n 1,2p | tr '\n' ' '
  [ "$manager" != apt ] || key_renewal
}

# For an apt repository whose key has expired, the command that fetches it again from where the official ones publish it.
key_renewal() {
  address=$(grep -E '^W:.*(EXPKEYSIG|Expired on)' "$view/said" | grep -oE 'https?://[^ ]*' | sed -n '1s,/*$,,p')
  [ -n "$address" ] || return 0
  entry=$(grep -hE '^ *deb ' "$view"/all/* | grep -F "$address" || awk -v RS= -v address="$address" 'index($0, address)' "$view"/all/*)
  keyring=$(printf '%s\n' "$entry" | sed -n 's,.*[Ss]igned-[Bb]y[=:] *\(/[^] ]*\).*,\1,p' | sed -n 1p)
  case $keyring in
    *.gpg) keep="gpg --dearmor --yes -o $keyring" ;;
    *) keep="tee ${keyring:-/etc/apt/trusted.gpg.d/kubernetes.asc}" ;;
  esac
  printf 'Its key has expired. To renew it, run this there as root: curl -fsSL %s/Release.key | %s' "$address" "$keep"
}

open_view() {
  old_minor=
  [ "$1" != moved ] || old_minor=$(minor_to_move "$manager" "$version")
  repository_files "$manager" | while read -r list; do
    copy=${list##*/}
    [ "$list" != /etc/apt/sources.list ] || copy=00-main.list
    moved "$old_minor" "$version" <"$list" >"$view/all/$copy"
    if [ -n "$(per_minor_lines <"$list")" ]; then cp "$view/all/$copy" "$view/ours/"; fi
  done
  [ "$manager" = apt ] || return 0
  cat >"$view/apt.conf" <<END
Dir::Etc::SourceList "/dev/null";
Dir::Etc::SourceParts "$view/all";
Dir::State::Lists "$view/lists";
Dir::Cache "$view/cache";
Dir::Log "$view";
APT::Sandbox::User "root";
APT::Get::List-Cleanup "false";
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
END
  # What the host knows of its other repositories serves for dependencies.
  find /var/lib/apt/lists -maxdepth 1 -name '*_Packages*' -exec ln -sf -t "$view/lists" {} + 2>/dev/null || true
  find /var/lib/apt/lists -maxdepth 1 -name '*Release*' -exec cp -p -t "$view/lists" {} + 2>/dev/null || true
}

refresh() {
  [ ! -e "$view/refreshed" ] || return 0
  open_view "$minor_repositories"
  touch "$view/refreshed" "$view/said"
  [ "$manager" = apt ] || return 0
  sources=$view/ours
  [ "$minor_repositories" = moved ] && [ -n "$(ls "$sources")" ] || sources=$view/all
  apt-get -q -c "$view/apt.conf" -o "Dir::Etc::SourceParts=$sources" update >"$view/said" 2>&1 || true
}

in_view() {
  dnf -y --setopt=reposdir="$view/all" --setopt=cachedir="$view/cache" --setopt=logdir="$view" \
    "$(no_excludes)" --setopt=install_weak_deps=0 --disableplugin=versionlock "$@"
}

# dnf_download FOLDER VERB WANTED...
dnf_download() {
  if is_dnf5; then destination=--setopt=destdir=$1; else destination=--destdir=$1; fi
  shift
  in_view "$@" --downloadonly "$destination"
}

# offered NAME: prints what to ask the package manager for.
offered() {
  refresh
  if [ "$manager" = apt ]; then
    apt-cache -c "$view/apt.conf" madison "$1" | tr -d ' ' | cut -d'|' -f1,2 | tr '|' = | grep -E -m 1 "=([0-9]+:)?${version}[-~+]"
  else
    in_view -q repoquery --available "$1-$version" 2>"$view/said" | grep -q . && echo "$1-$version"
  fi || die "no repository offers $1 $version. $(complaints)"
}

# gather FOLDER WANTED...: downloads what installing those takes, with the package manager's own signature checks.
gather() {
  into=$1
  shift
  if [ "$manager" = dnf ]; then
    dnf_download "$into" install "$@"
    return $?
  fi
  apt-get -c "$view/apt.conf" --simulate --ignore-hold --no-remove --no-install-recommends install "$@" >"$view/plan" 2>&1 ||
    die "apt cannot install it: $(tail -n 4 "$view/plan" | tr '\n' ' ')"
  sed -n 's/^Inst \([^ ]*\) \(\[[^]]*\] \)\?(\([^ ]*\) .*/\1 \3/p' "$view/plan" | while read -r package wanted; do
    [ -n "$(find "$into" -name "${package}_*.deb")" ] || (cd "$into" && apt-get -q -c "$view/apt.conf" download "$package=$wanted")
  done
}
