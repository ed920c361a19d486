-- Operations, and the sets of entries that their previews fixed.

create table restante.operation (
    id          bigint generated always as identity primary key,
    action      text not null check (action in ('retry', 'resolve', 'purge', 'restore', 'erase')),
    state       text not null check (state in ('draft', 'running', 'halted', 'done', 'cancelled')),
    filter      text not null,
    -- The statuses that it may act on.
    statuses    text[] not null,
    count       bigint not null,
    preview     jsonb not null,
    -- How many entries have been looked at, and how many of those were acted on.
    taken       bigint not null default 0,
    acted       bigint not null default 0,
    -- While above zero, no more than this many are taken until their outcomes have been judged.
    trial       bigint not null default 0,
    -- By how many the failures led the successes when the trial began.
    trial_lead  bigint not null default 0,
    rate        integer,
    paced_until timestamptz,
    reason      text,
    actor       text not null,
    created_at  timestamptz not null default now(),
    started_at  timestamptz,
    ended_at    timestamptz
);
create index on restante.operation (id) where state = 'running';

-- The set, a thousand ids to a row.
create table restante.operation_batch (
    operation_id bigint not null references restante.operation on delete cascade,
    -- How many of the set come before this batch.
    position     bigint not null,
    first_id     bigint not null,
    last_id      bigint not null,
    ids          bigint[] not null,
    acted        bigint[] not null default '{}',
    acted_at     timestamptz,
    primary key (operation_id, position)
);
create index on restante.operation_batch (last_id, first_id);

-- Appended by whoever settles attempts, who therefore never waits for the operation's row.
create table restante.operation_outcome (
    operation_id bigint not null,
    succeeded    bigint not null,
    failed       bigint not null,
    at           timestamptz not null default now()
);
create index on restante.operation_outcome (operation_id);
