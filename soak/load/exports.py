"""Asks for packages, and cancels some."""

import random
import time

from ..rig import Rig, shop


def request(rig: Rig, dice: random.Random) -> None:
    params = {"customer": dice.choice(list(shop.FILES))}
    export = rig.client.api("/exports", {"recipe": "customer", "params": params, "reason": "soak"})
    if dice.random() < 0.1:
        time.sleep(dice.uniform(0, 1.5))
        rig.client.api(f"/exports/{export['id']}/cancel", {}, (409,))
