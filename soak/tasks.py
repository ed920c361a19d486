"""Threads whose own failures fail the soak, and waiting for a condition."""

import random
import threading
import time
import traceback
from collections.abc import Callable

from .record import Record

# For what takes seconds on an idle machine. It is long so that a busy one is not mistaken for a hang.
PATIENCE = 180.0


def wait_until(is_so: Callable[[], object], what: str, every: float = 0.1) -> None:
    deadline = time.monotonic() + PATIENCE
    while not is_so():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {PATIENCE:.0f} s for {what}")
        time.sleep(every)


class Tasks:
    def __init__(self, record: Record, seed: int) -> None:
        self.stopping = threading.Event()
        self._record = record
        self._seed = seed
        self._threads: list[threading.Thread] = []

    def once(self, work: Callable[[random.Random], object]) -> None:
        """Runs `work` in a thread, with dice of its own so that no other thread changes what it draws."""
        dice = random.Random(f"{self._seed} {len(self._threads)}")

        def guarded() -> None:
            try:
                work(dice)
            except TimeoutError as error:
                self._record.breach("recovery", str(error))
            except Exception:  # noqa: BLE001
                self._record.breach("the soak itself", traceback.format_exc())

        self._threads.append(threading.Thread(target=guarded, daemon=True))
        self._threads[-1].start()

    def repeat(self, work: Callable[[random.Random], object], pause: float) -> None:
        def loop(dice: random.Random) -> None:
            while not self.stopping.is_set():
                work(dice)
                self.stopping.wait(pause * dice.uniform(0.5, 1.5))

        self.once(loop)

    def finish(self) -> None:
        """Lets each task end the round that it is in."""
        self.stopping.set()
        for thread in self._threads:
            thread.join()
