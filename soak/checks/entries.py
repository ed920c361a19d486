"""Guarantee 1: an acknowledged entry is never lost, and keeps its bytes."""

from collections import defaultdict
from functools import partial

from ..record import Record, sha256
from ..rig import Rig
from ..tasks import PATIENCE
from .stored import Entry

SERVED = 100


def check(record: Record, entries: dict[int, Entry]) -> None:
    breach = partial(record.breach, "1. entries are kept")
    by_serial = defaultdict(list)
    for entry in entries.values():
        by_serial[entry.serial].append(entry)
        if entry.serial not in record.sent or record.sent[entry.serial].sha256 != entry.sha256:
            breach(f"entry {entry.id} has bytes that were not reported")

    batches = defaultdict(set)
    for serial, sent in record.sent.items():
        if any(record.expected.get(entry) == "erased" for entry in sent.ids):
            record.count("entries: acknowledged, then erased on request")
            continue
        copies = by_serial[serial]
        batches[sent.batch].add(bool(copies))
        if sent.is_acknowledged:
            record.count("entries: acknowledged and kept" if copies else "entries: lost")
            if not copies or not sent.ids <= {entry.id for entry in copies}:
                breach(f"event {serial}, acknowledged as {sorted(sent.ids) or 'a row of the inbox'}, is not there")
        elif copies:
            record.count("entries: kept, though the answer was lost")
        # A key stands for a new entry once its old one is purged.
        if sum(not (sent.is_keyed and "purge" in entry.actions) for entry in copies) > 1:
            breach(f"event {serial} became the entries {[entry.id for entry in copies]}")
    for first, stored in batches.items():
        if len(stored) > 1:
            breach(f"the batch that begins with event {first} was stored in part")


def check_served(rig: Rig) -> None:
    """The API gives the same bytes as the table, by a sample."""
    known = [(entry, sent) for sent in rig.record.sent.values() for entry in sent.ids]
    for entry, sent in known[:: len(known) // SERVED + 1]:
        if rig.record.expected.get(entry) != "erased":
            with rig.client.open("GET", f"/api/v1/entries/{entry}/body", rig.client.bearer, None, PATIENCE) as response:
                if sha256(response.read()) != sent.sha256:
                    rig.record.breach("1. entries are kept", f"the API gives other bytes for entry {entry}")
