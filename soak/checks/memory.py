"""Memory and descriptors stay flat in the server that lives through the whole run."""

from collections.abc import Sequence

from ..record import Record
from ..rig import ELDER

CEILING_MIB = 512
# Without a leak, the floor wanders by some 20 MiB with this server's share of the work.
GROWTH_MIB = 32
GROWTH_DESCRIPTORS = 16

# About three minutes' worth. In a shorter run, pools and caches are still filling.
FEWEST_SAMPLES = 360


def check(record: Record) -> None:
    if not record.usage:
        print("Memory was not measured: this system has no /proc.")
        return
    peak = max(usage.mib for usage in record.usage)
    record.count("memory: MiB at most, in either server", round(peak))
    if peak > CEILING_MIB:
        record.breach("flat memory", f"a server took {peak:.0f} MiB")
    elder = [usage for usage in record.usage if usage.server == ELDER]
    if len(elder) < FEWEST_SAMPLES:
        print("This run is too short to show a leak, so memory was only held to a ceiling.")
        return
    compare(record, "MiB", [usage.mib for usage in elder], GROWTH_MIB)
    compare(record, "descriptors", [usage.descriptors for usage in elder], GROWTH_DESCRIPTORS)


def compare(record: Record, unit: str, samples: Sequence[float], allowed: int) -> None:
    """The first quarter of the run is for warming up."""
    quarter = len(samples) // 4
    early, late = floor(samples[quarter : 2 * quarter]), floor(samples[-quarter:])
    record.count(f"memory: {unit} at rest in the second quarter", early)
    record.count(f"memory: {unit} at rest in the last quarter", late)
    if late > early + allowed:
        record.breach("flat memory", f"{ELDER} grew from {early} to {late} {unit}")


def floor(samples: Sequence[float]) -> int:
    """The lower quartile. Packages under way make peaks, but only a leak raises the floor."""
    return round(sorted(samples)[len(samples) // 4])
