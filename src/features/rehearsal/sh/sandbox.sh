# shellcheck shell=sh
# What is done inside the sealed copy. A run is a program that the copy's first process starts.
#   start RUN PROGRAM | stop RUN SIGNAL | log RUN
#   look                       prints the manifests, the runs that have ended, and the ports that are served
#   aim SERVER                 points every kubeconfig at the copy's own API server
#   retag FROM TO              changes the image in etcd's manifest
#   manifest COMPONENT TEXT
#   place WORK COMPONENT...    installs the manifests that kubeadm has rendered
#   certificate FILE
#   mark, and later written    prints the files that were written in between
#   helm KUBECTL               prints each Helm release's name, with the API version and kind of each of its objects

[ -e "$COPY/sealed" ] || die "this is not the copy"
run=$COPY/runs/${2:-}

case $1 in
  start)
    mkdir "$run" 2>/dev/null || exit 0
    printf '%s' "$3" >"$run/asked"
    mv "$run/asked" "$COPY/asked/$2"
    ;;
  stop)
    until [ -e "$run/status" ]; do
      { kill "-$3" "$(cat "$run/pid")"; } 2>/dev/null || true
      sleep 0.1
    done
    ;;
  log) tail -c 1000000 "$run/log" ;;
  look)
    for component in $COMPONENTS; do
      if text=$(base64 -w0 "$MANIFESTS/$component.yaml" 2>/dev/null); then echo "manifest $component $text"; fi
    done
    for run in "$COPY"/runs/*; do
      if [ -s "$run/status" ] && read -r status <"$run/status"; then echo "ended ${run##*/} $status"; fi
    done
    ss -Hltn | sed 's/^[^:]*[^ ]*:\([0-9]*\) .*/port \1 open/'
    ;;
  aim) sed -i "s|^\( *server:\).*|\1 $2|" /etc/kubernetes/*.conf ;;
  retag) sed -i "s|$2|$3|" "$MANIFESTS/etcd.yaml" ;;
  manifest) printf %s "$3" | write "$MANIFESTS/$2.yaml" ;;
  place)
    rendered=$TOP/stage/$2/manifests
    shift 2
    for component; do write "$MANIFESTS/$component.yaml" <"$rendered/$component.yaml"; done
    ;;
  certificate) sed -n '/-BEGIN CERTIFICATE-/,/-END CERTIFICATE-/p' "$2" ;;
  mark) touch "$COPY/mark" ;;
  written)
    for layer in "$COPY"/layers/*; do
      find "$layer/upper" -type f -newer "$COPY/mark" -printf "$(sed 's/%/%%/g' "$layer/target")/%P\n"
    done | grep -v -e "^$TOP/" -e '^/etc/kubernetes/tmp/' -e '^/tmp/' -e '^/var/log/' -e '^/root/' | sort
    ;;
  helm)
    # shellcheck disable=SC2016
    template='{{range .items}}{{.metadata.namespace}}/{{.metadata.labels.name}} {{.data.release}}{{"\n"}}{{end}}'
    "$2" --kubeconfig /etc/kubernetes/admin.conf get secrets --all-namespaces --selector owner=helm,status=deployed \
      --chunk-size 20 --output "go-template=$template" >"$COPY/releases"
    cut -d ' ' -f 1 "$COPY/releases" | while read -r name; do
      grep "^$name " "$COPY/releases" | sed -n '1s/.* //p' | base64 -d | base64 -d | gzip -dc | sed 's/\\r//g; s/\\n/\n/g' | tr -d "\\\\\"'" |
        sed -n "s,^\(apiVersion\|kind\): *\([A-Za-z0-9./-]*\).*,$name \1 \2,p; s,^---.*,$name next -,p"
    done 2>/dev/null
    rm "$COPY/releases"
    ;;
esac
