"""A receiver for a source whose destination is `http`. It checks each delivery's signature.

Usage: WEBHOOK_SECRET=whsec_... [PORT=9000] python3 receiver.py
"""

import base64
import hmac
import os
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = base64.b64decode(os.environ["WEBHOOK_SECRET"].removeprefix("whsec_"))


class Receiver(BaseHTTPRequestHandler):
    def is_signed(self, body: bytes) -> bool:
        timestamp = self.headers.get("webhook-timestamp", "")
        if not timestamp.isdecimal() or abs(time.time() - float(timestamp)) > 300:
            return False
        signed = f"{self.headers['webhook-id']}.{timestamp}.".encode() + body
        expected = b"v1," + base64.b64encode(hmac.digest(KEY, signed, "sha256"))
        given = self.headers.get("webhook-signature", "").encode().split()
        return any(hmac.compare_digest(expected, each) for each in given)

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        if self.is_signed(body):
            # Your consumer goes here.
            print("entry", self.headers["restante-entry"], body, flush=True)
            self.send_response(204)
        else:
            self.send_response(401)
        self.end_headers()


address = ("127.0.0.1", int(os.environ.get("PORT", "9000")))
ThreadingHTTPServer(address, Receiver).serve_forever()
