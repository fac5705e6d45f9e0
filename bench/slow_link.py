"""A link with a rate and a delay between two network namespaces. It needs root."""

import contextlib
import fcntl
import os
import queue
import struct
import subprocess
import threading
import time
from collections.abc import Iterator

DEVICE = "wire"
TUNSETIFF, IFF_TUN, IFF_NO_PI = 0x400454CA, 0x1, 0x1000
LARGEST_PACKET = 65_000


def succeeds(command: str) -> bool:
    return subprocess.run(command.split(), capture_output=True).returncode == 0


def run(command: str) -> None:
    subprocess.run(command.split(), check=True)


def relay(source: int, target: int, megabits: int, delay: float) -> None:
    """Starts threads that pass packets on until the devices are gone."""
    in_flight: queue.SimpleQueue[tuple[float, bytes] | None] = queue.SimpleQueue()

    def take() -> None:
        sent_at = 0.0
        with contextlib.suppress(OSError):
            while packet := os.read(source, LARGEST_PACKET):
                sent_at = max(sent_at, time.perf_counter()) + len(packet) / (megabits * 125e3)
                in_flight.put((sent_at + delay, packet))
        in_flight.put(None)

    def deliver() -> None:
        while arrival := in_flight.get():
            due, packet = arrival
            time.sleep(max(due - time.perf_counter(), 0))
            # As on a wire, a packet is lost if the other end is not up yet.
            with contextlib.suppress(OSError):
                os.write(target, packet)

    for work in (take, deliver):
        threading.Thread(target=work, daemon=True).start()


@contextlib.contextmanager
def slow_link(names: list[str], megabits: int, delay: float) -> Iterator[str]:
    """Gives both namespaces the device `DEVICE`, and says what slows it.

    A kernel without netem cannot delay packets. This process then relays them, on the same cores
    that the benchmark uses; large packets keep that cheap.
    """
    run(f"ip -n {names[0]} link add {DEVICE} type veth peer name {DEVICE} netns {names[1]}")
    netem = f"netem rate {megabits}mbit delay {delay * 1e6:.0f}us limit 10000"
    if all(succeeds(f"tc -n {name} qdisc add dev {DEVICE} root {netem}") for name in names):
        yield netem
        return
    run(f"ip -n {names[0]} link delete {DEVICE}")
    with contextlib.ExitStack() as stack:
        ends = []
        for name in names:
            ends.append(end := os.open("/dev/net/tun", os.O_RDWR))
            stack.callback(os.close, end)
            own = f"headrace{os.getpid()}"
            fcntl.ioctl(end, TUNSETIFF, struct.pack("16sH", own.encode(), IFF_TUN | IFF_NO_PI))
            run(f"ip link set {own} netns {name} name {DEVICE} mtu {LARGEST_PACKET}")
        relay(ends[0], ends[1], megabits, delay)
        relay(ends[1], ends[0], megabits, delay)
        yield f"a relay of {megabits} Mbit/s and {delay * 1e3:g} ms"
