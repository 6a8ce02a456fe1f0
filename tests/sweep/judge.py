"""What must hold after any script has ended, whatever was done to it."""

import re

from cases import HOST, SOURCES, STATE, TOP, manifest_path
from machine import COMPONENTS

# Hidden from the kubelet and from systemd, and gone after the next try.
UNFINISHED = re.compile(r"/\.[^/]*(\.upkeel|\.upkeel-spare|\.yaml)$")


def files_before(case):
    return {path: file for path, file in (HOST | case.given).items() if file}


def require(condition, complaint):
    if not condition:
        raise AssertionError(complaint)


def is_as(ending, files):
    return all(ending.files.get(path) == file for path, file in files.items())


def version_of(state):
    return state.split()[1]


def runs(ending, service):
    return ending.state[service].startswith("active") and "crashes" not in ending.state[service]


def each_file_is_whole(case, ending):
    before = files_before(case)
    for path in {*before, *ending.files, *case.new}:
        is_upkeels = path.startswith(TOP) and path not in case.new
        if is_upkeels or UNFINISHED.search(path) or path.startswith(case.scratch):
            continue
        allowed = [before.get(path), *(files[path] for files in [case.new, case.put_back] if path in files)]
        require(ending.files.get(path) in allowed, f"{path} is neither old nor new: {ending.files.get(path)}")


def holds_are_kept(case, ending):
    """A job's supervisor puts back those that are listed."""
    listed = ending.files.get(f"{TOP}/holds")
    for name in (name for name in case.state if name.startswith("package.")):
        is_listed = listed and name.removeprefix("package.").encode() in listed.text
        require(ending.state[name].endswith("hold") or (is_listed and ending.status), f"{name} has lost its hold")


def it_succeeded(case, ending):
    require(ending.status == 0, f"it exited with status {ending.status}")
    for path, file in case.new.items():
        require(ending.files.get(path) == file, f"it succeeded, and {path} is {ending.files.get(path)}")
    for name, version in case.versions.items():
        require(version_of(ending.state[name]) == version, f"it succeeded, and {name} is {ending.state[name]}")
    for service in ["kubelet", "containerd"]:
        require(runs(ending, service), f"it succeeded, and {service} is {ending.state[service]}")


def what_it_left_is_true(case, ending, fault, left):
    before = files_before(case)
    # The next try needs the new repository.
    replaced = [path for path in case.new if path != SOURCES and not path.startswith(TOP)]
    untouched = {path: before.get(path) for path in replaced}
    versions = {name: version_of(ending.state[name]) for name in case.versions}
    versions_before = {name: version_of((STATE | case.state)[name]) for name in case.versions}
    if not left or "was not touched" in left:
        require(is_as(ending, untouched) and versions == versions_before, "it does not say what it has changed")
    elif left.startswith("the new "):
        require(is_as(ending, case.new) and versions == case.versions and not case.mended, "the new one is not running")
    elif "NOT" in left:
        # A package manager needs room, and a single command can fail at any time. Nothing else excuses it.
        is_excused = fault and (fault.kind == "fail" or (fault.kind == "full" and "package could NOT" in left))
        require(is_excused, "it was not put back")
        if "files are back" in left:
            require(is_as(ending, untouched | case.put_back), "the files are not back")
    else:
        require(is_as(ending, untouched | case.put_back), "the files are not back")
        require(versions == versions_before, f"what runs is not as it was: {versions}")
        for component in COMPONENTS:
            version = "v2" if manifest_path(component) in case.put_back else "v1"
            require(ending.state[component].split()[0].endswith(f":{version}"), f"{component} is {ending.state[component]}")


def judge(case, ending, fault):
    require("unknown" not in ending.state, f"no stand-in knows {ending.state.get('unknown')}")
    require("not found" not in ending.said, "it ran a command that a host need not have")
    require("damaged" not in ending.state, f"{ending.state.get('damaged')} was in use while it was not whole")
    require(ending.state["keepalived"].split()[0] == (STATE | case.state)["keepalived"].split()[0], "keepalived is left stopped")
    require(fault or "etcd-went-first" not in ending.state, "etcd was stopped under its API server")
    each_file_is_whole(case, ending)
    holds_are_kept(case, ending)
    if ending.status == 0 or not (fault or case.mended):
        require(not case.mended, "it took something that does not work for good")
        it_succeeded(case, ending)
        return
    left = "; ".join(re.findall(r"^upkeel\[leaves\]: (.*)", ending.said, re.MULTILINE))
    for service in ["kubelet", "containerd"]:
        is_said = re.search(rf"{service}[^;]* is NOT running", left)
        require(runs(ending, service) or is_said, f"{service} is {ending.state[service]}, and it does not say so")
    if case.replaces:
        what_it_left_is_true(case, ending, fault, left)


def judge_rerun(case, ending):
    it_succeeded(case, ending)
    holds_are_kept(case, ending)
