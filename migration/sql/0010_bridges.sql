-- Inbound bridges.

create table restante.bridge (
    name    text primary key,
    taken   bigint not null default 0,
    -- Why it is not draining, and when a process last said how it is.
    error   text,
    seen_at timestamptz not null default now()
);

-- The messages that were stored lately, so that one that comes again because its acknowledgement was lost is dropped.
create table restante.bridge_receipt (
    hash bytea primary key,
    at   timestamptz not null default now()
);
create index on restante.bridge_receipt using brin (at);
