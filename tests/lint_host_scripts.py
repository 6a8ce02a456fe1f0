#!/usr/bin/env python3
"""Runs shellcheck on each script under src/ as a host gets it: the prelude, its libraries and the script, as one file.

The assemblies are read from the Rust source. A file that is in none of them is an error, and so is an `exit` or a
`return` with no status.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SOURCE = ROOT / "src"
LIBRARIES = SOURCE / "host/sh"
PRELUDE = sorted(LIBRARIES.glob("prelude/*.sh"))

Assembly = tuple[Path, ...]

MACRO = re.compile(r"^macro_rules! (\w+) \{\n(.*?)^\}", re.DOTALL | re.MULTILINE)
INCLUDE = re.compile(r'include_str!\(\s*"([^"]+\.sh)"\s*\)')
CONCATENATION = re.compile(rf"concat!\(\s*prelude!\(\),(?:\s*{INCLUDE.pattern}\s*,?)+\s*\)")
AFTER = re.compile(r'after\s+"([^"]+)"')
OWN = re.compile(r'own\s+"([^"]+)"')
NO_STATUS = re.compile(r"(?:^|[;&|({)]|\b(?:then|else|do) )\s*(exit|return)\s*(?:$|[;&|)}#])")


def script_folders(sources: dict[Path, str]) -> dict[str, Path]:
    """For each macro that leads to `assemble!`, its scripts' folder."""
    folders = {}
    for text in sources.values():
        for name, body in MACRO.findall(text):
            if call := re.search(r'assemble!\(\s*"([^"]+)"', body):
                folders[name] = SOURCE / call[1]
    return folders


def find_assemblies() -> set[Assembly]:
    sources = {path: path.read_text() for path in SOURCE.rglob("*.rs") if not path.stem.endswith("tests")}
    folders = script_folders(sources)
    call = re.compile(rf'\b({"|".join(folders)})!\(\s*"([^"]+)"([^)]*)\)')
    assemblies: set[Assembly] = set()
    for path, text in sources.items():
        for macro, name, rest in call.findall(text):
            libraries = [LIBRARIES / f"{library}.sh" for library in AFTER.findall(rest)]
            own = [folders[macro] / f"{file}.sh" for file in [*OWN.findall(rest), name]]
            assemblies.add((*PRELUDE, *libraries, *own))
        for concatenation in CONCATENATION.finditer(text):
            assemblies.add((*PRELUDE, *((path.parent / name).resolve() for name in INCLUDE.findall(concatenation[0]))))
        for name in INCLUDE.findall(CONCATENATION.sub("", text)):
            assemblies.add(((path.parent / name).resolve(),))
    return assemblies


def check(assembly: Assembly) -> list[str]:
    """shellcheck's findings, each at its place in the file that it came from."""
    lines = [(path, number, line) for path in assembly for number, line in enumerate(path.read_text().splitlines(), 1)]
    with tempfile.NamedTemporaryFile("w") as whole:
        whole.write("".join(f"{line}\n" for _, _, line in lines))
        whole.flush()
        command = ["shellcheck", "--shell=sh", "--format=json1", whole.name]
        report = subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout
    findings = []
    for comment in json.loads(report)["comments"]:
        path, number, _ = lines[min(comment["line"], len(lines)) - 1]
        # A library's function looks unreachable in a script that does not call it.
        if comment["code"] == 2317 and path != assembly[-1]:
            continue
        place = f"{path.relative_to(ROOT)}:{number}"
        findings.append(f"{place}: SC{comment['code']}: {comment['message']} (as part of {assembly[-1].name})")
    return findings


def missing_statuses(path: Path) -> list[str]:
    """Under a trap, dash's bare `exit` and bash's bare `return` give the status from before the trap, even in a subshell
    or a function. `set -e` then ends the trap, which is what puts a host back after a failure.
    """
    return [
        f"{path.relative_to(ROOT)}:{number}: give `{found[1]}` a status, such as 0 or $?"
        for number, line in enumerate(path.read_text().splitlines(), 1)
        if not line.lstrip().startswith("#") and (found := NO_STATUS.search(line))
    ]


def main() -> int:
    assemblies = find_assemblies()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        findings = {finding for found in pool.map(check, assemblies) for finding in found}
    used = {path for assembly in assemblies for path in assembly}
    for path in set(SOURCE.rglob("*.sh")) - used:
        findings.add(f"{path.relative_to(ROOT)}: no script is assembled from this file")
    for path in used:
        findings.update(missing_statuses(path))
    for finding in sorted(findings):
        print(finding)
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main())
