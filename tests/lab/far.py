#!/usr/bin/env python3
"""usage: far.py ROUND_TRIP_MS MBITS

Makes the network namespace `far`, from which the lab is at the end of a slow link, until standard input ends.
It prints a line once the link is up. Packets are delayed here, since not every kernel has netem.
"""

import fcntl
import os
import select
import struct
import subprocess
import sys
import time
from collections import deque

TUNSETIFF = 0x400454CA
TUN_WITHOUT_HEADER = 0x1001

SET_UP = """
ip netns add far
ip link set far1 netns far
ip addr add 10.78.0.1 peer 10.77.0.250 dev far0
ip -n far addr add 10.77.0.250 peer 10.78.0.1 dev far1
ip link set far0 up txqueuelen 10000
ip -n far link set far1 up txqueuelen 10000
ip -n far link set lo up
ip -n far route add 10.77.0.0/24 dev far1
tc qdisc add dev far0 root tbf rate "$1"mbit burst 32kb latency 200ms
tc -n far qdisc add dev far1 root tbf rate "$1"mbit burst 32kb latency 200ms
sysctl -qw net.ipv4.conf.far0.forwarding=1 net.ipv4.conf.lab0.forwarding=1 net.ipv4.conf.lab0.proxy_arp=1
"""


def open_device(name: str) -> int:
    device = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH22x", name.encode(), TUN_WITHOUT_HEADER))
    return device


def carry(near: int, far: int, delay: float) -> None:
    other_end = {near: far, far: near}
    on_the_way: deque[tuple[float, int, bytes]] = deque()
    while True:
        patience = max(0, on_the_way[0][0] - time.monotonic()) if on_the_way else None
        for source in select.select([near, far, 0], [], [], patience)[0]:
            packet = os.read(source, 65536)
            if source != 0:
                on_the_way.append((time.monotonic() + delay, other_end[source], packet))
            elif not packet:
                return
        while on_the_way and on_the_way[0][0] <= time.monotonic():
            _, destination, packet = on_the_way.popleft()
            os.write(destination, packet)


def main() -> None:
    round_trip, rate = sys.argv[1:]
    near, far = open_device("far0"), open_device("far1")
    try:
        subprocess.run(["sh", "-ec", SET_UP, "far", rate], check=True)
        print("up", flush=True)
        carry(near, far, float(round_trip) / 2000)
    finally:
        subprocess.run(["ip", "netns", "del", "far"], check=False)


main()
