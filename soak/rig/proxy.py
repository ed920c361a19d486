"""A TCP proxy that can cut or stall its connections."""

import contextlib
import socket
import threading
import time
from collections.abc import Iterator

from .ports import HOST


class Proxy:
    def __init__(self, upstream: int, bytes_per_second: float = float("inf")) -> None:
        self._upstream, self._bytes_per_second = upstream, bytes_per_second
        self._listener = socket.create_server((HOST, 0))
        self.port: int = self._listener.getsockname()[1]
        self._sockets: set[socket.socket] = set()
        self._is_cut = False
        self._requests, self._replies = threading.Event(), threading.Event()
        self._flow()
        threading.Thread(target=self._accept, daemon=True).start()

    @contextlib.contextmanager
    def stalled(self) -> Iterator[None]:
        """Holds all bytes, and delivers them afterwards even if their sender has gone."""
        self._requests.clear()
        self._replies.clear()
        yield
        self._flow()

    @contextlib.contextmanager
    def cut(self) -> Iterator[None]:
        """Drops every connection. Replies are lost first, so some commits succeed without their caller knowing."""
        self._replies.clear()
        time.sleep(0.3)
        self._is_cut = True
        hang_up(*self._sockets.copy())
        self._flow()
        yield
        self._is_cut = False

    def _flow(self) -> None:
        self._requests.set()
        self._replies.set()

    def _accept(self) -> None:
        while True:
            threading.Thread(target=self._join, args=[self._listener.accept()[0]], daemon=True).start()

    def _join(self, client: socket.socket) -> None:
        with client, contextlib.suppress(OSError), socket.create_connection((HOST, self._upstream)) as service:
            self._sockets.update((client, service))
            if not self._is_cut:
                replies = threading.Thread(target=self._pump, args=[service, client, self._replies], daemon=True)
                replies.start()
                self._pump(client, service, self._requests)
                replies.join()
            self._sockets.difference_update((client, service))

    def _pump(self, source: socket.socket, sink: socket.socket, gate: threading.Event) -> None:
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 18):
                gate.wait()
                sink.sendall(data)
                if pause := len(data) / self._bytes_per_second:
                    time.sleep(pause)
        # A stalled network does not pass on the news of a close either.
        gate.wait()
        hang_up(source, sink)


def hang_up(*sockets: socket.socket) -> None:
    for end in sockets:
        with contextlib.suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
