"""Guarantee 2: delivery is at least once, with a stable id, and by one worker at a time."""

from collections import defaultdict
from functools import partial

from ..record import Delivery, Record
from ..rig import Rig
from .stored import Entry

# A report that comes during an attempt overrules its result, even if its worker then dies with nothing sent.
ATTEMPTS = """
    select entry_id, number, case when reply like 'reported by the consumer%' then 'overruled' else result end as result
    from restante.attempt"""

# How long SIGSTOP may take to reach every thread of a process.
STOPPING = 0.2


def check(rig: Rig, entries: dict[int, Entry]) -> None:
    record = rig.record
    results: defaultdict[int, dict[int, str]] = defaultdict(dict)
    for row in rig.postgres.rows(ATTEMPTS):
        results[row["entry_id"]][row["number"]] = row["result"]
        record.count(f"deliveries: attempts {row['result']}")
    received = defaultdict(list)
    for delivery in record.deliveries:
        received[delivery.entry].append(delivery)
        check_delivery(record, delivery, entries.get(delivery.entry), results[delivery.entry].get(delivery.attempt))
    record.count("deliveries: received", len(record.deliveries))
    for entry in entries.values():
        check_entry(record, entry, results[entry.id], received[entry.id])


def check_delivery(record: Record, delivery: Delivery, entry: Entry | None, result: str | None) -> None:
    breach, name = partial(record.breach, "2. delivery"), f"attempt {delivery.attempt} of entry {delivery.entry}"
    if not entry or entry.sha256 != delivery.sha256:
        breach(f"{name} did not have that entry's bytes")
    # A busy answer spends no attempt, so its number is given out again.
    if delivery.answer == "busy":
        return
    if result is None:
        breach(f"{name} was made, and is not on record")
    for freeze in record.freezes:
        if freeze.server == delivery.worker and freeze.began + STOPPING < delivery.answered_at < freeze.began + 5:
            record.count("deliveries: answered to a frozen server")
            if result not in ("lapsed", "overruled"):
                breach(f"{name} was settled as {result} by a server that had been frozen past its lease")


def check_entry(record: Record, entry: Entry, results: dict[int, str], received: list[Delivery]) -> None:
    breach = partial(record.breach, "2. delivery")
    if sorted(results) != list(range(1, entry.attempts + 1)):
        breach(f"entry {entry.id} counts {entry.attempts} attempts, and has {sorted(results)} on record")
    for number, result in results.items():
        made = [delivery for delivery in received if delivery.attempt == number and delivery.answer != "busy"]
        if len(made) > 1:
            breach(f"attempt {number} of entry {entry.id} was made by {[delivery.worker for delivery in made]}")
        if result in ("delivered", "rejected") and result not in [delivery.answer for delivery in made]:
            breach(f"attempt {number} of entry {entry.id} is {result}, which the consumer never said")

    accepted = sum(delivery.answer == "delivered" for delivery in received)
    record.count("deliveries: entries accepted more than once", accepted > 1)
    if entry.status == "resolved" and not accepted and "resolve" not in entry.actions:
        breach(f"entry {entry.id} is resolved, though no consumer accepted it")
    is_owed = entry.source in ("orders", "invoices") and not {"resolve", "purge"} & set(entry.actions)
    if is_owed and not received:
        # An attempt is spent when it is claimed, so faults can use up all of them. The entry then waits for a person.
        if results and set(results.values()) <= {"lapsed", "overruled"} and entry.status == "dead":
            record.count("deliveries: entries dead with every attempt lapsed")
        else:
            breach(f"entry {entry.id} is {entry.status}, and was never delivered")
