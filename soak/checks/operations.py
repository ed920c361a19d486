"""Guarantee 3: an operation touches only what its preview counted, and only if the status still allows it."""

from functools import partial

from ..rig import Rig
from .stored import Entry

OPERATIONS = """
    with counted as (select operation_id, unnest(ids) as entry_id from restante.operation_batch),
    acted as (select operation_id, unnest(acted) as entry_id from restante.operation_batch),
    tried as (select operation_id, entry_id from restante.attempt where operation_id is not null),
    beyond as (table acted union all select distinct * from (table tried except table acted) t except all table counted)
    select id, state, count, started_at is not null as is_started,
           (select count(*) from counted where operation_id = o.id) as counted,
           array(select entry_id from beyond where operation_id = o.id) as beyond,
           exists (select from acted where operation_id = o.id) as has_acted
    from restante.operation o"""


def check(rig: Rig, entries: dict[int, Entry]) -> None:
    record, breach = rig.record, partial(rig.record.breach, "3. operations")
    for row in rig.postgres.rows(OPERATIONS):
        record.count(f"operations: {row['state']}")
        if row["counted"] != row["count"]:
            breach(f"operation {row['id']} previewed {row['count']} entries, and holds {row['counted']}")
        if row["beyond"]:
            breach(f"operation {row['id']} touched {row['beyond']} twice, or without having counted them")
        if row["has_acted"] and not row["is_started"]:
            breach(f"operation {row['id']} acted without being started")

    for entry in entries.values():
        if entry.status == "purged" and "purge" not in entry.actions:
            breach(f"entry {entry.id} is purged, though no purge acted on it")
        if entry.source in ("manual", "parked"):
            expected = record.expected.get(entry.id, "dead")
            found = "retried" if entry.attempts and entry.status in ("resolved", "dead") else entry.status
            if found != expected or entry.attempts and expected != "retried":
                breach(f"entry {entry.id} should be {expected}, and is {entry.status} after {entry.attempts} attempts")
