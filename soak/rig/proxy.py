"""A TCP proxy that can cut or stall its connections, or lose the answers to commits."""

import contextlib
import socket
import threading
import time
from collections.abc import Iterator

from .ports import HOST


class Proxy:
    def __init__(self, upstream: int, commit: bytes, bytes_per_second: float = float("inf")) -> None:
        """`commit` is in each request that makes a change final."""
        self._upstream, self._commit, self._bytes_per_second = upstream, commit, bytes_per_second
        self._listener = socket.create_server((HOST, 0))
        self.port: int = self._listener.getsockname()[1]
        self._sockets: set[socket.socket] = set()
        self._doomed: set[socket.socket] = set()
        self._is_cut = self._is_losing = False
        self._flowing = threading.Event()
        self._flowing.set()
        threading.Thread(target=self._accept, daemon=True).start()

    @contextlib.contextmanager
    def stalled(self) -> Iterator[None]:
        """Holds all bytes, and delivers them afterwards even if their sender has gone."""
        self._flowing.clear()
        yield
        self._flowing.set()

    @contextlib.contextmanager
    def cut(self) -> Iterator[None]:
        self._is_cut = True
        hang_up(*self._sockets.copy())
        yield
        self._is_cut = False

    @contextlib.contextmanager
    def losing_answers(self) -> Iterator[None]:
        """Each commit takes effect, and its caller sees only a broken connection."""
        self._is_losing = True
        yield
        self._is_losing = False

    def _accept(self) -> None:
        while True:
            threading.Thread(target=self._join, args=[self._listener.accept()[0]], daemon=True).start()

    def _join(self, client: socket.socket) -> None:
        with client, contextlib.suppress(OSError), socket.create_connection((HOST, self._upstream)) as service:
            self._sockets.update((client, service))
            if not self._is_cut:
                replies = threading.Thread(target=self._pump, args=[service, client, False], daemon=True)
                replies.start()
                self._pump(client, service, True)
                replies.join()
            self._sockets.difference_update((client, service))
            self._doomed.discard(service)

    def _pump(self, source: socket.socket, sink: socket.socket, carries_requests: bool) -> None:
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while (data := source.recv(1 << 18)) and source not in self._doomed:
                self._flowing.wait()
                if self._is_losing and carries_requests and self._commit in data:
                    self._doomed.add(sink)
                sink.sendall(data)
                if pause := len(data) / self._bytes_per_second:
                    time.sleep(pause)
        # A stalled network does not pass on the news of a close either.
        self._flowing.wait()
        hang_up(source, sink)


def hang_up(*sockets: socket.socket) -> None:
    for end in sockets:
        with contextlib.suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
