"""Looks at what will be gone by the end: each package while it exists, and the servers' memory."""

import contextlib
import io
import json
import re
import time
import zipfile
from pathlib import Path

from .record import Inspection, Json, Listing, Usage, sha256
from .rig import ELDER, Rig


def bucket(rig: Rig) -> None:
    """Needs neither a server nor the database, so no fault hides a package from it."""
    began, keys = time.time(), frozenset(rig.store.objects())
    rig.record.listings.append(Listing(began, time.time(), keys))
    for key in keys - rig.record.inspections.keys():
        if (content := rig.store.request("GET", f"packages/{key}")) is not None:
            rig.record.inspections[key] = inspect(rig, content)


def inspect(rig: Rig, content: bytes) -> Inspection:
    copy = rig.directory / "package.zip"
    copy.write_bytes(content)
    verified = rig.servers[ELDER].run("verify", str(copy))
    copy.unlink()
    flaws = [f"`restante verify` says: {verified.stderr.strip()}"] if verified.returncode else []
    try:
        flaws += flaws_in(zipfile.ZipFile(io.BytesIO(content)))
    except (zipfile.BadZipFile, KeyError, ValueError) as error:
        flaws.append(f"it cannot be read: {error}")
    return Inspection(len(content), sha256(content), flaws)


def flaws_in(package: zipfile.ZipFile) -> list[str]:
    def rows(table: str) -> list[Json]:
        return [json.loads(line) for line in package.read(f"data/tables/{table}.jsonl").splitlines()]

    flaws = []
    credit, debit = ({row["trade"] for row in rows(table)} for table in ("credit", "debit"))
    if not credit or credit != debit:
        flaws.append(f"its {len(credit)} credits and {len(debit)} debits are not from one snapshot")
    listed = {f"data/files/documents/{row['name']}": row["sha256"] for row in rows("document")}
    held = {name: sha256(package.read(name)) for name in package.namelist() if name.startswith("data/files/")}
    if not listed or held != listed:
        flaws.append("its files are not the customer's")
    return flaws


def memory(rig: Rig) -> None:
    """Anonymous memory only: the pages of the binary come and go with the machine's cache."""
    for server in rig.servers.values():
        process = Path(f"/proc/{server.pid}")
        with contextlib.suppress(OSError):
            if found := re.search(r"RssAnon:\s+(\d+) kB", (process / "status").read_text()):
                rig.record.usage.append(Usage(server.name, int(found[1]) / 1024, len(list((process / "fd").iterdir()))))
