"""Makes up events, each with bytes that no other has, and notes them before they are sent."""

import base64
import itertools
import json
import random
import secrets
from dataclasses import dataclass

from ..record import Json, Record, Sent, sha256

MARKUP = "<script>soak()</script>"
CREDENTIAL = secrets.token_hex(16)
ERRORS = ["order {} timed out", "no price for article {}", "the stock of {} is locked", MARKUP + " at line {}"]
LOTS = 30

serials = itertools.count(1)


@dataclass(frozen=True)
class Event:
    serial: int
    body: bytes
    is_json: bool
    fields: dict[str, Json]

    def as_json(self) -> bytes:
        # Spliced in, since encoding it again would change its bytes.
        body = b'"payload":' + self.body if self.is_json else b'"body_base64":"%s"' % base64.b64encode(self.body)
        return json.dumps(self.fields).encode()[:-1] + b"," + body + b"}"

    def as_sql(self) -> str:
        texts = {name: value if isinstance(value, str) else json.dumps(value) for name, value in self.fields.items()}
        named = ", ".join(f"{name} => $${text}$$" for name, text in texts.items())
        return f"restante.dead_letter({named}, body => decode('{self.body.hex()}', 'hex'))"


def batch(
    record: Record, dice: random.Random, source: str, size: int, is_keyed: bool = False, group: str = ""
) -> list[Event]:
    """With a `group`, every body is JSON and has it."""
    events: list[Event] = []
    for serial in [next(serials) for _ in range(size)]:
        is_json = bool(group) or dice.random() < 0.8
        filler = dice.randbytes(100_000 if dice.random() < 0.01 else dice.randrange(200))
        # Spacing, escapes and numbers that would not survive a trip through JSONB.
        text = (
            f'{{"serial" :{serial},\t"lot": {dice.randrange(LOTS)}, "group": "{group}", "total": 1.50e+2, '
            f'"note": "é\\u00e9\\u0000 {MARKUP}", "twice": 1, "twice": 2, "filler": "{filler.hex()}" }}'
        )
        body = text.encode() if is_json else b"\xff\x00%d\r\n" % serial + filler
        fields = {
            "source": source,
            "error": dice.choice(ERRORS).format(serial),
            "context": {"serial": serial},
            "headers": {"authorization": f"Bearer {CREDENTIAL}"},
        }
        events.append(Event(serial, body, is_json, fields | ({"key": f"event-{serial}"} if is_keyed else {})))
        record.sent[serial] = Sent(sha256(body), is_keyed, batch=events[0].serial)
    return events
