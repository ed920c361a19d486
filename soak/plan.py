"""Draws the faults and their times from the seed, and carries them out. Different targets overlap."""

import contextlib
import random
import threading
import time
from collections import defaultdict
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from .faults import BRIEF, FREEZE, KILL, KINDS, Fault, Kind
from .rig import Rig
from .tasks import Tasks

# Seconds from one fault to the next. The opening is hurried, so that a short run ends with its freeze.
GAP, OPENING_GAP = (0.2, 3.9), (0.2, 2.2)

# How long a target is left alone after a fault, to be at work again when the next comes.
RESPITE = 1.5
# Between two long faults, so that the servers also race each other.
LONG_RESPITE = 8.0


def draw(seed: int, count: int) -> list[Fault]:
    dice = random.Random(seed)
    # The opening dozen make a short run: nearly every kind, beginning with those that leave leases to be waited out.
    deck = [replace(FREEZE, targets=FREEZE.targets[:1]), KILL, *dice.sample(BRIEF, len(BRIEF)), dice.choice(BRIEF)]
    opening = len(deck)
    while len(deck) < count:
        deck += dice.sample(KINDS, sum(kind.share for kind in KINDS), counts=[kind.share for kind in KINDS])
    deck = deck[:count]

    faults: list[Fault] = []
    now, free_at = 0.0, defaultdict[str, float](float)

    def open_targets(kind: Kind) -> list[tuple[str, ...]]:
        return [targets for targets in kind.targets if all(free_at[target] <= now for target in targets)]

    while deck:
        if kind := next(filter(open_targets, deck), None):
            deck.remove(kind)
            fault = Fault(kind, now, dice.uniform(*kind.seconds), dice.choice(open_targets(kind)), dice.getrandbits(32))
            for target in fault.targets:
                free_at[target] = now + fault.seconds + (LONG_RESPITE if target == "long" else RESPITE)
            faults.append(fault)
        now += dice.uniform(*OPENING_GAP if len(faults) < opening else GAP)
    return faults


def carry_out(rig: Rig, faults: list[Fault]) -> None:
    # On a busy machine a fault takes longer than planned, and the next on its target has to wait.
    locks = {target: threading.Lock() for fault in faults for target in fault.targets}

    def note(fault: Fault, what: str) -> None:
        with (rig.directory / "faults.log").open("a") as log:
            print(datetime.now(UTC).isoformat(), what, fault.kind.name, list(fault.targets), file=log)

    def inflict(fault: Fault, _: random.Random) -> None:
        with contextlib.ExitStack() as held:
            for target in sorted(fault.targets):
                held.enter_context(locks[target])
            note(fault, "begin")
            fault.kind.inflict(rig, fault)
            note(fault, "end")
        rig.record.count(f"faults: {fault.kind.name}")

    tasks, began = Tasks(rig.record, 0), time.monotonic()
    for number, fault in enumerate(faults, 1):
        time.sleep(max(0, began + fault.at - time.monotonic()))
        tasks.once(partial(inflict, fault))
        if number % 20 == 0:
            print(f"{number} of {len(faults)} faults", flush=True)
    tasks.finish()
