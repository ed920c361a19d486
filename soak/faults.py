"""The faults, and what each does to the rig."""

import contextlib
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass

from . import load
from .load import downloads, pages
from .record import Freeze
from .rig import ELDER, MORTAL, Rig
from .rig.proxy import Proxy
from .tasks import Tasks

# A delivery's lease is 15 s and an export's 20 s.
PAST_LEASES = (22.0, 24.0)


@dataclass(frozen=True)
class Kind:
    name: str
    # In each fifty faults.
    share: int
    seconds: tuple[float, float]
    # One of these is drawn. Two faults never have the same target at once.
    targets: list[tuple[str, ...]]
    inflict: Callable[[Rig, "Fault"], None]


@dataclass(frozen=True)
class Fault:
    kind: Kind
    at: float
    seconds: float
    targets: tuple[str, ...]
    seed: int


def kill(rig: Rig, fault: Fault) -> None:
    rig.servers[MORTAL].kill()
    time.sleep(fault.seconds)
    rig.servers[MORTAL].start()


def freeze(rig: Rig, fault: Fault) -> None:
    server = rig.servers[fault.targets[0]]
    server.freeze()
    began = time.time()
    time.sleep(fault.seconds)
    rig.record.freezes.append(Freeze(server.name, began, time.time()))
    server.thaw()


def restart_postgres(how: signal.Signals) -> Callable[[Rig, Fault], None]:
    def restart(rig: Rig, fault: Fault) -> None:
        rig.postgres.stop(how)
        time.sleep(fault.seconds)
        rig.postgres.start()

    return restart


def at_proxies(how: Callable[[Proxy], contextlib.AbstractContextManager[None]]) -> Callable[[Rig, Fault], None]:
    def disturb(rig: Rig, fault: Fault) -> None:
        proxies = {"store": rig.store_proxy} | {f"{name}'s line": line for name, line in rig.database_proxies.items()}
        with contextlib.ExitStack() as stack:
            for target in proxies.keys() & fault.targets:
                stack.enter_context(how(proxies[target]))
            time.sleep(fault.seconds)

    return disturb


def drop_clients(abandon: load.Round, pause: float) -> Callable[[Rig, Fault], None]:
    def drop(rig: Rig, fault: Fault) -> None:
        clients = Tasks(rig.record, fault.seed)
        for _ in range(3):
            clients.repeat(load.tolerant(rig, abandon), pause)
        time.sleep(fault.seconds)
        clients.finish()

    return drop


LINES = (f"{ELDER}'s line", f"{MORTAL}'s line")
EITHER_OR_BOTH = [LINES[:1], LINES[1:], LINES]

KILL = Kind("kill a server", 8, (0, 1.5), [(MORTAL,)], kill)
# With `long` among the targets of both, one server is always left to take over the other's leases.
FREEZE = Kind("freeze a server", 2, PAST_LEASES, [(ELDER, "long"), (MORTAL, "long")], freeze)
ISOLATE = Kind("isolate a server", 1, PAST_LEASES, [(line, "long") for line in LINES], at_proxies(Proxy.stalled))
BRIEF = [
    Kind("restart PostgreSQL, fast", 2, (0, 1), [("postgres",)], restart_postgres(signal.SIGINT)),
    Kind("restart PostgreSQL, immediate", 3, (0, 1), [("postgres",)], restart_postgres(signal.SIGQUIT)),
    Kind("cut the database", 6, (0, 1.5), EITHER_OR_BOTH, at_proxies(Proxy.cut)),
    Kind("stall the database", 5, (0.5, 4), EITHER_OR_BOTH, at_proxies(Proxy.stalled)),
    Kind("cut the store", 5, (0, 3), [("store",)], at_proxies(Proxy.cut)),
    Kind("stall the store", 5, (0.5, 5), [("store",)], at_proxies(Proxy.stalled)),
    Kind("lose the answers to commits", 4, (0.5, 2), [LINES, (*LINES, "store")], at_proxies(Proxy.losing_answers)),
    Kind("drop clients in mid-page", 5, (0.5, 1.5), [()], drop_clients(pages.abandon, 0.1)),
    Kind("drop clients in mid-download", 4, (0.5, 1.5), [()], drop_clients(downloads.abandon, 0.4)),
]
KINDS = [KILL, FREEZE, ISOLATE, *BRIEF]
