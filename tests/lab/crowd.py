#!/usr/bin/env python3
"""usage: crowd.py PORT FIRST END

Adds to the cluster behind `kubectl proxy --port PORT`, for each number from FIRST up to END, a Node with no kubelet and a
namespace with two budgeted workloads of ten running pods. The controller manager must not be minding silent Nodes.
"""

import http.client
import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

Object = dict[str, Any]

VERSION = "v1.32.3"
THEN = "2025-01-01T00:00:00Z"
PORT, FIRST, END = map(int, sys.argv[1:])
local = threading.local()


def send(method: str, path: str, body: Object) -> Object:
    if not hasattr(local, "connection"):
        local.connection = http.client.HTTPConnection("127.0.0.1", PORT)
    kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
    local.connection.request(method, path, json.dumps(body).encode(), {"Content-Type": kind})
    response = local.connection.getresponse()
    answer: Object = json.load(response)
    # The controller manager makes service accounts too.
    if response.status >= 300 and answer.get("reason") != "AlreadyExists":
        raise RuntimeError(f"{path}: {answer}")
    return answer


def holds(kind: str) -> Object:
    return {"type": kind, "status": "True", "lastTransitionTime": THEN}


def add_node(number: int) -> None:
    room = {"cpu": "32", "memory": "128Gi", "pods": "110"}
    images = [{"names": [f"lab.local/app{image}@sha256:{image:064x}"], "sizeBytes": 10**8} for image in range(30)]
    status = {
        "capacity": room,
        "allocatable": room,
        "conditions": [holds("Ready")],
        "nodeInfo": {"kubeletVersion": VERSION},
        "images": images,
    }
    spec = {"taints": [{"key": "lab/crowd", "effect": "NoSchedule"}]}
    send("POST", "/api/v1/nodes", {"metadata": {"name": f"crowd{number}"}, "spec": spec, "status": status})


def add_pod(namespace: str, app: str, owner: Object, replica: int, node: str) -> None:
    container = {
        "name": "main",
        "image": "lab.local/busybox:1",
        "env": [{"name": f"SETTING_{index}", "value": f"{namespace}-{app}-{index}"} for index in range(5)],
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}},
        "readinessProbe": {"httpGet": {"path": "/", "port": 8080}},
    }
    name = f"{app}-{replica}"
    metadata = {"name": name, "labels": {"app": app}, "ownerReferences": [owner]}
    pods = f"/api/v1/namespaces/{namespace}/pods"
    uid = send("POST", pods, {"metadata": metadata, "spec": {"nodeName": node, "containers": [container]}})["metadata"]["uid"]
    running = {
        "name": "main",
        "ready": True,
        "restartCount": 0,
        "image": container["image"],
        "imageID": f"sha256:{0:064x}",
        "containerID": f"containerd://{uid}",
        "state": {"running": {"startedAt": THEN}},
    }
    conditions = [holds(kind) for kind in ["Initialized", "Ready", "ContainersReady", "PodScheduled"]]
    status = {"phase": "Running", "startTime": THEN, "conditions": conditions, "containerStatuses": [running]}
    send("PATCH", f"{pods}/{name}/status", {"status": status})


def add_namespace(number: int) -> None:
    namespace = f"crowd{number}"
    send("POST", "/api/v1/namespaces", {"metadata": {"name": namespace}})
    send("POST", f"/api/v1/namespaces/{namespace}/serviceaccounts", {"metadata": {"name": "default"}})
    for app in ["front", "back"]:
        # No controller acts for a ConfigMap, and the garbage collector leaves what a ConfigMap owns.
        made = send("POST", f"/api/v1/namespaces/{namespace}/configmaps", {"metadata": {"name": app}})
        owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": app, "uid": made["metadata"]["uid"], "controller": True}
        for replica in range(10):
            add_pod(namespace, app, owner, replica, f"crowd{FIRST + (number + replica) % (END - FIRST)}")
        budget = {"metadata": {"name": app}, "spec": {"minAvailable": 8, "selector": {"matchLabels": {"app": app}}}}
        send("POST", f"/apis/policy/v1/namespaces/{namespace}/poddisruptionbudgets", budget)


with ThreadPoolExecutor(8) as pool:
    for add in [add_node, add_namespace]:
        list(pool.map(add, range(FIRST, END)))
