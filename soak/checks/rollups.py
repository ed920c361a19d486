"""The rollups equal a recount."""

from ..rig import Rig

TALLY = """
    select cause_id, status, t.entries as rollup, r.entries as recount
    from restante.tally t
    full join (select source_id, cause_id, status, count(*) as entries from restante.entry group by 1, 2, 3) r
        using (source_id, cause_id, status)"""

ACTIVITY = """
    with rollup as (
        select source_id, seconds, sum(failed) as failed, sum(attempts) as attempts, sum(delivered) as delivered
        from restante.activity a join restante.cause c on c.id = a.cause_id group by 1, 2),
    recount as (
        select source_id, count(distinct e.id) as failed, count(a.number) as attempts,
               count(*) filter (where result = 'delivered') as delivered
        from restante.entry e left join restante.attempt a on a.entry_id = e.id group by 1)
    select s.name as source, seconds, to_jsonb(rollup) as rollup, to_jsonb(recount) as recount
    from recount join restante.source s on s.id = source_id cross join restante.activity_span
    left join rollup using (source_id, seconds)"""


def check(rig: Rig) -> None:
    record = rig.record

    def compare(what: str, rollup: int | None, recount: int | None) -> None:
        record.count("rollups: figures recounted")
        if rollup != recount:
            record.breach("rollups", f"{what}: the rollup has {rollup}, and a recount {recount}")

    for row in rig.postgres.rows(TALLY):
        compare(f"{row['status']} entries of cause {row['cause_id']}", row["rollup"], row["recount"])
    for row in rig.postgres.rows(ACTIVITY):
        # Erased entries stay in the charts.
        if row["source"] == "manual":
            row["recount"]["failed"] += list(record.expected.values()).count("erased")
        # An order that fails again is counted again, and no row says how often that was.
        for figure in ["attempts", "delivered"] + ([] if row["source"] == "orders" else ["failed"]):
            what = f"`{figure}` of {row['source']} in buckets of {row['seconds']} s"
            compare(what, (row["rollup"] or {}).get(figure), row["recount"][figure])
