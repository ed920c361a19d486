"""Runs operations: some whose exact effect is known, and some that race with deliveries."""

import random
import time

from ..record import Json
from ..rig import Rig
from ..tasks import wait_until
from . import events, reports

EFFECTS = {"retry": "retried", "resolve": "resolved", "purge": "purged", "restore": "dead", "erase": "erased"}


def staged(rig: Rig, dice: random.Random) -> None:
    """Between a preview and its start, more entries come to match, and some that were counted change status."""
    action, group = dice.choice(list(EFFECTS)), f"g{dice.getrandbits(64):x}"
    needs_purged = action in ("restore", "erase")

    def arrive(size: int, group: str) -> list[int]:
        ids = reports.send(rig, events.batch(rig.record, dice, "manual", size, group=group))
        if needs_purged:
            apply(rig, "purge", ids)
        return ids

    chosen, _bystanders = arrive(12, group), arrive(3, "other")
    query = f"source:manual payload.group:{group} status:{'purged' if needs_purged else 'dead'}"
    draft = rig.client.insist("/operations", {"action": action, "q": query})
    _latecomers = arrive(3, group)
    changed, untouched = chosen[:3], chosen[3:]
    for meddling in ["restore", "resolve"] if needs_purged else ["purge"]:
        apply(rig, meddling, changed)

    outcomes = carry_out(rig, draft, rate=10)["outcomes"]
    rig.record.expected.update(dict.fromkeys(untouched, EFFECTS[action]))
    rig.record.count("operations: staged, with a known effect")
    figures = draft["count"], outcomes["succeeded"] + outcomes["failed"], outcomes["skipped"]
    if figures != (len(chosen), len(untouched), len(changed)):
        rig.record.breach("3. operations", f"operation {draft['id']} counted, acted on and skipped {figures}")


def apply(rig: Rig, action: str, ids: list[int]) -> None:
    carry_out(rig, rig.client.insist("/operations", {"action": action, "ids": [str(entry) for entry in ids]}))
    rig.record.expected.update(dict.fromkeys(ids, EFFECTS[action]))


def carry_out(rig: Rig, draft: Json, rate: int | None = None) -> Json:
    path = f"/operations/{draft['id']}"
    # A conflict means that an earlier try, whose answer was lost, has started it.
    rig.client.insist(f"{path}/start", {"rate": rate}, (409,))
    wait_until(lambda: rig.client.insist(path)["state"] == "done", f"operation {draft['id']} to end", every=0.4)
    return rig.client.insist(path)


def racing(rig: Rig, dice: random.Random) -> None:
    lot = f"payload.lot:{dice.randrange(events.LOTS)}"
    action, query = dice.choice(
        [
            ("retry", "status:dead"),
            ("retry", f"status:dead,waiting,resolved {lot} failed>-1m"),
            ("resolve", "status:waiting payload.lot<5"),
            ("purge", lot),
            ("restore", f"status:purged payload.lot<{events.LOTS // 2}"),
        ]
    )
    path = "/operations/" + rig.client.api("/operations", {"action": action, "q": f"source:orders {query}"})["id"]
    rig.client.api(f"{path}/start", {"rate": dice.choice([None, 50])})
    if dice.random() < 0.25:
        time.sleep(dice.random() / 2)
        rig.client.api(f"{path}/cancel", {}, (409,))
