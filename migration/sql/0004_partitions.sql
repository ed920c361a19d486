-- The partitions of entries. These functions run with their owner's rights, so that the server's role needs no DDL.

-- Partition `number` of each of the three partitioned tables holds the ids from `first_id` to `last_id`.
create table restante.partition (
    number   integer primary key,
    first_id bigint not null,
    last_id  bigint not null
);

create function restante.ensure_partition(id bigint) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    span constant bigint := 100000;
    n constant integer := id / span;
    parent text;
    child text;
begin
    if exists (select from restante.partition where number = n) then
        return;
    end if;
    insert into restante.partition values (n, n * span, (n + 1) * span - 1) on conflict do nothing;
    if not found then
        return;
    end if;
    -- Creating and then attaching waits for no reader, as CREATE ... PARTITION OF would.
    foreach parent in array array['entry', 'entry_content', 'attempt'] loop
        child := parent || '_' || n;
        execute format(
            'create table restante.%I (like restante.%I including all excluding indexes)
             with (toast_tuple_target = 8160, fillfactor = %s)',
            -- An update spares the indexes only if the row's next version fits on the same page.
            child, parent, case parent when 'entry' then 45 else 100 end);
        execute format(
            'alter table restante.%I attach partition restante.%I for values from (%s) to (%s)',
            parent, child, n * span, (n + 1) * span);
    end loop;
end $$;

-- Ids for new entries, in order, each with a partition to go to.
create function restante.reserve_ids(wanted integer) returns bigint[] language plpgsql as $$
declare
    ids constant bigint[] := array(select nextval('restante.entry_id') from generate_series(1, wanted));
    id bigint := ids[1];
begin
    if exists (select from restante.partition where first_id <= id and last_id >= ids[wanted]) then
        return ids;
    end if;
    while id is not null loop
        perform restante.ensure_partition(id);
        id := (select min(later) from unnest(ids) later
               where later > (select last_id from restante.partition where id between first_id and last_id));
    end loop;
    return ids;
end $$;

create function restante.payload_index_statement(n integer, how text) returns text language sql immutable
return format('create index %s entry_content_%s_payload on restante.entry_content_%2$s
               using gin (payload jsonb_path_ops) with (gin_pending_list_limit = 512)', how, n);

-- For a partition that takes no more entries, since writers to it wait meanwhile.
create function restante.index_partition(n integer) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    execute format('drop index if exists restante.entry_content_%s_payload', n);
    execute restante.payload_index_statement(n, '');
end $$;

create function restante.analyze_partition(n integer) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp set client_min_messages = error as $$
begin
    execute format('analyze (skip_locked) restante.entry_%s, restante.entry_content_%1$s', n);
    -- Autovacuum never analyzes a partitioned table itself.
    analyze (skip_locked) restante.entry (id, stage, status, source_id, cause_id);
end $$;

-- Returns how many entries it held.
create function restante.drop_partition(n integer) returns bigint
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    dropped bigint;
begin
    execute format(
        'with uncounted as (
             insert into restante.tally_change
             select source_id, cause_id, status, -count(*) from restante.entry_%s group by 1, 2, 3 returning entries)
         select coalesce(-sum(entries), 0) from uncounted', n) into dropped;
    execute format('drop table restante.entry_content_%s, restante.entry_%1$s, restante.attempt_%1$s', n);
    delete from restante.partition where number = n;
    return dropped;
end $$;

revoke execute on function restante.ensure_partition, restante.reserve_ids, restante.index_partition,
    restante.analyze_partition, restante.drop_partition from public;

select restante.ensure_partition(1);
