#!/usr/bin/env python3
"""Pack programs, with the libraries they link, into a reproducible OCI image archive.

usage: oci_image.py OUT.tar REFERENCE ROOTFS SOURCE:DESTINATION...

Libraries are resolved inside ROOTFS. The first destination is the entrypoint.
"""

import gzip
import hashlib
import io
import json
import os
import re
import subprocess
import sys
import tarfile

OCI = "application/vnd.oci.image"
LOADER = "/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2"


def libraries(rootfs: str, program: str) -> list[str]:
    search = f"{rootfs}/lib/x86_64-linux-gnu"
    listing = subprocess.run(
        [rootfs + LOADER, "--library-path", search, "--list", program],
        check=False,  # a static program has no libraries to list
        capture_output=True,
        text=True,
    ).stdout
    return re.findall(rf"=> {re.escape(rootfs)}(/\S+)", listing)


def tar(files: dict[str, bytes]) -> bytes:
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for name, data in sorted(files.items()):
            entry = tarfile.TarInfo(name.lstrip("/"))
            entry.size, entry.mode = len(data), 0o755
            archive.addfile(entry, io.BytesIO(data))
    return out.getvalue()


def read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def digest(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()


def main(out: str, reference: str, rootfs: str, *pairs: str) -> None:
    blobs: dict[str, bytes] = {}

    def blob(kind: str, data: bytes) -> dict[str, object]:
        blobs["blobs/" + digest(data).replace(":", "/")] = data
        return {"mediaType": f"{OCI}.{kind}", "digest": digest(data), "size": len(data)}

    programs = {dest: source for source, dest in (pair.split(":") for pair in pairs)}
    shared = {p: read(rootfs + p) for s in programs.values() for p in libraries(rootfs, s)}
    # Even a "static" position-independent Go program asks for the loader.
    shared["/lib64/ld-linux-x86-64.so.2"] = read(rootfs + LOADER)
    layers = [tar(shared), tar({dest: read(source) for dest, source in programs.items()})]
    config = {
        "architecture": "amd64",
        "os": "linux",
        "config": {
            "Entrypoint": [next(iter(programs))],
            "Env": ["PATH=/usr/local/bin:/usr/sbin:/usr/bin:/bin"],
        },
        "rootfs": {"type": "layers", "diff_ids": [digest(layer) for layer in layers]},
    }
    manifest = {
        "schemaVersion": 2,
        "mediaType": f"{OCI}.manifest.v1+json",
        "config": blob("config.v1+json", json.dumps(config).encode()),
        "layers": [blob("layer.v1.tar+gzip", gzip.compress(x, 1, mtime=0)) for x in layers],
    }
    entry = blob("manifest.v1+json", json.dumps(manifest).encode())
    entry["annotations"] = {
        "io.containerd.image.name": reference,
        "org.opencontainers.image.ref.name": reference.rsplit(":", 1)[1],
    }
    blobs["index.json"] = json.dumps({"schemaVersion": 2, "manifests": [entry]}).encode()
    blobs["oci-layout"] = b'{"imageLayoutVersion":"1.0.0"}'
    with open(out + ".part", "wb") as file:
        file.write(tar(blobs))
    os.replace(out + ".part", out)


if __name__ == "__main__":
    main(*sys.argv[1:])
