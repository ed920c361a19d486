"""What the soak saw from outside. The load writes it, and the checks compare it with what is stored."""

import hashlib
import threading
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any, Literal

Json = Any

Promise = Literal[
    "1. entries are kept",
    "2. delivery",
    "3. operations",
    "4. packages",
    "5. expiry",
    "6. access and secrets",
    "no strays",
    "rollups",
    "no crash",
    "flat memory",
    "recovery",
    "the soak itself",
]


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


@dataclass
class Sent:
    """One event, however often it was reported."""

    sha256: str
    is_keyed: bool
    batch: int
    is_acknowledged: bool = False
    ids: set[int] = field(default_factory=set)


@dataclass(frozen=True)
class Delivery:
    entry: int
    attempt: int
    sha256: str
    worker: str
    answer: Literal["delivered", "failed", "rejected", "busy", "none"]
    answered_at: float


@dataclass(frozen=True)
class Freeze:
    server: str
    began: float
    ended: float


@dataclass(frozen=True)
class Listing:
    began: float
    ended: float
    keys: frozenset[str]


@dataclass(frozen=True)
class Inspection:
    size: int
    sha256: str
    flaws: list[str]


@dataclass(frozen=True)
class Usage:
    server: str
    mib: float
    descriptors: int


class Record:
    def __init__(self) -> None:
        # By the serial number in each report's context.
        self.sent: dict[int, Sent] = {}
        # What operations must have made of an entry: a status, `retried` or `erased`.
        self.expected: dict[int, str] = {}
        self.deliveries: list[Delivery] = []
        self.freezes: list[Freeze] = []
        self.listings: list[Listing] = []
        self.inspections: dict[str, Inspection] = {}
        self.usage: list[Usage] = []
        # What each secret is, by its value.
        self.secrets: dict[str, str] = {}
        self.figures: Counter[str] = Counter()
        self.breaches: defaultdict[Promise, list[str]] = defaultdict(list)
        self._lock = threading.Lock()

    def count(self, figure: str, amount: int = 1) -> None:
        with self._lock:
            self.figures[figure] += amount

    def breach(self, promise: Promise, evidence: str) -> None:
        with self._lock:
            self.breaches[promise].append(evidence)

    def secret(self, what: str, value: str) -> str:
        self.secrets[value] = what
        return value
