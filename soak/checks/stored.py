"""Reads the entries as they ended up."""

from dataclasses import dataclass

from ..rig.postgres import Postgres

ENTRIES = """
    with acted as (
        select id, array_agg(distinct action) as actions
        from (select unnest(b.acted) as id, action
              from restante.operation_batch b join restante.operation o on o.id = b.operation_id) a
        group by id)
    select e.id, s.name as source, e.status, e.attempts, (c.context ->> 'serial')::bigint as serial,
           encode(sha256(c.body), 'hex') as sha256, coalesce(actions, '{}') as actions
    from restante.entry e join restante.source s on s.id = e.source_id
    left join restante.entry_content c on c.id = e.id left join acted on acted.id = e.id
    order by e.id"""


@dataclass(frozen=True)
class Entry:
    id: int
    source: str
    status: str
    attempts: int
    serial: int
    sha256: str
    # Of the operations that acted on it.
    actions: list[str]


def entries(postgres: Postgres) -> dict[int, Entry]:
    return {row["id"]: Entry(**row) for row in postgres.rows(ENTRIES)}
