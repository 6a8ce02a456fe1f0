"""A device plugin with two devices. It registers again after a kubelet's restart, unless /root/stays-away exists."""

import os
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import grpc  # type: ignore

FOLDER = "/var/lib/kubelet/device-plugins"
SOCKET = f"{FOLDER}/lab.sock"


def field(number: int, value: bytes) -> bytes:
    """One short field of a protocol buffer."""
    return bytes([number << 3 | 2, len(value)]) + value


def list_and_watch(_request: bytes, context: grpc.ServicerContext) -> Iterator[bytes]:
    print("listed", flush=True)
    yield b"".join(field(1, field(1, name) + field(2, b"Healthy")) for name in [b"a", b"b"])
    ended = threading.Event()
    context.add_callback(ended.set)
    ended.wait()


def serve() -> None:
    methods = {
        "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda *_: b""),
        "ListAndWatch": grpc.unary_stream_rpc_method_handler(list_and_watch),
        "Allocate": grpc.unary_unary_rpc_method_handler(lambda *_: field(1, b"")),
    }
    server = grpc.server(ThreadPoolExecutor(4), [grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", methods)])
    server.add_insecure_port(f"unix:{SOCKET}")
    server.start()
    with grpc.insecure_channel(f"unix:{FOLDER}/kubelet.sock", [("grpc.default_authority", "localhost")]) as channel:
        request = field(1, b"v1beta1") + field(2, b"lab.sock") + field(3, b"example.com/gpu")
        channel.unary_unary("/v1beta1.Registration/Register")(request, wait_for_ready=True)
    # A kubelet removes every socket in the folder as it starts.
    while os.path.exists(SOCKET):
        time.sleep(0.2)
    server.stop(0).wait()


while True:
    if os.path.exists("/root/stays-away"):
        time.sleep(0.2)
    else:
        serve()
