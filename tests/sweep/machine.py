"""A host in a mount namespace of its own: small disks, the tools that a host must have, and the stand-ins."""

import ctypes
import os
import shlex
import shutil
import signal
import stat
import subprocess
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
CLONE_NEWNS = 0x20000

# A script that runs any other command finds nothing, and fails the sweep.
TOOLS = [
    *["awk", "base64", "basename", "cat", "chmod", "chown", "cp", "cut", "date", "df", "dirname", "env", "find", "flock"],
    *["grep", "gzip", "head", "install", "ln", "ls", "mkdir", "mktemp", "mv", "od", "readlink", "rm", "sed", "sha256sum"],
    *["sort", "stat", "tail", "tar", "touch", "tr", "truncate", "wc"],
]
STAND_INS = [
    *["ctr", "dnf", "dpkg", "dpkg-deb", "dpkg-query", "getent", "ip", "journalctl", "kill", "rpm", "sleep", "ss", "sync"],
    *["systemctl", "timeout"],
]
COMPONENTS = {"etcd": 100, "kube-apiserver": 110, "kube-controller-manager": 120, "kube-scheduler": 130}
KEEPALIVED_IS_STOPPED = "run/upkeel-stopped-keepalived"
FOLDERS = ["etc", "usr", "var"]


@dataclass(frozen=True)
class File:
    text: bytes
    mode: int = 0o600


@dataclass(frozen=True)
class Fault:
    """What happens at the `time`th call of the command that `key` stands for."""

    kind: str
    key: str
    time: int


@dataclass
class Ending:
    status: int
    said: str
    files: dict
    state: dict


def prelude():
    """A shell function's name cannot have a dash, so those commands get an alias."""
    parts = [(HERE / "faults.sh").read_text(), (HERE / "stand-ins.sh").read_text()]
    parts.append('[ -z "${BASH:-}" ] || shopt -s expand_aliases')
    for name in TOOLS + STAND_INS:
        function = name.replace("-", "_")
        real = f'command {name} "$@"' if name in TOOLS else f'sim_{function} "$@" || return $?'
        parts.append(f'{function}() {{ sweep_point {name} "$@"; [ -z "$sweep_fails" ] || return 126; {real}; }}')
        if function != name:
            parts.append(f"alias {name}={function}")
    return "\n".join(parts) + "\n"


def mount(*arguments):
    subprocess.run(["mount", *map(str, arguments)], check=True)


def enter_a_mount_namespace():
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNS):
        raise OSError(ctypes.get_errno(), "the sweep needs root, for a mount namespace")
    mount("--make-rprivate", "/")


