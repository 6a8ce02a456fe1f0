"""For every command that a script runs: fail it, fill the disk there, or send SIGTERM there. Then judge, and rerun."""

import hashlib
import multiprocessing
import os
import sys
import tempfile
import time
from collections import Counter
from functools import cache
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent))

from cases import CASES, NOT_SWEPT, STATE
from judge import files_before, judge, judge_rerun
from lint_host_scripts import SOURCE, find_assemblies
from machine import Fault, Machine, enter_a_mount_namespace
from old_faults import OLD_FAULTS

SHELLS = ["dash", "bash"]
KINDS = ["fail", "full", "term"]
CHANGING_SERVICES = ("systemctl restart", "systemctl start", "systemctl stop", "kill", "dpkg ", "dnf", "mv")
ALL = "--all" in sys.argv
BY_NAME = {case.name: case for case in CASES}

machines = {}
# Has a file for each state from which some worker has made a rerun already.
reruns = tempfile.TemporaryDirectory()


@cache
def scripts():
    """Each script, as the Rust source assembles it. One that is assembled in several ways gets the fullest."""
    assemblies = sorted(find_assemblies(), key=len)
    named = {str(parts[-1].relative_to(SOURCE).with_suffix("")): parts for parts in assemblies}
    return {name: "".join(part.read_text() for part in parts) for name, parts in named.items()}


def start_worker(folder):
    os.umask(0)
    enter_a_mount_namespace()
    for shell in SHELLS:
        machines[shell] = Machine(f"{folder}/{os.getpid()}-{shell}", shell)


def run(machine, script, case, files, fault=None):
    machine.put(case.staged)
    arguments = case.arguments(files) if callable(case.arguments) else case.arguments
    return machine.run(script, arguments, fault, case.deadline)


def is_a_new_state(name, ending):
    """A rerun begins by removing each `.part` and each spare, whatever is in them."""
    files = {(path.partition(".part")[0], ".part" in path or file) for path, file in ending.files.items() if "/." not in path}
    has_hidden_files = any("/." in path for path in ending.files)
    running = [ending.state[service].rsplit(" ", 1)[0] for service in ["kubelet", "containerd"]]
    state = repr([name, sorted(map(repr, files)), has_hidden_files, running])
    mark = Path(reruns.name, hashlib.sha256(state.encode()).hexdigest())
    is_new = not mark.exists()
    mark.touch()
    return is_new


def try_once(task):
    """Gives the commands that ran, if there was no fault, and what was wrong."""
    name, shell, fault, edits = task
    case, machine, script = BY_NAME[name], machines[shell], scripts()[BY_NAME[name].script]
    for old, new in edits.items():
        script = script.replace(old, new)
    before, ending, when = files_before(case), None, ""
    try:
        machine.reset(before, STATE | case.state)
        ending = run(machine, script, case, before, fault)
        points = ending.state.get("points", "").splitlines()
        assert not fault or "struck" in ending.state, "the script never came to that command"
        judge(case, ending, fault)
        if ending.status != 0 and is_a_new_state((name, shell if ALL else "", edits), ending):
            mended, when = case.mended or case, "in the rerun, "
            ending = run(machine, script, mended, ending.files)
            judge_rerun(mended, ending)
    except AssertionError as error:
        said = "".join(f"\n    {line}" for line in (ending.said.splitlines()[-8:] if ending else []))
        return [], f"{name} under {shell}, {fault or 'with no fault'}: {when}{error}{said}"
    return points, None


def faults_of(case, lines, shell):
    """Each line has a command's key, the room on the disks before it, and its first argument.

    Short of `--all`, the two shells take turns. And a command that changes neither the disks nor the services is only
    failed, and only at its first call: a full disk or a SIGTERM does there what it does at the next command that does.
    That does not hold where a script first notes what runs, since a put-back needs the answer.
    """
    points = [line.split("\t", 2) for line in lines if line.count("\t") >= 2]
    times, has_begun = Counter(), False
    for number, (key, room, argument) in enumerate(points):
        times[key] += 1
        command = f"{key.rpartition('.')[0]} {argument}"
        has_begun = has_begun or command.startswith(case.first_point)
        is_last = number + 1 == len(points)
        changes_something = is_last or points[number + 1][1] != room or command.startswith(CHANGING_SERVICES)
        notes_what_runs = command.startswith("basename /proc") and times[key] <= 2
        # Not by its number, which may differ between the shells: each would then leave the same faults to the other.
        first_turn = sum(key.encode()) + times[key]
        for turn, kind in enumerate(KINDS, first_turn):
            matters = changes_something or (kind == "fail" and times[key] == 1) or (kind == "term" and notes_what_runs)
            is_chosen = SHELLS[turn % 2] == shell and matters
            if has_begun and (is_chosen or ALL):
                yield Fault(kind, key, times[key])
    assert has_begun or case.first_point == "never", f"{case.name} never runs {case.first_point}"


def sweep(pool, case, edits):
    """Gives the result of each run: a complaint, or `None`."""
    faultless = pool.map(try_once, [(case.name, shell, None, edits) for shell in SHELLS])
    tasks = []
    for shell, (points, complaint) in zip(SHELLS, faultless, strict=True):
        yield complaint
        if not complaint:
            tasks += [(case.name, shell, fault, edits) for fault in faults_of(case, points, shell)]
    # In batches for an old fault, so that no work is left behind when it has been found.
    size = 8 if edits else len(tasks) + 1
    for start in range(0, len(tasks), size):
        yield from (complaint for _, complaint in pool.map(try_once, tasks[start : start + size], chunksize=1))


def is_clean(pool, case):
    began = time.monotonic()
    results = list(sweep(pool, case, {}))
    complaints = [complaint for complaint in results if complaint]
    verdict = f"FAILED {len(complaints)} of" if complaints else "passed"
    print(f"{case.name}: {verdict} {len(results)} runs, in {time.monotonic() - began:.0f} s", *complaints[:5], sep="\n  ", flush=True)
    return not complaints


def is_found(pool, old):
    case = BY_NAME[old.case]
    for text in old.edits:
        assert text in scripts()[case.script], f"{old.name}: the script no longer has {text!r}"
    complaint = next(filter(None, sweep(pool, case, old.edits)), None)
    print(f"with an old fault ({old.name}): {complaint.splitlines()[0] if complaint else 'FAILED to find it'}", flush=True)
    return bool(complaint)


def main(names):
    of_steps = {name for name in scripts() if name.startswith(("steps/", "features/"))}
    unswept = of_steps - {case.script for case in CASES} - set(NOT_SWEPT)
    assert not unswept, f"give each of these a case: {unswept}"
    assert set(names) <= {*BY_NAME, "old-faults"}, f"the cases are old-faults, {', '.join(BY_NAME)}"
    with tempfile.TemporaryDirectory() as folder, multiprocessing.Pool(os.cpu_count(), start_worker, [folder]) as pool:
        results = [is_clean(pool, case) for case in CASES if case.name in names or not names]
        results += [is_found(pool, old) for old in OLD_FAULTS if "old-faults" in names or not names]
    return 0 if all(results) else 1


if __name__ == "__main__":
    if os.geteuid() != 0:
        sys.exit("the sweep cannot run: it needs root")
    sys.exit(main([name for name in sys.argv[1:] if name != "--all"]))
