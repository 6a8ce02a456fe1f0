# shellcheck shell=sh
# The container runtime: containerd through ctr, or CRI-O through podman, which shares its images.

# endpoint FLAG SETTING [FILE...]: the path of a socket that the kubelet is given. The files count for least.
endpoint() (
  flag=$1 setting=$2
  shift 2
  given=$(kubelet_flag "$flag")
  [ -n "$given" ] || given=$({ printf '%s\n' "$@" && kubelet_config_files; } | while read -r file; do
    [ -f "$file" ] || continue
    sed -n "/^ *#/d; s,.*\($flag=\|${setting}[\"']\?: *\)[\"']\?\(\(unix://\)\?/[^\"'\,} ]*\).*,\2,p" "$file" 2>/dev/null || true
  done | tail -n 1)
  printf '%s\n' "${given#unix://}"
)

# The socket that the kubelet uses, or containerd's usual one.
runtime_socket() {
  socket=$(endpoint --container-runtime-endpoint containerRuntimeEndpoint /var/lib/kubelet/instance-config.yaml \
    /var/lib/kubelet/kubeadm-flags.env)
  printf '%s\n' "${socket:-/run/containerd/containerd.sock}"
}

# The socket at which the kubelet asks for images, if it is told one. A shim there may give images other names.
image_socket() { endpoint --image-service-endpoint imageServiceEndpoint; }

is_crio() { case ${SOCKET:=$(runtime_socket)} in *crio*) ;; *) return 1 ;; esac; }

containerd() { ctr --address "${SOCKET:=$(runtime_socket)}" --namespace k8s.io "$@"; }

# The version of the daemon that answers, which ctr prints after its own.
containerd_version() { containerd version 2>/dev/null | sed -n '/^Server/,$s/^ *Version: *//p'; }

# Whether the output of `ctr plugins ls`, on standard input, shows that the kubelet is served.
lists_cri() { grep -E '^io\.containerd\.grpc\.v1 +cri +.* ok' >/dev/null; }

# Sets `daemon` to the folder in /proc of containerd's service, and `file` to its --config. Fails if it is not running.
find_containerd() {
  daemon=/proc/$(systemctl show containerd -p MainPID --value || true) file=
  case $(readlink "$daemon/exe" || true) in
    */containerd*) file=$(tr '\0' '\n' <"$daemon/cmdline" | last_flag '--\?c\(onfig\)\?') ;;
    *) return 1 ;;
  esac
}

# Prints containerd's configuration as `SECTION.KEY=VALUE` lines, less the empty values.
containerd_config() (
  program=containerd
  if find_containerd; then program=$daemon/exe; fi
  # Both only print. Before 2.0.6 `dump` leaves out what a version 2 file sets, and before 2.0 there is no `migrate`.
  for verb in migrate dump; do
    if printed=$(command "$program" ${file:+--config "$file"} config $verb); then break; fi
  done
  printf '%s\n' "$printed" | tr -d "\"'" |
    sed -n 's/^ *//; /^\[.*\]$/{s/[][]//g;h;d;}; /^[A-Za-z_]* = ./{G;s/^\([^ ]*\) = \(.*\)\n\(.*\)/\3.\1=\2/p;}'
) 2>/dev/null

# Call it before asking for several settings, so that containerd is asked once.
read_containerd_config() { [ -n "${CONFIG+set}" ] || CONFIG=$(containerd_config); }

# containerd_setting PATTERN: the first value whose whole key matches.
containerd_setting() {
  read_containerd_config
  printf '%s\n' "$CONFIG" | sed -n "s/^\($1\)=//p" | sed -n 1p
}

# cri_setting PATTERN: a setting of the CRI plugin, which is three plugins from containerd 2.
cri_setting() { containerd_setting "plugins\.io\.containerd\.\(grpc\.v1\.cri\|cri\.v1\.images\|cri\.v1\.runtime\)\.\($1\)"; }

# runtime_setting PATTERN: a setting of the runtime that pods get unless they ask for another.
runtime_setting() {
  read_containerd_config
  cri_setting "containerd\.runtimes\.$(cri_setting 'containerd\.default_runtime_name')\.$1"
}

# The snapshotter that pods use. ctr knows nothing of it, and would take overlayfs.
snapshotter() (
  read_containerd_config
  name=$(runtime_setting snapshotter)
  [ -n "$name" ] || name=$(cri_setting '\(containerd\.\)\?snapshotter')
  printf '%s\n' "${name:-overlayfs}"
)

# images VERB ARGUMENT...: ctr 2 hands this work to a transfer service unless told to do it as ctr 1 does.
images() {
  verb=$1
  shift
  if ctr images "$verb" --help | grep -q -- --local; then set -- --local "$@"; fi
  containerd images "$verb" "$@"
}

