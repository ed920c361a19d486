-- Sources, causes, entries, the retry schedule and attempts.

create table restante.source (
    id                 bigint generated always as identity primary key,
    name               text not null,
    folded_name        text not null unique,
    -- Published from the configuration, without secrets. Null where there is no destination.
    destination        text,
    target             text,
    policy             jsonb,
    paused             boolean not null default false,
    -- The destination's health: tries since it last gave a real answer, and when to probe it.
    answered_at        timestamptz,
    unanswered         integer not null default 0,
    down_since         timestamptz,
    probe_at           timestamptz,
    trouble            text,
    -- The token bucket behind `rate`.
    tokens             double precision not null default 1,
    tokens_at          timestamptz not null default now()
);

create table restante.cause (
    id          bigint generated always as identity primary key,
    source_id   bigint not null references restante.source,
    fingerprint bytea not null,
    error_type  text not null,
    pattern     text not null,
    -- A general cause takes every error that differs from it only where its pattern has `*`.
    general     boolean not null,
    note        text,
    created_at  timestamptz not null default now(),
    first_seen  timestamptz,
    last_seen   timestamptz,
    unique (fingerprint)
);
create index on restante.cause (source_id);

create sequence restante.entry_id;

create function restante.stage(status text) returns text language sql immutable
return case when status in ('dead', 'waiting', 'retrying') then 'open' else status end;

-- What changes. It has no foreign keys, which would cost a lookup for each row of a flood.
create table restante.entry (
    id          bigint primary key,
    source_id   bigint not null,
    cause_id    bigint not null,
    failed_at   timestamptz not null,
    received_at timestamptz not null default now(),
    changed_at  timestamptz not null default now(),
    attempts    integer not null default 0 check (attempts >= 0),
    priority    integer not null,
    size        integer not null,
    status      text collate "C" not null
        check (status in ('waiting', 'retrying', 'resent', 'dead', 'resolved', 'purged')),
    -- What is indexed in place of the status. It stays the same while an entry is being retried, so those updates
    -- touch no index.
    stage       text collate "C" not null generated always as (restante.stage(status)) stored,
    -- For a purged entry, what restoring it gives back.
    was_resolved boolean not null default false,
    digest      bytea not null,
    -- Set when the entry has failed again with another error.
    later_error_type text,
    later_error      text
) partition by range (id);
create index on restante.entry (stage, source_id, cause_id);
create index on restante.entry (source_id, failed_at) where stage in ('open', 'resent');

-- What never changes. A null body is a tombstone.
create table restante.entry_content (
    id           bigint primary key,
    edit_of      bigint,
    textual      boolean not null,
    identity     bytea,
    event_type   text,
    key          text,
    content_type text,
    error_type   text,
    error        text not null,
    header_index jsonb,
    context      jsonb,
    payload      jsonb,
    headers      text,
    -- For a message from a broker, what a replay to it needs, as JSON.
    envelope     text,
    stack        text,
    body         bytea
) partition by range (id);
create index on restante.entry_content (edit_of) where edit_of is not null;

create table restante.attempt (
    entry_id     bigint not null,
    operation_id bigint,
    started_at   timestamptz not null,
    number       integer not null,
    duration_ms  integer not null,
    result       text not null check (result in ('delivered', 'resent', 'failed', 'rejected', 'lapsed')),
    reply        text not null,
    primary key (entry_id, number)
) partition by range (entry_id);

-- A unique key on a partitioned table must hold the partition key, so identities live apart.
create table restante.entry_identity (
    identity bytea primary key,
    entry_id bigint not null
);

-- One row for each `waiting` or `retrying` entry. It is later (`due_at`), leased (`lease_id`), or else due.
create table restante.schedule (
    entry_id     bigint primary key,
    source_id    bigint not null,
    failed_at    timestamptz not null,
    due_at       timestamptz,
    lease_id     bigint,
    claimed_at   timestamptz,
    -- When the destination was last unavailable for this entry.
    deferred_at  timestamptz,
    operation_id bigint,
    priority     integer not null,
    lapses       integer not null default 0,
    urgent       boolean not null default false,
    -- The status that an operation took the entry from.
    prior        text,
    -- A failure that the consumer reported while the attempt was under way.
    reported     text,
    check (due_at is null or lease_id is null)
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, autovacuum_vacuum_cost_delay = 0);
create index on restante.schedule (source_id, urgent desc, priority desc, failed_at, entry_id)
    where due_at is null and lease_id is null;
create index on restante.schedule (source_id, due_at) where due_at is not null;
create index on restante.schedule (lease_id) where lease_id is not null;
create index on restante.schedule (operation_id) where operation_id is not null;

-- One worker's hold on some of a source's entries and on `slots` of its concurrency.
create table restante.lease (
    id         bigint primary key,
    source_id  bigint not null references restante.source,
    slots      integer not null,
    expires_at timestamptz not null
);

do $$
begin
    alter table restante.entry_content
        alter payload set compression lz4, alter body set compression lz4, alter stack set compression lz4;
exception when feature_not_supported then
    -- This server was built without lz4, and compresses with pglz.
end $$;
