-- Counts and activity. Writers only append changes, so they never wait for one another; a duty folds the
-- changes in, and readers use the views, which add up both.

create table restante.tally_folded (
    source_id bigint not null,
    cause_id  bigint not null,
    status    text collate "C" not null,
    entries   bigint not null,
    primary key (cause_id, status)
) with (fillfactor = 50);

create table restante.tally_change (like restante.tally_folded);

create view restante.tally as
select source_id, cause_id, status, restante.stage(status) as stage, sum(entries)::bigint as entries
from (select * from restante.tally_folded union all select * from restante.tally_change) tally
group by source_id, cause_id, status
having sum(entries) <> 0;

create function restante.count_entries() returns trigger language plpgsql as $$
begin
    if tg_op = 'INSERT' then
        insert into restante.tally_change select source_id, cause_id, status, count(*) from added group by 1, 2, 3;
    elsif tg_op = 'DELETE' then
        insert into restante.tally_change select source_id, cause_id, status, -count(*) from removed group by 1, 2, 3;
    else
        insert into restante.tally_change
        select source_id, cause_id, status, sum(entries)
        from (select source_id, cause_id, status, 1 as entries from added
              union all select source_id, cause_id, status, -1 from removed) change
        group by 1, 2, 3 having sum(entries) <> 0;
    end if;
    return null;
end $$;

create trigger count_inserts after insert on restante.entry referencing new table as added
    for each statement execute function restante.count_entries();
create trigger count_updates after update on restante.entry referencing old table as removed new table as added
    for each statement execute function restante.count_entries();
create trigger count_deletes after delete on restante.entry referencing old table as removed
    for each statement execute function restante.count_entries();

-- Activity is kept in buckets of several widths, so that a chart of any period reads few rows.
create table restante.activity_span (
    seconds integer primary key,
    kept    interval not null
);
insert into restante.activity_span values (60, '6 hours'), (900, '3 days'), (7200, '400 days');

create table restante.activity_change (
    cause_id      bigint not null,
    at            timestamptz not null,
    failed        bigint not null,
    recovered     bigint not null,
    attempts      bigint not null,
    delivered     bigint not null,
    first_retries bigint not null,
    -- From arrival to first retry, summed over `first_retries`.
    waited_ms     bigint not null
);

create table restante.activity_folded (
    seconds integer not null,
    like restante.activity_change,
    primary key (seconds, at, cause_id)
) with (fillfactor = 70);

-- Kept for ever, by source, so that totals never fall when entries and causes are removed.
create table restante.activity_by_day (
    source_id     bigint not null,
    day           date not null,
    failed        bigint not null,
    recovered     bigint not null,
    attempts      bigint not null,
    delivered     bigint not null,
    first_retries bigint not null,
    waited_ms     bigint not null,
    primary key (source_id, day)
) with (fillfactor = 70);

create view restante.activity as
select * from restante.activity_folded
union all
select seconds, cause_id, date_bin(seconds * interval '1 second', at, 'epoch'),
       failed, recovered, attempts, delivered, first_retries, waited_ms
from restante.activity_change, restante.activity_span;
