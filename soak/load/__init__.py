"""The steady work that the faults interrupt. It is light: what matters is that something is always under way."""

import contextlib
import random
from collections.abc import Callable

from ..rig import Rig, shop
from ..rig.client import Unanswered
from ..tasks import Tasks
from . import downloads, events, exports, operations, pages, pull, reports

Round = Callable[[Rig, random.Random], None]


def tolerant(rig: Rig, work: Round) -> Callable[[random.Random], None]:
    """A round ends at its first request that gets no answer."""

    def run(dice: random.Random) -> None:
        with contextlib.suppress(Unanswered):
            work(rig, dice)

    return run


def start(rig: Rig, tasks: Tasks, until_settled: Tasks) -> None:
    rig.record.secret("an event's credential", events.CREDENTIAL)
    # Each with the seconds between its rounds.
    rounds: list[tuple[Round, float]] = [
        *[(reports.by_http, 0.4)] * 4,
        (reports.by_sql, 0.7),
        *[(operations.staged, 1.5)] * 2,
        (operations.racing, 2),
        (exports.request, 1.5),
        (downloads.download, 1),
        (downloads.delete_early, 15),
        *[(lambda rig, dice: downloads.outlast(rig, tasks.stopping, dice), 2)] * 2,
        (pages.read, 1),
        (pages.read_unknown, 1),
        (lambda rig, _: shop.trade(rig.postgres), 0.05),
    ]
    for work, pause in rounds:
        tasks.repeat(tolerant(rig, work), pause)
    for _ in range(2):
        until_settled.repeat(tolerant(rig, pull.work), 0.6)
