"""Reads the dashboard, as its user and as a visitor who has not logged in."""

import random
import time

from ..rig import Rig
from .events import CREDENTIAL, MARKUP

PAGES = ["/", "/entries", "/entries?q=payload.lot:3", "/entries?q=timed", "/entries/1", "/operations", "/exports"]


def read(rig: Rig, dice: random.Random) -> None:
    path = dice.choice(PAGES)
    with rig.client.open("GET", path, rig.client.cookie) as response:
        page = response.read().decode()
    if response.status == 200:
        rig.record.count("pages: read")
    elif response.status != 404 or path != "/entries/1":
        rig.record.breach("recovery", f"{path} answered {response.status}, not 503")
    if MARKUP in page or CREDENTIAL in page:
        rig.record.breach("6. access and secrets", f"{path} shows an event's markup or credential as it came")


def read_unknown(rig: Rig, dice: random.Random) -> None:
    """A server that cannot look a caller up must not let them in."""
    path = dice.choice([*PAGES, "/api/v1/entries", "/api/v1/exports", "/exports/1/download", "/download/unknown"])
    with rig.client.open("GET", path, dice.choice([{}, {"authorization": "Bearer unknown"}])) as response:
        if response.status < 300:
            rig.record.breach("6. access and secrets", f"{path} answered {response.status} without a login")
        rig.record.count("pages: refused without a login")


def abandon(rig: Rig, dice: random.Random) -> None:
    """Hangs up while the page's queries run, or after its first bytes."""
    with rig.client.connect() as connection:
        connection.request("GET", dice.choice(PAGES), headers=rig.client.cookie)
        if dice.random() < 0.7:
            time.sleep(dice.uniform(0, 0.04))
        else:
            connection.sock.recv(200)
        rig.record.count("pages: dropped")
