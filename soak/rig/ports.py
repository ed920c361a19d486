"""Ports for the services that cannot choose their own."""

import contextlib
import random
import socket

HOST = "127.0.0.1"


def free_port() -> int:
    """One below the ephemeral range, so that no outgoing connection takes it while its owner restarts."""
    while True:
        port = random.randrange(20_000, 30_000)
        with contextlib.suppress(OSError), socket.create_server((HOST, port)):
            return port
