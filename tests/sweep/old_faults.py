"""Faults that the scripts have had. The sweep must find each when it is put back."""

from dataclasses import dataclass


@dataclass
class OldFault:
    name: str
    case: str
    # Each text of the assembled script, and what takes its place.
    edits: dict


OLD_FAULTS = [
    OldFault(
        "a failed write is ignored, and an empty manifest is renamed into place",
        "etcd",
        {'cat "$1" >"$4") || return 1': 'cat "$1" >"$4") || true'},
    ),
    OldFault(
        "a cancellation kills the kubelet's put-back",
        "kubelet-crashes",
        {"  refuse_to_stop\n  trap - EXIT\n}": "  trap - EXIT TERM\n}"},
    ),
    OldFault(
        "a cancellation kills a manifest's put-back",
        "trial-kube-apiserver-crashes",
        {"  refuse_to_stop\n  trap - EXIT\n}": "  trap - EXIT TERM\n}"},
    ),
    OldFault(
        "a failed copy ends containerd's put-back, with the kubelet stopped",
        "containerd-files-crashes",
        {"  each_kept try_file\n": "  set -e; each_kept put_file_back; set +e\n"},
    ),
    OldFault(
        "a component that has served for five seconds counts as good",
        "trial-kube-apiserver-crashes",
        {'stays_ready "$(steady_seconds)"': "stays_ready 5"},
    ),
    OldFault(
        "a bare `exit` under a trap gives the earlier status, and `set -e` ends the put-back in silence",
        "kubelet-crashes",
        {
            '{ echo "${1##*/}" && exit 0; }': '{ echo "${1##*/}" && exit; }',
            "undo() {\n  set +e\n": "undo() {\n  set -e; KEPT_FILES=''; list_kept; set +e\n",
        },
    ),
    OldFault(
        "a cancellation just before the manifest changes calls the untouched component NOT running",
        "trial-kube-apiserver",
        {'answer.\n  original=$(processes "$component")\n': "answer.\n"},
    ),
    OldFault(
        "etcd is stopped while its API server still takes requests",
        "one-restart",
        {"kube-apiserver etcd; }": "etcd kube-apiserver; }"},
    ),
    OldFault(
        "a control plane's put-back fails, and it does not say that the kubelet is what is down",
        "one-restart-kubelet-crashes",
        {'leaves "$component is NOT running"': ":"},
    ),
    OldFault(
        "an automatic snapshot prunes the admin's own",
        "backup-prunes-no-snapshot-of-the-admins",
        {'  [ "$(value "$other/meta" series)" = "$series" ] || continue\n': ""},
    ),
    OldFault(
        "a fourth hop prunes the first backup of its own change",
        "backup-prunes-no-hop-of-its-own-change",
        {'  [ "$of_change" != "$change" ] || continue\n': ""},
    ),
]
