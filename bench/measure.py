"""Times a release build through its public interfaces, on its private PostgreSQL with durable commits.

Usage: python3 bench/measure.py BINARY [reports] [retries] [pages] [exports]
Needs nginx, minio and psql on the PATH. Everything listens on loopback.
"""

import contextlib
import http.client
import json
import os
import random
import re
import secrets
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import urllib.parse
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

COUNTRIES = ["US", "DE", "GB", "FR", "JP", "BR"]
ROWS = """
    create table orders as select n as id, md5(n::text)::uuid as reference, now() - n * interval '1 s' as placed_at,
        round((random() * 900)::numeric, 2) as total, 'customer' || (random() * 1e5)::int || '@example.com' as email,
        (select jsonb_agg(jsonb_build_object('sku', 'A-' || (random() * 5000)::int + 0 * n, 'quantity', line,
            'price', round((random() * 90)::numeric, 2), 'title', 'An article of the catalogue, in its usual size'))
         from generate_series(1, 7) line) as items
    from generate_series(1, 780000) n"""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def event(n: int, keyed: bool) -> str:
    """A report with a payload of about 1 KB."""
    items = [
        {"sku": f"A-{random.randrange(5000)}", "quantity": line, "title": "An article of the catalogue"}
        for line in range(1, 9)
    ]
    payload = {
        "order_id": n,
        "total": random.randrange(90000) / 100,
        "customer": {"id": random.randrange(10**5), "email": f"customer{n}@example.com", "tier": "pro"},
        "shipping": {"country": random.choice(COUNTRIES), "street": f"{n} Example Street", "express": n % 5 == 0},
        "items": items,
        "signature": random.randbytes(64).hex(),
    }
    error = {"type": "TimeoutError", "message": f"pricing did not answer for order {n} within 3000 ms"}
    key = secrets.token_hex(12) if keyed else None
    return json.dumps({"source": "orders", "event_type": "order.paid", "key": key, "payload": payload, "error": error})


def batches(count: int, keyed: bool = False, first: int = 0) -> list[bytes]:
    starts = range(first, first + count, 1000)
    return ["\n".join(event(n, keyed) for n in range(start, start + 1000)).encode() for start in starts]


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


class Server:
    def __init__(self, directory: Path, port: int, pid: int, token: str) -> None:
        self.directory, self.port, self.pid = directory, port, pid
        self.headers = {"Authorization": f"Bearer {token}"}
        self.local = threading.local()

    def call(self, path: str, body: bytes | None = None) -> bytes:
        if not hasattr(self.local, "connection"):
            self.local.connection = http.client.HTTPConnection("127.0.0.1", self.port)
        self.local.connection.request("GET" if body is None else "POST", path, body, self.headers)
        response: http.client.HTTPResponse = self.local.connection.getresponse()
        reply = response.read()
        if response.status >= 400:
            raise RuntimeError(f"{path}: {response.status} {reply[:300]!r}")
        if cookie := response.getheader("set-cookie"):
            self.headers["Cookie"] = cookie.split(";")[0]
        return reply

    def api(self, path: str, body: object = None) -> Any:
        return json.loads(self.call(f"/api/v1{path}", None if body is None else json.dumps(body).encode()))

    def report(self, requests: list[bytes], callers: int) -> None:
        with ThreadPoolExecutor(callers) as pool:
            list(pool.map(partial(self.call, "/api/v1/entries"), requests))

    def wait(self, path: str, state: str) -> Any:
        while (record := self.api(path))["state"] != state:
            if record["state"] in ("FAILED", "halted"):
                raise RuntimeError(str(record))
            time.sleep(0.05)
        return record

    def operate(self, action: str, q: str) -> None:
        path = f"/operations/{self.api('/operations', {'action': action, 'q': q})['id']}"
        self.api(f"{path}/start", {})
        self.wait(path, "done")

    def sql(self, statement: str) -> str:
        psql = ["psql", "-qAt", "-h", f"{self.directory}/postgres", "-U", "restante", "postgres", "-c", statement]
        return subprocess.check_output(psql, text=True).strip()

    def peak_memory(self) -> int:
        return int(Path(f"/proc/{self.pid}/status").read_text().split("VmHWM:")[1].split()[0]) // 1024


@contextlib.contextmanager
def running(command: list[str], port: int, environment: dict[str, str]) -> Iterator[int]:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | environment) as process:
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.05)
            yield process.pid
        finally:
            process.terminate()


@contextlib.contextmanager
def restante(config: str = "") -> Iterator[Server]:
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        directory, port = Path(name), free_port()
        (directory / "restante.toml").write_text(config.replace("@DIR@", name))
        command = [sys.argv[1], "--data-dir", name, "--config", f"{name}/restante.toml", "--database-url="]
        token = subprocess.check_output([*command, "token", "create", "bench", "--role", "admin"], text=True)
        user = [*command, "user", "add", "bench", "--role", "admin", "--password-stdin"]
        subprocess.check_output(user, input=b"a password")
        with running([*command, "serve", "--listen", f"127.0.0.1:{port}"], port, {}) as pid:
            server = Server(directory, port, pid, token.strip())
            server.call("/actions/log_in", b"name=bench&password=a+password")
            yield server


