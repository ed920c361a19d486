"""Compares what the soak saw with what the database, the bucket and the logs hold at the end."""

from ..rig import Rig
from . import deliveries, entries, logs, memory, operations, packages, rollups, stored


def check(rig: Rig) -> None:
    entries.check_served(rig)
    for server in rig.servers.values():
        server.stop()
    check_at_rest(rig)


def check_at_rest(rig: Rig) -> None:
    found = stored.entries(rig.postgres)
    entries.check(rig.record, found)
    deliveries.check(rig, found)
    operations.check(rig, found)
    packages.check(rig)
    rollups.check(rig)
    logs.check(rig)
    memory.check(rig.record)
