"""What the soak starts on loopback: two servers, and everything that they talk to."""

import contextlib
import os
import random
import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..record import Record
from . import shop
from .client import Client
from .consumer import Consumer
from .ports import HOST
from .postgres import Postgres
from .proxy import Proxy
from .server import Server
from .store import Store

# The elder is never killed, so that a leak has the whole run to show in.
ELDER, MORTAL = "elder", "mortal"

# Slow enough for faults to meet uploads.
STORE_BYTES_PER_SECOND = 12e6


@dataclass(frozen=True)
class Rig:
    directory: Path
    record: Record
    postgres: Postgres
    store: Store
    # One for each server, so that one alone can lose the database.
    database_proxies: dict[str, Proxy]
    store_proxy: Proxy
    servers: dict[str, Server]
    client: Client


@contextlib.contextmanager
def assemble(binary: Path, directory: Path, record: Record, seed: int) -> Iterator[Rig]:
    with contextlib.ExitStack() as cleanup:
        store_secret = record.secret("the store's key", secrets.token_hex(16))
        store = Store(directory, store_secret)
        cleanup.callback(store.stop)
        postgres = Postgres(directory, record.secret("the database's password", secrets.token_hex(16)))
        cleanup.callback(postgres.stop)
        postgres.create()
        postgres.start()
        store.create_buckets()
        shop.stock(postgres, store, random.Random(seed))

        consumer = Consumer(record, seed)
        store_proxy = Proxy(store.port, b"</CompleteMultipartUpload>", STORE_BYTES_PER_SECOND)
        database_proxies = {name: Proxy(postgres.port, b"COMMIT") for name in (ELDER, MORTAL)}
        servers = {}
        for name, proxy in database_proxies.items():
            environment = {
                "PATH": os.environ["PATH"],
                "RESTANTE_LOG": "warn,restante=debug",
                "RUST_BACKTRACE": "1",
                # Freed memory that the allocator keeps for later would look like a leak, or hide one.
                "MIMALLOC_PURGE_DELAY": "0",
                "DATABASE_URL": postgres.url(proxy.port),
                "S3_ENDPOINT": f"http://{HOST}:{store_proxy.port}",
                "S3_SECRET": store_secret,
                "CONSUMER_URL": consumer.url(name),
                "WEBHOOK_SECRET": consumer.secret,
            }
            servers[name] = Server(name, binary, directory, environment, record)
            cleanup.callback(servers[name].retire)

        password = record.secret("the user's password", secrets.token_hex(16))
        command(servers[ELDER], "user add ada --role admin --password-stdin", f"{password}\n")
        token = record.secret("the API token", command(servers[ELDER], "token create soak --role admin"))
        for server in servers.values():
            server.start()
        client = Client(list(servers.values()), token, record)
        client.log_in("ada", password)
        yield Rig(directory, record, postgres, store, database_proxies, store_proxy, servers, client)


def command(server: Server, line: str, stdin: str = "") -> str:
    done = server.run(*line.split(), stdin=stdin)
    if done.returncode:
        raise RuntimeError(f"`restante {line}` failed: {done.stderr}")
    return done.stdout.strip()
