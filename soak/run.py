"""The course of a soak: warming up, the faults, and the wait for all work to end."""

import time

from . import load, plan, watch
from .rig import Rig
from .tasks import Tasks, wait_until

# No fault comes until each of these has been seen, so that no check passes for lack of material.
SIGNS_OF_LIFE = ["reports: requests answered", "reports: made in SQL", "pages: read"]

UNFINISHED = """
    select 'a report is in the inbox' as what from restante.inbox
    union select 'entries are ' || status from restante.entry where status in ('waiting', 'retrying')
    union select 'entries are scheduled' from restante.schedule
    union select 'operation ' || id || ' is running' from restante.operation where state = 'running'
    union select 'export ' || id || ' is ' || state from restante.export where state in ('PENDING', 'RUNNING')
    union select 'export ' || id || ' is overdue' from restante.export where state = 'READY' and expires_at < now()
    union select object_key || ' is not cleared away' from restante.export_upload"""


def soak(rig: Rig, seed: int, faults: int) -> None:
    record = rig.record
    steady, until_settled = Tasks(record, seed), Tasks(record, seed)
    until_settled.repeat(lambda _: watch.bucket(rig), 0.7)
    steady.repeat(lambda _: watch.memory(rig), 0.5)
    load.start(rig, steady, until_settled)
    wait_until(
        lambda: record.deliveries and record.inspections and all(record.figures[sign] for sign in SIGNS_OF_LIFE),
        "the first report, delivery, package and page",
    )

    began = time.monotonic()
    plan.carry_out(rig, plan.draw(seed, faults))
    ended = time.monotonic()
    steady.finish()
    settle(rig)
    until_settled.finish()
    record.count("seconds: under faults", round(ended - began))
    record.count("seconds: to settle", round(time.monotonic() - ended))


def settle(rig: Rig) -> None:
    looks: list[list[str]] = []

    def is_quiet() -> bool:
        looks.append([row["what"] for row in rig.postgres.rows(UNFINISHED)])
        # Twice, since a request that its client gave up on may still be on its way.
        return looks[-2:] == [[], []]

    try:
        wait_until(is_quiet, "all work to end", every=0.5)
    except TimeoutError as error:
        rig.record.breach("recovery", f"{error}: {', '.join(looks[-1])}")
