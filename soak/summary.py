"""Prints the figures, and each promise with what broke it."""

import itertools
import typing

from .record import Promise, Record

MOST_SHOWN = 8


def show(record: Record, is_checked: bool) -> None:
    figures = sorted((*name.split(": "), amount) for name, amount in record.figures.items())
    for heading, group in itertools.groupby(figures, key=lambda figure: figure[0]):
        print(heading)
        for _, name, amount in group:
            print(f"  {amount:>8,}  {name}")
    print()
    for promise in typing.get_args(Promise):
        breaches = record.breaches.get(promise, [])
        print(f"{'BREACHED' if breaches else 'ok' if is_checked else 'unchecked':>10}  {promise}")
        for evidence in breaches[:MOST_SHOWN]:
            print(f"{'':14}{evidence}")
        if len(breaches) > MOST_SHOWN:
            print(f"{'':14}and {len(breaches) - MOST_SHOWN:,} more")
