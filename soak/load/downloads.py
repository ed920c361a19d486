"""Downloads packages: whole, resumed, across their expiry and after it."""

import contextlib
import http.client
import random
import threading
import time
import urllib.parse
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime

from ..record import sha256
from ..rig import Rig
from ..rig.client import Unanswered

# More than the buffers between a server's last look at the clock and a client's read can hold.
IN_TRANSIT = 3 << 20


@dataclass(frozen=True)
class Link:
    export: str
    path: str
    size: int
    sha256: str
    expires_at: float


def make_link(rig: Rig, dice: random.Random, least_size: int = 0) -> Link | None:
    ready = [export for export in rig.client.api("/exports?state=READY")["items"] if export["size"] >= least_size]
    export = dice.choice(ready) if ready else None
    link = export and rig.client.api(f"/exports/{export['id']}/links", {}, (409, 410))
    if not export or not link:
        return None
    path = urllib.parse.urlsplit(link["url"]).path
    rig.record.secret("a link's token", path.rpartition("/")[2])
    expires_at = datetime.fromisoformat(export["expires_at"]).timestamp()
    return Link(export["id"], path, export["size"], export["sha256"], expires_at)


@contextlib.contextmanager
def fetch(rig: Rig, link: Link, first_byte: int = 0) -> Iterator[http.client.HTTPResponse]:
    headers = {"range": f"bytes={first_byte}-", "if-range": f'"{link.sha256}"'} if first_byte else {}
    late = time.time() - link.expires_at
    with rig.client.open("GET", link.path, headers) as response:
        if response.status == 410:
            rig.record.count("downloads: refused after expiry")
            raise Unanswered
        if late > 0:
            rig.record.breach("5. expiry", f"export {link.export} gave {response.status} {late:.2f} s after expiry")
        if response.status != (206 if first_byte else 200):
            rig.record.breach("4. packages", f"the link of export {link.export} gave {response.status}")
            raise Unanswered
        yield response


def download(rig: Rig, dice: random.Random) -> None:
    """Resumes after a fault, or after hanging up on purpose, at whichever server is up."""
    if not (link := make_link(rig, dice)):
        return
    content, requests = bytearray(), 0
    end = dice.choice([link.size, dice.randrange(1, link.size)])
    while len(content) < link.size:
        if requests == 8 or time.time() > link.expires_at:
            return
        requests += 1
        try:
            with fetch(rig, link, len(content)) as response:
                while len(content) < end and (chunk := response.read(min(1 << 18, end - len(content)))):
                    content += chunk
        except Unanswered:
            time.sleep(0.3)
        end = link.size
    rig.record.count("downloads: whole" if requests == 1 else "downloads: resumed")
    if sha256(bytes(content)) != link.sha256:
        rig.record.breach("4. packages", f"export {link.export} came with other bytes, in {requests} requests")


def outlast(rig: Rig, stopping: threading.Event, dice: random.Random) -> None:
    """Begins a download in time, reads on only after the expiry, and then tries the link again."""
    if not (link := make_link(rig, dice, least_size=IN_TRANSIT + (1 << 20))):
        return
    with contextlib.suppress(Unanswered), fetch(rig, link) as response:
        if stopping.wait(link.expires_at + 0.2 - time.time()):
            return
        late = 0
        while late <= IN_TRANSIT and (chunk := response.read(1 << 18)):
            late += len(chunk)
        if late > IN_TRANSIT:
            rig.record.breach("5. expiry", f"a download of export {link.export} went on after its expiry")
        else:
            rig.record.count("downloads: cut short after expiry")
    with fetch(rig, link):
        pass


def delete_early(rig: Rig, dice: random.Random) -> None:
    link = make_link(rig, dice)
    # Not before the soak has had its look at the package.
    if not link or all(seen.sha256 != link.sha256 for seen in list(rig.record.inspections.values())):
        return
    if rig.client.api(f"/exports/{link.export}/delete", {}, (409, 410)):
        with fetch(rig, replace(link, expires_at=time.time() - 0.001)):
            pass


def abandon(rig: Rig, dice: random.Random) -> None:
    if link := make_link(rig, dice, least_size=1 << 20) or make_link(rig, dice):
        with fetch(rig, link) as response:
            response.read(dice.randrange(link.size // 2))
            rig.record.count("downloads: dropped")
