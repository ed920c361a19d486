"""A PostgreSQL with durable commits, and SQL that reaches it past the proxies."""

import json
import os
import signal
import subprocess
from pathlib import Path

from ..record import Json
from ..tasks import PATIENCE, wait_until
from .ports import HOST, free_port

NOBODY = 65534


class SqlError(Exception):
    pass


class Postgres:
    def __init__(self, directory: Path, password: str) -> None:
        self.port = free_port()
        self._home, self._log = directory / "postgres", directory / "postgres.log"
        self._password = password
        self._environment = {"PATH": os.environ["PATH"], "LC_ALL": "C", "PGPASSWORD": password}
        self._process: subprocess.Popen[bytes] | None = None
        # PostgreSQL refuses to run as root.
        self._owner = NOBODY if os.getuid() == 0 else None

    def url(self, port: int) -> str:
        return f"postgres://soak:{self._password}@{HOST}:{port}/postgres"

    def create(self) -> None:
        self._home.mkdir(mode=0o700)
        (self._home / "password").write_text(self._password)
        if self._owner:
            for path in (self._home, self._home / "password"):
                os.chown(path, self._owner, self._owner)
        options = "--username soak --pwfile password --auth password --encoding UTF8 --locale C --no-sync"
        if self._spawn(["initdb", *options.split(), "data"]).wait():
            raise RuntimeError(f"initdb failed; see {self._log}")

    def start(self) -> None:
        settings = ["--fsync=on", "--max_connections=200", "--unix_socket_directories="]
        self._process = self._spawn(["postgres", "-D", "data", "-h", HOST, "-p", str(self.port), *settings])
        wait_until(lambda: self.attempt("select"), "PostgreSQL to start", every=0.2)

    def stop(self, how: signal.Signals = signal.SIGQUIT) -> None:
        """SIGINT is a fast shutdown. SIGQUIT is an immediate one, after which it recovers from its WAL."""
        if self._process:
            self._process.send_signal(how)
            self._process.wait(PATIENCE)

    def run(self, sql: str) -> str:
        command = ["psql", "-XAtq", "-v", "ON_ERROR_STOP=1", "-h", HOST, "-p", str(self.port), "postgres", "soak"]
        done = subprocess.run(command, input=sql, env=self._environment, capture_output=True, text=True, check=False)
        if done.returncode:
            raise SqlError(done.stderr)
        return done.stdout

    def attempt(self, sql: str) -> bool:
        try:
            self.run(sql)
        except SqlError:
            return False
        return True

    def rows(self, query: str) -> list[Json]:
        return [json.loads(line) for line in self.run(f"select to_jsonb(r) from ({query}) r").splitlines()]

    def _spawn(self, command: list[str]) -> subprocess.Popen[bytes]:
        with self._log.open("ab") as log:
            return subprocess.Popen(
                command,
                cwd=self._home,
                env=self._environment,
                stdout=log,
                stderr=log,
                user=self._owner,
                group=self._owner,
                extra_groups=[] if self._owner else None,
            )
