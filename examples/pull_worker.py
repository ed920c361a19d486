"""A worker for a source whose destination is `pull`. It stops when nothing is due.

Usage: RESTANTE_URL=http://127.0.0.1:7380 RESTANTE_TOKEN=rst_... python3 pull_worker.py SOURCE
"""

import base64
import json
import os
import sys
import urllib.parse
import urllib.request
from typing import Any


def call(path: str, body: dict[str, Any]) -> Any:
    source = urllib.parse.quote(sys.argv[1], safe="")
    request = urllib.request.Request(
        f"{os.environ['RESTANTE_URL']}/api/v1/sources/{source}/{path}",
        data=json.dumps(body).encode(),
        headers={"Authorization": f"Bearer {os.environ['RESTANTE_TOKEN']}"},
    )
    with urllib.request.urlopen(request, timeout=30) as response:
        return json.load(response)


def handle(body: bytes) -> None:
    """Your consumer goes here. An exception fails the attempt."""
    print("handled order", json.loads(body)["order_id"])


while (batch := call("claims", {"limit": 100, "lease": "60s"}))["items"]:
    results = []
    for item in batch["items"]:
        try:
            handle(base64.b64decode(item["body_base64"] or ""))
            results.append({"id": item["id"], "result": "delivered"})
        except Exception as error:  # noqa: BLE001
            results.append({"id": item["id"], "result": "failed", "reply": repr(error)})
    call("settlements", {"lease": batch["lease"], "results": results})
