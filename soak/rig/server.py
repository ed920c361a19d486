"""One `restante serve`, through all of its lives."""

import re
import signal
import subprocess
from pathlib import Path

from ..record import Record
from ..tasks import PATIENCE, wait_until
from .ports import HOST

CONFIG = Path(__file__).with_name("restante.toml")


class Server:
    def __init__(self, name: str, binary: Path, directory: Path, environment: dict[str, str], record: Record) -> None:
        self.name, self.log = name, directory / f"{name}.log"
        self.is_frozen = False
        self._command = [str(binary), "--config", str(CONFIG), "--data-dir", str(directory / name)]
        self._environment, self._record = environment, record
        self._process: subprocess.Popen[bytes] | None = None
        self._port: int | None = None
        self._log_start = 0
        self._is_retired = False

    @property
    def port(self) -> int | None:
        """None while it is not listening, since the port may then be another program's."""
        return self._port if self._process and self._process.poll() is None else None

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process and self.port else None

    def run(self, *arguments: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        """Runs another command with this server's settings."""
        command = [*self._command, *arguments]
        return subprocess.run(command, input=stdin, env=self._environment, capture_output=True, text=True, check=False)

    def start(self) -> None:
        """Like a service manager, it tries again: a server that finds no database exits."""
        self._spawn()
        wait_until(self._is_listening, f"{self.name} to start")

    def kill(self) -> None:
        self._end(signal.SIGKILL, -signal.SIGKILL)

    def stop(self) -> None:
        self._end(signal.SIGTERM, 0)

    def freeze(self) -> None:
        self.is_frozen = True
        self._signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._signal(signal.SIGCONT)
        self.is_frozen = False

    def retire(self) -> None:
        """Ends it for good, even if a fault is about to start it again."""
        self._is_retired = True
        if self._process:
            self._process.kill()
            self._process.wait()

    def _signal(self, number: signal.Signals) -> None:
        if self._process:
            self._process.send_signal(number)

    def _end(self, number: signal.Signals, expected: int) -> None:
        self._port = None
        self._signal(number)
        if self._process and (status := self._process.wait(PATIENCE)) != expected:
            self._record.breach("no crash", f"{self.name} ended with {status}, not {expected}, around {number.name}")

    def _spawn(self) -> None:
        if self._is_retired:
            raise RuntimeError("the soak is over")
        with self.log.open("ab") as log:
            self._log_start = log.tell()
            command = [*self._command, "serve", "--listen", f"{HOST}:0"]
            self._process = subprocess.Popen(command, env=self._environment, stdout=log, stderr=log)

    def _is_listening(self) -> bool:
        status = self._process.poll() if self._process else None
        if found := re.search(rb"Restante is at http://[\d.]+:(\d+)\D", self.log.read_bytes()[self._log_start :]):
            self._port = int(found[1])
        elif status is not None:
            if status != 1:
                self._record.breach("no crash", f"{self.name} ended with {status} while starting")
            self._spawn()
        return self._port is not None
