"""Guarantees 4 and 5: a package is in the bucket, whole, from READY to its expiry, and nothing else stays there."""

from functools import partial

from .. import watch
from ..record import Json, Record
from ..rig import Rig

EXPORTS = """
    select id, state, tries, size, sha256, object_key, extract(epoch from ready_at) as ready_at,
           extract(epoch from expires_at) as expires_at, extract(epoch from ended_at) as ended_at
    from restante.export"""

PART = 5 << 20


def check(rig: Rig) -> None:
    record, exports = rig.record, rig.postgres.rows(EXPORTS)
    ready = {export["object_key"] for export in exports if export["state"] == "READY"}
    # Those that remain are read again, in case they have changed since.
    for key in ready.intersection(rig.store.objects()):
        record.inspections.pop(key, None)
    watch.bucket(rig)

    for export in exports:
        record.count(f"exports: {export['state']}")
        record.count("exports: begun more than once", export["tries"] > 1)
        if export["object_key"]:
            check_content(record, export)
            check_lifetime(record, export)
    for key in record.listings[-1].keys - ready:
        record.breach("no strays", f"the object {key} belongs to no READY export")
    for key in rig.store.open_uploads():
        record.breach("no strays", f"an upload of {key} is still open")
    for name in rig.servers:
        for path in (rig.directory / name).glob("spool/*"):
            record.breach("no strays", f"{path} was left in the spool")


def check_content(record: Record, export: Json) -> None:
    breach, seen = partial(record.breach, "4. packages"), record.inspections.get(export["object_key"])
    if not seen:
        # Had a listing lacked it, `check_lifetime` would say so.
        record.count("packages: expired before the soak could read them")
        return
    record.count("packages: verified")
    record.count("packages: verified, of several parts", seen.size > PART)
    if (seen.size, seen.sha256) != (export["size"], export["sha256"]):
        breach(f"export {export['id']} has another size or SHA-256 than its row")
    for flaw in seen.flaws:
        breach(f"export {export['id']}: {flaw}")


def check_lifetime(record: Record, export: Json) -> None:
    key = export["object_key"]
    live = [seen for seen in record.listings if export["ready_at"] < seen.began and seen.ended < export["expires_at"]]
    if any(key not in seen.keys for seen in live):
        record.breach("4. packages", f"export {export['id']} was READY with no object in the bucket")
    if export["ended_at"] and any(key in seen.keys for seen in record.listings if seen.began > export["ended_at"]):
        record.breach("5. expiry", f"export {export['id']} was EXPIRED with its object still in the bucket")