class Machine:
    """With bash, /var is a disk of its own, so that no file can be linked from upkeel's folder into place."""

    def __init__(self, root, shell):
        self.root, self.prelude = Path(root), prelude()
        self.root.mkdir()
        self.disk("", "512k")
        for folder in [*FOLDERS, "bin", "tools", "host", "dev", "real-proc", "opt/testing"]:
            self.path(folder).mkdir(parents=True)
        if shell == "bash":
            self.disk("var", "512k")
        self.path("run").mkdir()
        self.disk("run", "16m")
        mount("--bind", "-o", "ro", "/usr", self.path("host"))
        mount("-t", "proc", "proc", self.path("real-proc"))
        for device in ["null", "zero"]:
            self.path(f"dev/{device}").touch()
            mount("--bind", f"/dev/{device}", self.path(f"dev/{device}"))
        links = {"lib": "host/lib", "lib64": "host/lib64", "proc": "run/proc", "tmp": "run", "bin/sh": f"/host/bin/{shell}"}
        links["dev/stdin"] = "/real-proc/self/fd/0"
        links |= {f"tools/{name}": f"/host/bin/{name}" for name in [*TOOLS, "sync"]} | {"tools/awk": "/host/bin/mawk"}
        if uutils := os.environ.get("SWEEP_UUTILS"):
            mount("--bind", "-o", "ro", uutils, self.path("opt/testing"))
            folder = "usr/lib/cargo/bin/coreutils"
            names = [name for name in [*TOOLS, "sync"] if Path(uutils, folder, name).exists()]
            assert "cp" in names, f"{uutils} has no uutils"
            links |= {f"tools/{name}": f"/opt/testing/{folder}/{name}" for name in names}
        for name, target in links.items():
            self.path(name).symlink_to(target)
        self.make_processes()

    def path(self, name):
        return self.root / name.lstrip("/")

    def disk(self, folder, size):
        mount("-t", "tmpfs", "-o", f"size={size},mode=755", "disk", self.path(folder))

    def make_processes(self):
        texts = {
            "sys/kernel/random/boot_id": "boot\n",
            "net/tcp": "0: 0:280A 0:0 0A 0:0 0:0 0 0 0 4242 1\n",
            "40/cmdline": "kubelet\0--config=/var/lib/kubelet/config.yaml\0--config-dir=/etc/kubelet.d\0",
            "60/comm": "keepalived\n",
            "50/cmdline": "containerd\0",
            "50/environ": "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin\0",
        }
        links = {"self": "/real-proc/self", "40/exe": "/usr/bin/kubelet", "40/fd/3": "socket:[4242]"}
        links |= {"50/exe": "/run/containerd", "60/ns/net": os.readlink("/proc/self/ns/net")}
        for first in COMPONENTS.values():
            for pid in range(first, first + 4):
                texts[f"{pid}/cmdline"] = "--peer-trusted-ca-file=ca\0"
                links[f"{pid}/ns/net"] = os.readlink("/proc/self/ns/net")
        for name, text in texts.items():
            self.write(f"run/proc/{name}", File(text.encode()))
        for name, target in links.items():
            self.path(f"run/proc/{name}").parent.mkdir(parents=True, exist_ok=True)
            self.path(f"run/proc/{name}").symlink_to(target)
        self.write("run/containerd", File(b"#!/bin/sh\n", 0o755))
        self.path("run/upkeel-jobs").mkdir()

    def write(self, name, file):
        path = f"{self.root}/{name}"
        os.makedirs(os.path.dirname(path), 0o755, exist_ok=True)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, file.mode), "wb") as opened:
            opened.write(file.text)

    def reset(self, files, state):
        self.make_room()
        for folder in [*(child for name in FOLDERS for child in self.path(name).iterdir()), *self.root.glob("run/[sl][io][mg]")]:
            if folder.is_dir() and not folder.is_symlink():
                shutil.rmtree(folder)
            else:
                folder.unlink()
        self.path(KEEPALIVED_IS_STOPPED).unlink(missing_ok=True)
        for name, file in files.items():
            self.write(name, file)
        self.path("var/log").symlink_to("/run/log")
        self.path("run/log").mkdir()
        for name, text in state.items():
            self.write(f"run/sim/{name}", File(text if isinstance(text, bytes) else f"{text}\n".encode()))
        for name, first in COMPONENTS.items():
            runs = state[name].split()[0] != "-"
            for pid in range(first, first + 4):
                self.write(f"run/proc/{pid}/comm", File(f"{name[:15]}\n".encode() if runs and pid == first else b""))

    def make_room(self):
        for name in ["filler", "var/filler", "run/sim/full"]:
            self.path(name).unlink(missing_ok=True)

    def put(self, files):
        """As a push does, it never writes through a link to a file that is in use."""
        for name, file in files.items():
            self.path(name).unlink(missing_ok=True)
            self.write(name, file)

    def run(self, script, arguments, fault=None, deadline=1200):
        """As `Script::program` and a job's supervisor run it."""
        variables = {name: value for given in arguments if isinstance(given, dict) for name, value in given.items()}
        assignments = "".join(f"{name}={shlex.quote(value)}; " for name, value in variables.items())
        words = shlex.join(given for given in arguments if isinstance(given, str))
        program = f"{self.prelude}upkeel() {{\n{script}\n}}\nIN_JOB=yes; {assignments}upkeel {words}; exit\n"
        self.write("run/payload.sh", File(program.encode()))
        self.write("run/proc/uptime", File(b"1000.00 0\n"))
        self.write("run/sim/deadline", File(f"{1000 + deadline}\n".encode()))
        fault = fault or Fault("", "", 0)
        environment = {"PATH": "/tools", "SWEEP_FAULT": fault.kind, "SWEEP_KEY": fault.key, "SWEEP_TIME": str(fault.time)}
        process = subprocess.Popen(
            ["/usr/sbin/chroot", self.root, "/bin/sh", "/run/payload.sh"],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        try:
            said = process.communicate(timeout=120)[0].decode(errors="replace")
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise AssertionError(f"it never ended:\n{process.communicate()[0].decode(errors='replace')[-2000:]}") from None
        self.make_room()
        # The supervisor does this once the script has ended.
        if self.path(KEEPALIVED_IS_STOPPED).exists():
            self.path(KEEPALIVED_IS_STOPPED).unlink()
            self.write("run/sim/keepalived", File(b"active v1 1\n"))
        return Ending(process.returncode, said, self.files(), self.state())

    def files(self):
        found = {}
        for top in FOLDERS:
            for folder, _, names in os.walk(self.path(top)):
                for name in names:
                    path = f"{folder}/{name}"
                    mode = os.lstat(path).st_mode
                    if stat.S_ISREG(mode):
                        with open(path, "rb") as opened:
                            found[path.removeprefix(str(self.root))] = File(opened.read(), stat.S_IMODE(mode))
        return found

    def state(self):
        return {path.name: path.read_text(errors="replace").strip() for path in self.path("run/sim").iterdir()}
