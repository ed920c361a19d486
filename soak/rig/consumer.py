"""The webhook destination. It checks signatures, notes what it got, and fails or delays some deliveries."""

import base64
import contextlib
import hmac
import random
import secrets
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Literal

from ..record import Delivery, Record, sha256
from .ports import HOST

# Each with its status and how often it is given. With `none`, the consumer hangs up.
ANSWERS: dict[Literal["delivered", "failed", "rejected", "busy", "none"], tuple[int, int]] = {
    "delivered": (200, 72),
    "failed": (500, 18),
    "rejected": (422, 4),
    "busy": (503, 3),
    "none": (0, 3),
}


class Consumer(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, record: Record, seed: int) -> None:
        super().__init__((HOST, 0), Handler)
        self.record, self.dice, self.key = record, random.Random(seed), secrets.token_bytes(33)
        self.secret = "whsec_" + record.secret("the webhook secret", base64.b64encode(self.key).decode())
        self.names: dict[int, str] = {}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def url(self, worker: str) -> str:
        return f"http://{HOST}:{self.server_port}/{worker}"


class Handler(BaseHTTPRequestHandler):
    server: Consumer

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_POST(self) -> None:
        length = int(self.headers.get("content-length", -1))
        body = self.rfile.read(max(length, 0))
        if len(body) != length:
            return  # Its sender was killed.
        entry, attempt = int(self.headers["restante-entry"]), int(self.headers["restante-attempt"])
        self.check(entry, body)

        dice = self.server.dice
        [answer] = dice.choices(list(ANSWERS), [weight for _, weight in ANSWERS.values()])
        # The slow ones are under way when a fault comes.
        time.sleep(dice.uniform(0.3, 1.5) if dice.random() < 0.25 else 0)
        self.server.record.deliveries.append(Delivery(entry, attempt, sha256(body), self.path[1:], answer, time.time()))
        if status := ANSWERS[answer][0]:
            self.send_response_only(status)
            self.send_header("content-length", "0")
            self.end_headers()

    def check(self, entry: int, body: bytes) -> None:
        record, name = self.server.record, self.headers["webhook-id"]
        mac = hmac.digest(self.server.key, f"{name}.{self.headers['webhook-timestamp']}.".encode() + body, "sha256")
        if self.headers["webhook-signature"] != "v1," + base64.b64encode(mac).decode():
            record.breach("2. delivery", f"entry {entry} came with a wrong signature")
        if self.server.names.setdefault(entry, name) != name or not name.startswith(f"entry_{entry}_"):
            record.breach("2. delivery", f"entry {entry} came as {name}")
        if "authorization" in self.headers:
            record.breach("6. access and secrets", f"entry {entry} came with its event's credential")
