"""Each script that changes a host: the host that it finds, what it is told, and what it must make of it."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from machine import COMPONENTS, File

TOP = "/var/lib/upkeel"
HOP = "before-v2"
PREVIOUS = f"{TOP}/previous/{HOP}"
BACKUP = f"{TOP}/backups/{HOP}"
CONFIG = "/var/lib/kubelet/config.yaml"
FLAGS = "/var/lib/kubelet/kubeadm-flags.env"
DROP_IN = "/etc/kubelet.d/own.conf"
SOURCES = "/etc/apt/sources.list.d/kubernetes.list"
CONTAINERD_CONFIG = "/etc/containerd/config.toml"
ADDRESSES = {"etcd": "10.0.0.1:2379", "kube-apiserver": "10.0.0.1:6443", "kube-scheduler": "127.0.0.1:10259"}
KUBECONFIG = "/etc/kubernetes/kubelet.conf"
WAY_OUT = {"api_server": ADDRESSES["kube-apiserver"], "shared_endpoint": "", "kubectl": "/usr/bin/kubectl"}
ON_A_WORKER = dict.fromkeys(WAY_OUT, "")
SNAPSHOT = b"the data" + hashlib.sha256(b"the data").digest()

# Every other script of a step or a feature, and why it has no case.
NOT_SWEPT = {
    "features/config/sh/look": "it writes only in a scratch folder",
    "features/etcd/examine": "it only reads",
    "features/join/join": "it runs a real kubeadm on a host that is not in service, in the journey `hosts`",
    "features/join/read": "it only reads",
    "features/probe/network": "it changes nothing",
    **{f"features/rehearsal/sh/{name}": "it writes only in the copy" for name in ("door", "job", "kubeadm", "pod", "sandbox")},
    "features/rehearsal/sh/resolve": "it only asks a registry",
    "features/rehearsal/sh/files": "it only reads",
    "features/rehearsal/sh/seal-kubelet": "it writes only in its sealed copy",
    "features/rehearsal/sh/try-kubelet": "it writes only in a scratch folder",
    "features/removal/stop": "it writes nothing, and is meant to leave the kubelet stopped",
    "features/trial/ask": "it changes nothing",
    "features/upgrade/render-objects": "it writes only in a scratch folder",
    "features/upgrade/steps/kubeadm/guard": "it runs beside a real kubeadm, in the scenarios `failures` and `full_disk`",
    "features/upkeep/containerd": "it writes only in upkeel's own folder",
    "features/upkeep/os": "the package manager does its writing, in the scenario `maintenance`",
    "steps/keepalived": "it writes nothing",
    "steps/pull": "it only asks the runtime to pull",
    "steps/reboot": "it writes nothing",
}


@dataclass
class Case:
    name: str
    script: str
    # A list, or a function of the host's files, for what a new plan would read from them. A dict in it has variables.
    arguments: list | Callable
    # The files that differ from those of `HOST` before it runs. `None` is no file, here and below.
    given: dict = field(default_factory=dict)
    # What a push brings before each run.
    staged: dict = field(default_factory=dict)
    state: dict = field(default_factory=dict)
    # The files as they must be once it has succeeded.
    new: dict = field(default_factory=dict)
    # The version that each service or package must then be at.
    versions: dict = field(default_factory=dict)
    # The files that must be otherwise than they were given, once it has put things back.
    put_back: dict = field(default_factory=dict)
    # Whether it goes through replace.sh, and so must say what it left.
    replaces: bool = False
    # For a case that cannot succeed: the one that runs afterwards, when the admin has put that right.
    mended: "Case | None" = None
    # Faults begin at the first command that begins so, as another case has what comes before. `never` is for none.
    first_point: str = ""
    deadline: int = 1200
    # Files and folders that it may leave in any state.
    scratch: tuple = ()


def text(content, mode=0o600):
    return File(content.encode(), mode)


def program(version, body=""):
    return text(f"#!/bin/sh\n# {version}\n{body}", 0o755)


def checksum(file):
    return hashlib.sha256(file.text).hexdigest()


def stage(*files):
    return {f"{TOP}/stage/{checksum(file)}": File(file.text, 0o700) for file in files}


def manifest_path(component):
    return f"/etc/kubernetes/manifests/{component}.yaml"


def manifest(component, version):
    return text(f"kind: Pod\n  image: registry.k8s.io/{component}:{version}\n  hostNetwork: true\n")


def manifests(version, components=COMPONENTS):
    return {manifest_path(name): version and manifest(name, version) for name in components}


def pods(version):
    return {name: f"{version and f'registry.k8s.io/{name}:{version}' or '-'} {pid} 9 0" for name, pid in COMPONENTS.items()}


# The last argument of a probe is the component's name here.
PROBING = 'for path; do :; done; read -r image _ <"/run/sim$path"; case $image in - | *unready) exit 1 ;; esac\n'

HOST = {
    f"{TOP}/format": text("1\n"),
    "/usr/bin/kubelet": program("v1"),
    "/usr/bin/kubeadm": program("v1"),
    "/usr/bin/kubectl": program("v1", PROBING),
    "/usr/local/bin/containerd": program("v1"),
    "/usr/local/bin/containerd-shim-runc-v2": program("v1"),
    CONTAINERD_CONFIG: text("old\n", 0o640),
    CONFIG: text("old\n", 0o644),
    FLAGS: text('ARGS="--gone=a --v=1"\n', 0o644),
    DROP_IN: text("own\n", 0o644),
    KUBECONFIG: text("server: https://shared\n"),
    "/etc/kubernetes/pki/ca.crt": text("certificate\n", 0o644),
    "/etc/kubernetes/pki/ca.key": text("key\n"),
    "/var/lib/etcd/member/db": text("later data"),
    **manifests("v1"),
}
STATE = {
    "kubelet": "active v1 1",
    "containerd": "active v1 1",
    "keepalived": "inactive v1 1",
    "containerd.program": "/usr/local/bin/containerd",
    "snapshot": SNAPSHOT,
    **pods("v1"),
}
KEPT = {
    f"{PREVIOUS}/format": text("1\n"),
    f"{PREVIOUS}/kubelet": HOST["/usr/bin/kubelet"],
    f"{PREVIOUS}/kubeadm": HOST["/usr/bin/kubeadm"],
    f"{PREVIOUS}/kubectl": HOST["/usr/bin/kubectl"],
    f"{PREVIOUS}/config.yaml": HOST[CONFIG],
    f"{PREVIOUS}/files{DROP_IN}": HOST[DROP_IN],
}
NEW_CONFIG = text("kubeadm's\n", 0o644)


def failing(case, name, first_point, **changes):
    return replace(case, name=f"{case.name}-{name}", mended=case, first_point=first_point, **changes)


def kubelet(version, manager=None):
    new = program(version)
    case = Case(
        "kubelet",
        "steps/kubelet",
        ["swap", HOP, checksum(new), "", ON_A_WORKER],
        given={**KEPT, CONFIG: NEW_CONFIG},
        staged=stage(new),
        new={"/usr/bin/kubelet": new, CONFIG: NEW_CONFIG},
        versions={"kubelet": version},
        put_back={CONFIG: HOST[CONFIG]},
        replaces=True,
    )
    if not manager:
        return case
    file = {"apt": "kubelet_2.deb", "dnf": "kubelet-2.rpm"}[manager]
    staged = f"{TOP}/stage/work/packages/kubelet"
    case.name, case.arguments[2] = f"kubelet-{manager}", "work/packages"
    case.first_point = "mkdir -p" if manager == "apt" else "dnf"
    case.given |= {f"{PREVIOUS}/packages/kubelet/{file.replace('2', '1')}": HOST["/usr/bin/kubelet"]}
    case.staged = {f"{staged}/{file}": new, f"{staged}/meta": text(f"manager={manager}\nversion=1.2.0\n")}
    case.state, case.versions["package.kubelet"] = {"package.kubelet": f"{manager} v1 hold"}, version
    if manager == "apt":
        case.given[SOURCES] = text("deb https://packages.invalid/v1.1/deb/ /\n", 0o644)
        case.staged[f"{staged}/from-repository"] = text("")
        case.new[SOURCES] = text("deb https://packages.invalid/v1.2/deb/ /\n", 0o644)
    else:
        case.given["/var/lib/rpm/packages"] = text("")
    return case


def kubelets():
    for manager in [None, "apt", "dnf"]:
        good, bad = kubelet("v2", manager), kubelet("v2-crashes", manager)
        yield good
        yield failing(good, "crashes", "journalctl", arguments=bad.arguments, staged=bad.staged, new=bad.new)
    swapped = {**KEPT, CONFIG: NEW_CONFIG, "/usr/bin/kubelet": program("v2")}
    restore = Case(
        "kubelet-restore",
        "steps/kubelet",
        ["restore", HOP, ON_A_WORKER],
        given=swapped,
        state={"kubelet": "active v2 1"},
        new={path: HOST[path] for path in [CONFIG, "/usr/bin/kubelet"]},
        versions={"kubelet": "v1"},
    )
    yield restore
    others = ["/usr/bin/kubeadm", "/usr/bin/kubectl"]
    yield replace(
        restore,
        name="kubelet-revert",
        arguments=["revert", HOP, "v1", WAY_OUT],
        given=swapped | {path: program("v2") for path in others},
        new=restore.new | {path: HOST[path] for path in others},
    )


def kubeadm():
    new = program("v2")
    flags = text('ARGS="--v=1"\n', 0o644)
    instance = text('containerRuntimeEndpoint: "unix:///socket"\n', 0o644)
    return Case(
        "kubeadm",
        "features/upgrade/steps/kubeadm/kubeadm",
        [
            {"hop": HOP, "work": "work", "supply": checksum(new), "configuration": "{}", "object_record": "", "certificates": ""},
            {"stripped_flags": "--gone", "instance_socket": "unix:///socket", "recipe": "", "configures_kubelet": ""},
            "upgrade",
            "node",
        ],
        staged=stage(new),
        state={"package.kubelet": "apt v1 hold"},
        new={
            **KEPT,
            f"{PREVIOUS}/packages/kubelet/kubelet.deb": File(HOST["/usr/bin/kubelet"].text, 0o700),
            "/usr/bin/kubeadm": new,
            FLAGS: flags,
            "/var/lib/kubelet/instance-config.yaml": instance,
        },
    )


def runtime(version, form):
    new, staged = program(version), f"{TOP}/stage/work/runtime"
    names = ["containerd", "containerd-shim-runc-v2"]

    def arguments(files):
        return ["swap", "2", "work", checksum(files[CONTAINERD_CONFIG]), "new\n"]

    case = Case(
        f"containerd-{form}",
        "features/upkeep/runtime-swap",
        arguments,
        staged={f"{staged}/bin/{name}": new for name in names},
        new={f"/usr/local/bin/{name}": new for name in names} | {CONTAINERD_CONFIG: text("new\n", 0o640)},
        versions={"containerd": version},
        replaces=True,
    )
    if form == "files":
        return case
    case.given = {"/usr/local/bin/containerd": None, "/usr/bin/containerd": program("v1")}
    case.state = {"containerd.program": "/usr/bin/containerd", "package.containerd": "apt v1 hold"}
    if form == "beside":
        comment = "# Written by upkeel, which has installed a containerd beside the packaged one."
        unit = f"{comment}\n[Service]\nExecStart=\nExecStart=/usr/local/bin/containerd --log-level info\n"
        case.new["/etc/systemd/system/containerd.service.d/zz-upkeel.conf"] = text(unit, 0o644)
        case.first_point = "systemctl cat"
    else:
        case.staged = {f"{staged}/packages/containerd_2.deb": new}
        case.new = {"/usr/bin/containerd": new, CONTAINERD_CONFIG: case.new[CONTAINERD_CONFIG]}
        case.versions["package.containerd"], case.first_point = version, "dpkg --set-selections"
    return case


def runtimes():
    for form in ["files", "beside", "apt"]:
        good, bad = runtime("2", form), runtime("2-crashes", form)
        yield good
        yield failing(good, "crashes", "journalctl" if form != "beside" else "never", staged=bad.staged, new=bad.new)


def about_pod(component, probe):
    return WAY_OUT | {"component": component, "address": ADDRESSES[component], "probes": probe}


def about_all_pods():
    lines = "".join(f"{name} {ADDRESSES.get(name, ':0')} https://host:1/{name}\n" for name in COMPONENTS)
    return WAY_OUT | {"new_pods": lines, "old_pods": lines}


def one_restart(faulty=None, etcd_can_return="yes"):
    """`faulty` has the versions that are not v2, by program."""
    versions = dict.fromkeys([*COMPONENTS, "kubelet"], "v2") | (faulty or {})
    new = program(versions["kubelet"])
    rendered = {name: manifest(name, versions[name]) for name in COMPONENTS}
    told = {"hop": HOP, "work": "work", "supply": checksum(new), "components": " ".join(COMPONENTS)}
    told |= {"etcd_can_return": etcd_can_return, "shared_server": "https://shared", "own_server": "https://own"}
    return Case(
        "one-restart",
        "features/upgrade/steps/kubeadm/restart",
        ["restart", about_all_pods(), told, {"shared_endpoint": "10.0.0.9:6443"}],
        given={**KEPT, f"{PREVIOUS}/kubelet.conf": HOST[KUBECONFIG]},
        staged=stage(new) | {f"{TOP}/stage/work/manifests/{name}.yaml": file for name, file in rendered.items()},
        state={"keepalived": "active v1 1"},
        new={manifest_path(name): file for name, file in rendered.items()}
        | {"/usr/bin/kubelet": new, KUBECONFIG: text("server: https://own\n")},
        versions={"kubelet": versions["kubelet"]},
        replaces=True,
    )


def one_restarts():
    good = one_restart()
    yield good

    def bad(name, first_point, made, **changes):
        return failing(good, name, first_point, arguments=made.arguments, staged=made.staged, new=made.new, **changes)

    for name in [*COMPONENTS, "kubelet"]:
        yield bad(f"{name}-crashes", "journalctl" if name == "kubelet" else "never", one_restart({name: "v2-crashes"}))
    yield bad("is-never-ready", "never", one_restart({"kube-apiserver": "v2-unready"}), deadline=80)
    later_etcd = one_restart({"kube-scheduler": "v2-crashes"}, etcd_can_return="")
    yield bad("keeps-a-later-etcd", "never", later_etcd, put_back=manifests("v2", ["etcd"]))
    outgoing = {f"{PREVIOUS}/{name}.outgoing": manifest(name, "v1") for name in COMPONENTS}
    yield replace(
        good,
        name="one-restart-put-back",
        arguments=["restore", *good.arguments[1:]],
        given=good.given | good.new | outgoing,
        state=good.state | pods("v2") | {"kubelet": "active v2 1"},
        new={path: HOST[path] for path in good.new},
        versions={"kubelet": "v1"},
        replaces=False,
        first_point="never",
    )


def settings():
    staged, record = f"{TOP}/stage/work/next", "/var/lib/kubelet/cpu_manager_state"
    told = {"own_generation": "1", "work": "work", "recipe": "", "pki": ""}
    yield Case("settings-stage", "features/config/sh/stage", [told, "a.yaml", "new"], new={f"{staged}/a.yaml": text("new")})

    def case(script, new, *more, outdated=""):
        def arguments(files):
            lines = "".join(f"{checksum(files[path])} {path}\n" for path in new)
            return ["apply", {"work": "work", "files": lines, "outdated": outdated}, *more]

        files = {f"{staged}/{path.rsplit('/', 1)[1]}": file for path, file in new.items()}
        return Case(f"settings-{script}", f"features/config/sh/{script}", arguments, staged=files, new=dict(new), replaces=True)

    yield case("kubelet", {CONFIG: NEW_CONFIG})
    pinned = case("kubelet", {CONFIG: NEW_CONFIG}, outdated=f"{record}\n")
    yield replace(pinned, name="settings-pinning", given={record: text("none")}, scratch=(record,), first_point="systemctl stop")

    def api_server(version):
        new = manifests(version, ["kube-apiserver"]) | {CONFIG: NEW_CONFIG}
        return case("control-plane", new, about_all_pods(), {"stopped": "kube-apiserver"})

    good, bad = api_server("v2"), api_server("v2-crashes")
    yield good
    yield failing(good, "crashes", "never", staged=bad.staged, new=bad.new)


def etcd(version):
    arguments = ["patch", HOP, f"registry.k8s.io/etcd:{version}", about_all_pods()]
    new = manifests(version, ["etcd"])
    return Case("etcd", "features/upgrade/steps/patch-etcd", arguments, given=KEPT, new=new, replaces=True)


def trial(version, component):
    def arguments(files):
        trying = {"version": "v2", "from": "v1", "running": "etcd sha256:1 registry.k8s.io/etcd:1\n"}
        planned = {"expected": checksum(files[manifest_path(component)]), "text": manifest(component, version).text.decode()}
        return ["try", about_pod(component, f"https://host:1/{component}"), trying, planned]

    new = manifests(version, [component])
    return Case(f"trial-{component}", "features/trial/emulate", arguments, new=new, replaces=True)


def static_pods():
    for make, swept in [
        (etcd, True),
        (lambda version: trial(version, "kube-apiserver"), True),
        (lambda version: trial(version, "kube-scheduler"), False),
    ]:
        good, crashes, unready = make("v2"), make("v2-crashes"), make("v2-unready")
        yield good if swept else replace(good, first_point="never")
        first_point = "tail" if good.name == "trial-kube-apiserver" else "never"
        yield failing(good, "crashes", first_point, arguments=crashes.arguments, new=crashes.new)
        yield failing(good, "is-never-ready", "never", arguments=unready.arguments, new=unready.new, deadline=80)
    given = {**KEPT, **manifests("v2", ["etcd"]), f"{PREVIOUS}/etcd.before": manifest("etcd", "v1")}
    arguments = ["restore", *etcd("v2").arguments[1:]]
    state = {"etcd": pods("v2")["etcd"]}
    yield Case("etcd-put-back", "features/upgrade/steps/patch-etcd", arguments, given=given, state=state, new=manifests("v1", ["etcd"]))


def to_back_up(name, replaced="", series="", change="v2"):
    return [
        {"called": name, "replaced": replaced, "series": series, "change": change},
        {"objects": "{}", "tools": "registry.k8s.io/etcd:1", "pki": "/etc/kubernetes/pki", "running": ""},
        {"endpoints": "https://host:2379", "ca": "", "certificate": "", "key": ""},
    ]


def later_backups():
    def backups(metas):
        return {f"{TOP}/backups/{name}/meta": text(f"taken={day}\n{more}\n") for day, (name, more) in enumerate(metas, 1)}

    def case(name, arguments, given, new):
        return Case(name, "steps/backup", arguments, given=given, new=new, first_point="never")

    given = backups([("snapshot-own", ""), *((f"snapshot-{name}", "series=automatic") for name in "abc")])
    new = given | {f"{TOP}/backups/snapshot-a/meta": None}
    yield case("backup-prunes-no-snapshot-of-the-admins", to_back_up("snapshot-d", series="automatic", change=""), given, new)
    given = backups([("before-v0", "change=v0"), *((f"before-v1.{hop}", "change=v2") for hop in "123")])
    new = given | {f"{TOP}/backups/before-v0/meta": None}
    yield case("backup-prunes-no-hop-of-its-own-change", to_back_up(HOP), given, new)
    given = backups([(HOP, "")]) | KEPT | {f"{BACKUP}/etcd.db": text("stale"), CONFIG: NEW_CONFIG}
    new = {f"{BACKUP}/etcd.db": File(SNAPSHOT), f"{PREVIOUS}/config.yaml": NEW_CONFIG}
    yield replace(case("backup-retaken", to_back_up(HOP, replaced="1"), given, new), first_point="sync -f")


def way_back():
    backed_up = {f"{BACKUP}/files{path}": file for path, file in manifests("v1").items()}
    for api in ["up", "down"]:
        yield Case(
            f"revert-with-the-api-{api}",
            "features/rollback/revert",
            [HOP, api, "kube-apiserver", WAY_OUT],
            given=backed_up | manifests("v2"),
            state=pods("v2"),
            new=manifests("v1", ["kube-apiserver"]),
        )
    yield Case(
        "revert-with-etcd",
        "features/rollback/revert",
        [HOP, "up", "kube-apiserver", "etcd", WAY_OUT],
        given=backed_up | manifests("v2"),
        state=pods("v2"),
        new=manifests("v1", ["kube-apiserver", "etcd"]),
    )
    copied = {f"{BACKUP}/files{path}": HOST[path] for path in [*manifests("v1"), CONFIG, DROP_IN]}
    yield Case(
        "backup",
        "steps/backup",
        to_back_up(HOP),
        new=copied | {f"{BACKUP}/etcd.db": File(SNAPSHOT)},
    )
    yield from later_backups()
    data, prepared = "/var/lib/etcd", "/var/lib/etcd/upkeel-restore/data/member/db"
    yield Case(
        "restore-prepare",
        "features/etcd/restore",
        [
            {"work": "work", "backup": HOP, "image": "registry.k8s.io/etcd:1", "in_use": ""},
            {"snapshot": f"{BACKUP}/etcd.db", "sum": checksum(File(SNAPSHOT))},
            "prepare",
            data,
        ],
        given={f"{BACKUP}/etcd.db": File(SNAPSHOT), f"{BACKUP}/images": text("")},
        new={prepared: File(SNAPSHOT)},
        scratch=(f"{data}/upkeel-restore",),
    )
    held = {f"{TOP}/restore/held/{name}.yaml": manifest(name, "v1") for name in COMPONENTS}

    def record(phase):
        return {f"{TOP}/restore/record": text(f"format=1\nwork=work\nbackup={HOP}\nphase={phase}\n")}

    yield Case(
        "restore-stop",
        "features/etcd/restore",
        ["stop", data, ADDRESSES["kube-apiserver"]],
        given={prepared: File(SNAPSHOT), f"{TOP}/restore/held/.keep": text(""), **record("prepared")},
        new=manifests(None) | held | record("stopped"),
    )
    yield Case(
        "restore-replace",
        "features/etcd/restore",
        ["replace", data, "", HOP],
        given={prepared: File(SNAPSHOT), "/etc/kubernetes/manifests/.keep": text("")} | manifests(None) | held | record("stopped"),
        state=pods(None),
        new=manifests("v1") | {f"{data}/member/db": File(SNAPSHOT)},
        scratch=(data,),
    )


def single_files():
    secret = text("the new key\n")
    key = "/etc/kubernetes/pki/ca.key"
    yield Case("copy", "steps/copy", [checksum(secret), key, "644", "keep"], staged=stage(secret), new={key: secret})
    path, tidied = manifest_path("etcd"), File(manifest("etcd", "v1").text + b"# tidied\n")

    def arguments(files):
        return ["etcd.yaml", checksum(files[path]), tidied.text.decode()]

    yield Case("rewrite", "features/upgrade/steps/kubeadm/rewrite", arguments, new={path: tidied})


def records():
    job = f"{TOP}/jobs/lost"
    yield Case(
        "recover",
        "steps/recover",
        ["1", "lost"],
        given={
            **KEPT,
            f"{job}/meta": text(f"boot=earlier\nhop={HOP}\n"),
            f"{job}/manifests/etcd.yaml": manifest("etcd", "v1"),
            manifest_path("etcd"): None,
            CONFIG: text("", 0o644),
        },
        new={path: HOST[path] for path in [manifest_path("etcd"), CONFIG]},
    )
    meta = text("format=1\n")
    yield Case(
        "retire",
        "steps/prune",
        ["1", "undone", HOP, "run"],
        given=KEPT | {f"{BACKUP}/meta": meta},
        new={f"{BACKUP}/meta": None, f"{BACKUP}.undone-run/meta": meta} | dict.fromkeys(KEPT),
    )
    record = f"{TOP}/trial/record"
    noted = {record: text("format=1\ndefaults=now\n")}
    yield Case("trial-note", "features/trial/note", ["1", "now"], given={record: text("format=1\n")}, new=noted)
    yield Case("certs-restart", "features/certs/restart", [WAY_OUT])
    archive = text("an archive")
    arguments = ["etcd.tar", "plain", checksum(archive), "--", "--", "registry.k8s.io/etcd:1"]
    yield Case("import", "host/sh/import", arguments, staged=stage(archive))


CASES = [*kubelets(), kubeadm(), *runtimes(), *one_restarts(), *static_pods(), *way_back(), *single_files(), *records()]
CASES += settings()
