"""A pull worker, which now and then tries to settle after its lease has lapsed."""

import base64
import random
import time
from datetime import datetime
from typing import Literal

from ..record import Delivery, sha256
from ..rig import Rig


def work(rig: Rig, dice: random.Random) -> None:
    is_late = dice.random() < 0.1
    claim = rig.client.api("/sources/invoices/claims", {"limit": 30, "lease": "1s" if is_late else "3s"})
    if not claim["items"]:
        return
    results = []
    for item in claim["items"]:
        answer: Literal["delivered", "failed"] = "delivered" if dice.random() < 0.8 else "failed"
        digest = sha256(base64.b64decode(item["body_base64"]))
        rig.record.deliveries.append(Delivery(int(item["id"]), item["attempt"], digest, "pull", answer, time.time()))
        results.append({"id": item["id"], "result": answer})
    if is_late:
        time.sleep(max(0, datetime.fromisoformat(claim["expires_at"]).timestamp() + 0.05 - time.time()))
    reply = rig.client.api("/sources/invoices/settlements", {"lease": claim["lease"], "results": results}, (409,))
    if is_late and reply and reply["settled"]:
        rig.record.breach("2. delivery", f"a lapsed lease settled the entries {reply['settled']}")
    elif is_late:
        rig.record.count("deliveries: late settlements refused")
