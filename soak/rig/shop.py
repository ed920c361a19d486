"""The rows and files that packages are made of."""

import random

from ..record import sha256
from .postgres import Postgres
from .store import Store

# The sizes of each customer's files in KiB. Above 5 MiB, a package is uploaded in several parts.
FILES = {1: [40], 2: [300, 20, 700], 3: [1500], 4: [60, 60], 5: [6000, 100], 6: [7000, 4000]}

SCHEMA = f"""
    create sequence trade;
    create table credit (trade bigint, customer integer);
    create table debit (like credit);
    create table document (customer integer, name text, sha256 text);
    create procedure trade(times integer) language plpgsql as $$
    begin
        for n in 1..times loop
            with made as (insert into credit select nextval('trade'), generate_series(1, {len(FILES)}) returning *)
            insert into debit select * from made;
            commit;
            perform pg_sleep(0.1);
        end loop;
    end $$;
    call trade(1);"""


def stock(postgres: Postgres, store: Store, dice: random.Random) -> None:
    documents = []
    for customer, sizes in FILES.items():
        for number, size in enumerate(sizes):
            name, content = f"{customer}-{number}.bin", dice.randbytes(size << 10)
            store.require("PUT", f"uploads/{name}", content)
            documents.append(f"({customer}, '{name}', '{sha256(content)}')")
    postgres.run(f"{SCHEMA} insert into document values {', '.join(documents)}")


def trade(postgres: Postgres) -> None:
    """For two seconds, writes rows to both tables in the same transactions."""
    postgres.attempt("call trade(20)")