# Prints the name and digest of every image that can be run. Each is also listed under its ID.
# That is every unpacked image: with discard_unpacked_layers, containerd calls them incomplete.
whole_images() {
  if is_crio; then
    checked=$(podman images --no-trunc --format '{{.Repository}}:{{.Tag}} {{.ID}}') || return 1
    printf '%s\n' "$checked" | sed -n '/<none>/d; s/^\([^ ]*\) \(sha256:\)\?\(.*\)/\1 sha256:\3\nsha256:\3 sha256:\3/p'
  else
    # One image that it cannot judge, such as another platform's, makes it fail after it has listed them all.
    checked=$(containerd images check --snapshotter "$(snapshotter)") || case $checked in REF*) ;; *) return 1 ;; esac
    printf '%s\n' "$checked" | sed -n 's/^\([^ ]*\)  *[^ ]*  *\(sha256:[^ ]*\)  *\(in\)\?complete .* true *$/\1 \2/p'
  fi
}

# Prints `CONTAINER IMAGE [manifest]` for the containers of kubeadm's pods, running or exited, and for sandboxes.
# IMAGE is the ID, if containerd recorded it. `manifest` says that the container was made from the manifest that is there now.
container_images() (
  ! is_crio || exit 0
  containerd containers ls 'labels."io.cri-containerd.kind"==sandbox' | sed -n '2,$s/^[^ ]*  *\([^ ]*\) .*/pause \1/p' | sort -u
  names=$(echo "$COMPONENTS kube-proxy coredns" | tr ' ' '|')
  ours="labels.\"io.kubernetes.pod.namespace\"==kube-system,labels.\"io.kubernetes.container.name\"~=\"^($names)\$\""
  field() { printf '%s\n' "$info" | sed -n "s/^ *\"$1\": \"\(.*\)\",\?\$/\1/p" | sed -n 1p; }
  for container in $(containerd containers ls --quiet "$ours"); do
    info=$(containerd containers info "$container") || continue
    name=$(field io.kubernetes.container.name) origin=
    id=$(printf '%s\n' "$info" | sed -n '/"io.cri-containerd.container.metadata"/,/}/s/^ *"[Vv]alue": "\(.*\)".*/\1/p' |
      base64 -d | sed -n 's/.*"ImageRef":"\(sha256:[0-9a-f]*\)".*/\1/p')
    # Only a static pod's UID has no dashes.
    case $(field io.kubernetes.pod.uid) in
      *-*) ;;
      *) if changed=$(stat -L -c %Z "$MANIFESTS/$name.yaml") && [ "$(date -d "$(field CreatedAt)" +%s)" -gt "$changed" ]; then
        origin=manifest
      fi ;;
    esac
    echo "$name ${id:-$(field Image)} $origin"
  done
) 2>/dev/null

# Imports the archive on standard input.
load_images() { if is_crio; then podman load --quiet; else images import --snapshotter "$(snapshotter)" -; fi; }

tag_image() { if is_crio; then podman tag "$1" "$2"; else images tag --force "$1" "$2" >/dev/null; fi; }

# Reads `COMPONENT IMAGE NAME` lines, and gives each image that is still here its name, unless that name is in use.
name_images() (
  whole=$(whole_images | cut -d' ' -f1)
  is_whole() { printf '%s\n' "$whole" | grep -qxF "$1"; }
  while read -r _ image name; do
    if [ -n "$name" ] && ! is_whole "$name" && is_whole "$image"; then
      tag_image "$image" "$name" </dev/null
      whole=$(printf '%s\n' "$whole" "$name")
      say "the image $image has been given the name $name"
    fi
  done
)

# Keeps the kubelet's image collector away from an image. CRI-O pins only by its configuration, which is the admin's.
pin() { is_crio || containerd images label "$1" io.cri-containerd.pinned=pinned >/dev/null; }

unpin() { is_crio || containerd images label "$1" io.cri-containerd.pinned= >/dev/null; }

# confirm_images IMAGE...: an import that lacks a layer still leaves the image listed.
confirm_images() {
  is_crio || read_containerd_config
  whole=$(whole_images | cut -d' ' -f1)
  for image; do
    printf '%s\n' "$whole" | grep -qxF "$image" || die "$image is not complete and unpacked"
    pin "$image"
  done
  # The runtime does not sync what it unpacks, and after a power cut would list an image whose files are empty.
  if is_crio; then store=$(podman info --format '{{.Store.GraphRoot}}'); else store=$(containerd_setting '\.root'); fi
  [ ! -d "$store" ] || sync -f "$store"
}

# in_image IMAGE FOLDER COMMAND...: runs a program of an image on the host's network, with FOLDER at /work.
in_image() {
  image=$1 folder=$2
  shift 2
  if is_crio; then
    podman run --rm --replace --name upkeel-tool --network host --pull never --security-opt label=disable \
      --volume "$folder:/work" --entrypoint '' "$image" "$@"
  else
    containerd tasks delete --force upkeel-tool >/dev/null 2>&1 || true
    containerd containers delete upkeel-tool >/dev/null 2>&1 || true
    containerd run --rm --net-host --snapshotter "$(snapshotter)" \
      --mount "type=bind,src=$folder,dst=/work,options=rbind:rw" "$image" upkeel-tool "$@"
  fi </dev/null
}
