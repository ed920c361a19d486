"""Guarantee 6, and no panic: what the logs must not hold."""

from ..rig import Rig


def check(rig: Rig) -> None:
    record = rig.record
    record.count("logs: secrets looked for", len(record.secrets))
    for log in [server.log for server in rig.servers.values()] + [rig.directory / "postgres.log"]:
        text = log.read_text(errors="replace")
        record.count("logs: lines", text.count("\n"))
        for secret, what in record.secrets.items():
            if secret in text:
                record.breach("6. access and secrets", f"{log.name} holds {what}")
        for line in text.splitlines():
            if "panicked" in line:
                record.breach("no crash", f"{log.name}: {line}")
