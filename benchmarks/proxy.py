"""A loopback TCP proxy that counts bytes, and can delay them and cut its connections."""

import socket
import time
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from threading import Lock, Thread
from typing import Self

HOST = "127.0.0.1"


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


class Proxy:
    """Give a coordinator `proxy.options`, and its nodes will dial the proxy."""

    def __init__(self, round_trip: float = 0.0, watch: Callable[[int], None] = lambda total: None) -> None:
        """`watch` gets the bytes so far, both ways, and all traffic stands still until it returns."""
        self.uplink_bytes = self.downlink_bytes = 0
        self._delay, self._watch, self.standstill = round_trip / 2, watch, Lock()
        self._sockets: list[socket.socket] = []
        self._listener, self._target = socket.create_server((HOST, 0)), free_port()
        port = self._listener.getsockname()[1]
        self.options = ["--listen", f"{HOST}:{self._target}", "--advertise", f"{HOST}:{port}"]

    def __enter__(self) -> Self:
        Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._sockets.append(self._listener)
        self.cut()
        for end in self._sockets:
            end.close()

    def cut(self) -> None:
        _shut(*self._sockets)

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                node, _ = self._listener.accept()
                try:
                    coordinator = socket.create_connection((HOST, self._target))
                except OSError:
                    node.close()
                    continue
                self._sockets += [node, coordinator]
                for source, sink in ((node, coordinator), (coordinator, node)):
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    transit: SimpleQueue[tuple[float, bytes]] = SimpleQueue()
                    Thread(target=self._take, args=(source, transit, source is node), daemon=True).start()
                    Thread(target=_deliver, args=(transit, source, sink), daemon=True).start()

    def _take(self, source: socket.socket, transit: SimpleQueue[tuple[float, bytes]], uplink: bool) -> None:
        with suppress(OSError):
            while chunk := source.recv(2**14):
                with self.standstill:
                    self.uplink_bytes += len(chunk) * uplink
                    self.downlink_bytes += len(chunk) * (not uplink)
                    self._watch(self.uplink_bytes + self.downlink_bytes)
                transit.put((time.monotonic() + self._delay, chunk))
        transit.put((0, b""))


def _deliver(transit: SimpleQueue[tuple[float, bytes]], source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        for due, chunk in iter(transit.get, (0, b"")):
            time.sleep(max(due - time.monotonic(), 0))
            sink.sendall(chunk)
    _shut(source, sink)


def _shut(*ends: socket.socket) -> None:
    for end in ends:
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
