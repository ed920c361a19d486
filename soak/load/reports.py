"""Reports failures in every way, and notes which were acknowledged."""

import random

from ..rig import Rig
from ..rig.client import Unanswered
from . import events
from .events import Event


def send(rig: Rig, batch: list[Event], as_array: bool = True) -> list[int]:
    lines = [event.as_json() for event in batch]
    body = b"[%s]" % b",".join(lines) if as_array else b"\n".join(lines)
    ids = [int(entry) for entry in rig.client.api("/entries", body)["ids"]]
    for event, entry in zip(batch, ids, strict=True):
        rig.record.sent[event.serial].ids.add(entry)
        rig.record.sent[event.serial].is_acknowledged = True
    return ids


def by_http(rig: Rig, dice: random.Random) -> None:
    # `parked` has no destination, so its entries arrive dead.
    [source] = dice.choices(["orders", "invoices", "parked"], [7, 2, 1])
    is_keyed = source != "invoices" and dice.random() < 0.5
    batch = events.batch(rig.record, dice, source, 1 if dice.random() < 0.85 else dice.randint(2, 12), is_keyed)
    # Only a key makes it safe to repeat a report. Some are repeated although they were answered.
    for _ in range(3 if is_keyed else 1):
        try:
            send(rig, batch, as_array=dice.random() < 0.3)
        except Unanswered:
            rig.record.count("reports: requests with no answer")
        else:
            rig.record.count("reports: requests answered")
            if dice.random() < 0.9:
                return


def by_sql(rig: Rig, dice: random.Random) -> None:
    batch = events.batch(rig.record, dice, "orders", dice.randint(1, 4), is_keyed=dice.random() < 0.5)
    if rig.postgres.attempt("select " + ", ".join(event.as_sql() for event in batch)):
        rig.record.count("reports: made in SQL", len(batch))
        for event in batch:
            rig.record.sent[event.serial].is_acknowledged = True
