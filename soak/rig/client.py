"""Requests to whichever server is up."""

import contextlib
import http.client
import json
import random
import socket
import urllib.parse
from collections.abc import Iterator

from ..record import Json, Record
from ..tasks import PATIENCE, wait_until
from .ports import HOST
from .server import Server

TIMEOUT = 5.0


class Unanswered(Exception):
    """The request may have taken effect, may yet, or may not."""


class Client:
    def __init__(self, servers: list[Server], token: str, record: Record) -> None:
        self._servers, self._record = servers, record
        self.bearer = {"authorization": f"Bearer {token}", "content-type": "application/json"}
        self.cookie: dict[str, str] = {}

    def log_in(self, name: str, password: str) -> None:
        form = urllib.parse.urlencode({"name": name, "password": password}).encode()
        headers = {"content-type": "application/x-www-form-urlencoded", "accept": "text/html"}
        with self.open("POST", "/actions/log_in", headers, form, PATIENCE) as response:
            cookies = [cookie.split(";")[0] for cookie in response.headers.get_all("set-cookie", [])]
        if not cookies:
            raise RuntimeError(f"logging in gave {response.status} and no cookie")
        self.cookie = {"cookie": "; ".join(cookies)}
        for cookie in cookies:
            self._record.secret("a cookie", cookie.partition("=")[2])

    @contextlib.contextmanager
    def connect(self, timeout: float = TIMEOUT) -> Iterator[http.client.HTTPConnection]:
        # A load balancer, too, soon stops using a server that does not answer.
        ports = [port for server in self._servers if (port := server.port) and not server.is_frozen]
        if not ports:
            raise Unanswered
        try:
            with contextlib.closing(http.client.HTTPConnection(HOST, random.choice(ports), timeout)) as connection:
                connection.connect()
                # Fixed, so that what a client has not read stays in the server and not in the kernel.
                connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 128 << 10)
                yield connection
        except (OSError, http.client.HTTPException) as error:
            raise Unanswered from error

    @contextlib.contextmanager
    def open(
        self, method: str, path: str, headers: dict[str, str], body: bytes | None = None, timeout: float = TIMEOUT
    ) -> Iterator[http.client.HTTPResponse]:
        with self.connect(timeout) as connection:
            connection.request(method, path, body, headers)
            with connection.getresponse() as response:
                if response.status == 503:
                    raise Unanswered
                yield response

    def api(self, path: str, body: Json = None, refusals: tuple[int, ...] = ()) -> Json:
        """A GET, or a POST if there is a body. Gives None for a status among `refusals`."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        with self.open("GET" if data is None else "POST", f"/api/v1{path}", self.bearer, data) as response:
            reply = response.read()
        if response.status in refusals:
            return None
        if response.status >= 300:
            self._record.breach("recovery", f"{path} answered {response.status}, not 503: {reply[:300]!r}")
            raise Unanswered
        return json.loads(reply)

    def insist(self, path: str, body: Json = None, refusals: tuple[int, ...] = ()) -> Json:
        """Repeats a request until it is answered."""
        replies = []

        def is_answered() -> bool:
            with contextlib.suppress(Unanswered):
                replies.append(self.api(path, body, refusals))
            return bool(replies)

        wait_until(is_answered, f"an answer from {path}", every=0.3)
        return replies[0]