def reports() -> None:
    for keyed in (False, True):
        requests, rates = batches(200_000, keyed), []
        for _ in range(3):
            with restante() as server:
                rates.append(200_000 / timed(partial(server.report, requests, 2)))
        print(f"reports in batches of 1,000, keyed={keyed}: {statistics.median(rates):,.0f}/s of {rates}")
    with restante() as server:
        singles = [event(n, False).encode() for n in range(20_000)]
        print(f"reports one at a time, 16 callers: {20_000 / timed(partial(server.report, singles, 16)):,.0f}/s")


def retries() -> None:
    port, requests, rates, delays = free_port(), batches(200_000), [], []
    config = f"""[sources.orders]
        destination = {{ kind = "http", url = "http://127.0.0.1:{port}/", secret = "whsec_{"A" * 32}" }}
        retry = {{ max_attempts = 0 }}
        concurrency = 64"""
    with tempfile.TemporaryDirectory() as prefix:
        Path(prefix, "nginx.conf").write_text(
            "daemon off; pid pid; events {} http { access_log off; keepalive_requests 1000000;"
            f"server {{ listen 127.0.0.1:{port}; return 200; }} }}"
        )
        with running(["nginx", "-p", prefix, "-e", "stderr", "-c", "nginx.conf"], port, {}):
            for _ in range(3):
                with restante(config) as server:
                    server.report(requests, 2)
                    for entry in range(1, 11):
                        server.operate("retry", f"id:{entry}")
                    delay = """select 1000 * extract(epoch from max(a.started_at - o.started_at))
                               from restante.attempt a join restante.operation o on o.id = a.operation_id"""
                    delays.append(float(server.sql(delay)))
                    rates.append(199_990 / timed(partial(server.operate, "retry", "status:dead")))
    print(f"retries, from preview to done: {statistics.median(rates):,.0f}/s of {rates}")
    print(f"from starting a retry by hand to its delivery, the worst of 30: {max(delays):.0f} ms")


def pages() -> None:
    with restante() as server:
        for first in range(0, 1_000_000, 200_000):
            server.report(batches(200_000, first=first), 2)
        indexes = "select count(*) from pg_index where indisvalid and indexrelid::regclass::text like '%_payload'"
        started = time.perf_counter()
        while int(server.sql(indexes)) < 10:
            time.sleep(0.5)
        print(f"payload indexes caught up {time.perf_counter() - started:.0f} s after the last report")
        size = int(server.sql("select pg_database_size(current_database())")) // 1_000_000
        print(f"disk per entry: {size} bytes")
        filters = ["payload.order_id:777", "payload.shipping.country:BR", "source:orders status:dead"]
        filters += ["status:waiting", "payload.total>900", "nowhere"]
        paths = ["/", "/entries", "/entries?cursor=500", "/entries/500000", "/causes/1", "/sources", "/api/v1/entries"]
        paths += [f"/entries?q={urllib.parse.quote(q)}" for q in filters]
        paths += ["/entries?count=all", "/entries/completions?q=payload."]
        for path in paths:
            times = [1000 * timed(partial(server.call, path)) for _ in range(11)]
            print(f"{urllib.parse.unquote(path):45} median {statistics.median(times):6.1f} ms, worst {max(times):6.1f}")
        for action, q in [("purge", "*"), ("restore", "status:purged")]:
            print(f"{action} 1,000,000: {timed(partial(server.operate, action, q)):.1f} s")
        wasm = re.findall(r'href="([^"]+\.wasm)"', server.call("/").decode())[0]
        server.headers["Accept-Encoding"] = "gzip"
        print(f"wasm as served: {len(server.call(wasm)) // 1000} KB")


def exports() -> None:
    port, secret = free_port(), secrets.token_hex(16)
    config = f"""databases.own.url = "postgres://restante@localhost/postgres?host=@DIR@/postgres"
        recipes.rows = {{ title = "Rows", database = "own", tables.orders = "select * from orders" }}
        exports.store = "s3"
        [stores.s3]
        kind = "s3"
        bucket = "packages"
        region = "us-east-1"
        endpoint = "http://127.0.0.1:{port}"
        access_key_id = "bench"
        secret_access_key = "{secret}" """
    environment = {"MINIO_ROOT_USER": "bench", "MINIO_ROOT_PASSWORD": secret}
    environment |= {"MINIO_BROWSER": "off", "MINIO_UPDATE": "off"}
    with tempfile.TemporaryDirectory() as data:
        Path(data, "packages").mkdir()
        minio = ["minio", "server", "--quiet", "--address", f"127.0.0.1:{port}", data]
        with running(minio, port, environment), restante(config) as server:
            server.sql(ROWS)
            server.sql("vacuum analyze orders")
            for formats in (["jsonl"], ["jsonl", "csv"]):
                times = []
                for _ in range(3):
                    started = time.perf_counter()
                    request = {"recipe": "rows", "reason": "bench", "formats": formats}
                    export = server.wait(f"/exports/{server.api('/exports', request)['id']}", "READY")
                    times.append(time.perf_counter() - started)
                rows, size = export["contents"]["items"][0]["bytes"] / 1e6, export["size"] / 1e6
                print(f"{rows:.0f} MB of rows as {formats}: {statistics.median(times):.1f} s, {size:.0f} MB,", end=" ")
                print(f"peak memory {server.peak_memory()} MiB")


random.seed(1)
for measure in (reports, retries, pages, exports):
    if measure.__name__ in sys.argv[2:] or len(sys.argv) == 2:
        measure()
