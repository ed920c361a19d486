-- Exports: the record, who asked, links, downloads, and the objects that exist in stores.

create table restante.export (
    id           bigint generated always as identity primary key,
    state        text not null check (state in ('PENDING', 'RUNNING', 'READY', 'EXPIRED', 'FAILED')),
    recipe       text not null,
    title        text not null,
    params       jsonb not null,
    formats      text[] not null,
    subject      text not null,
    -- Equal requests have equal hashes.
    request_hash text not null,
    -- The schedule that asked for it, with that schedule's own store and lifetime, if it has them. Once it is READY,
    -- `store` is the name of the one that it went to.
    schedule     text,
    store        text,
    ttl_ms       bigint,
    requested_at timestamptz not null default now(),

    tries        integer not null default 0,
    lease        bigint,
    lease_until  timestamptz,
    started_at   timestamptz,
    phase        text,
    rows         bigint not null default 0,
    files        bigint not null default 0,
    bytes        bigint not null default 0,

    recipe_hash  text,
    snapshot_at  timestamptz,
    snapshot_ms  bigint,
    contents     jsonb,
    size         bigint,
    sha256       text,
    object_key   text,
    location     text,
    ready_at     timestamptz,
    expires_at   timestamptz,

    -- Why it failed, or why its deletion is overdue.
    error        text,
    -- Who cancelled it, or deleted it early.
    end_reason   text,
    ended_at     timestamptz,
    check (state not in ('READY', 'EXPIRED')
           or num_nulls(size, sha256, object_key, location, ready_at, expires_at) = 0),
    check ((state in ('EXPIRED', 'FAILED')) = (ended_at is not null))
);
create unique index export_in_flight on restante.export (request_hash) where state in ('PENDING', 'RUNNING');
create index on restante.export (expires_at) where state = 'READY';
create index on restante.export (state, id);
create index on restante.export (ready_at);
create index on restante.export (ended_at) where state = 'FAILED';

create function restante.export_moves_forward() returns trigger language plpgsql as $$
declare
    loose constant text[] := array['state', 'expires_at', 'error', 'end_reason', 'ended_at'];
begin
    if (old.state, new.state) not in (
        ('PENDING', 'PENDING'), ('PENDING', 'RUNNING'), ('PENDING', 'FAILED'),
        ('RUNNING', 'RUNNING'), ('RUNNING', 'PENDING'), ('RUNNING', 'READY'), ('RUNNING', 'FAILED'),
        ('READY', 'READY'), ('READY', 'EXPIRED'))
    then
        raise exception 'export % cannot go from % to %', old.id, old.state, new.state;
    end if;
    if (old.id, old.recipe, old.params, old.subject, old.requested_at)
            is distinct from (new.id, new.recipe, new.params, new.subject, new.requested_at)
        or old.state = 'READY' and (new.expires_at > old.expires_at or to_jsonb(old) - loose <> to_jsonb(new) - loose)
    then
        raise exception 'the record of export % cannot be rewritten', old.id;
    end if;
    return new;
end $$;

create trigger export_moves_forward before update on restante.export
    for each row execute function restante.export_moves_forward();
create trigger export_is_a_record before delete or truncate on restante.export
    for each statement execute function restante.refuse();

create table restante.export_request (
    id         bigint generated always as identity primary key,
    export_id  bigint not null references restante.export,
    account_id bigint references restante.account,
    requester  text not null,
    reason     text not null,
    at         timestamptz not null default now()
);
create index on restante.export_request (export_id);
create index on restante.export_request (account_id, export_id);
create trigger request_is_a_record before update or delete or truncate on restante.export_request
    for each statement execute function restante.refuse();

-- An object that a try has begun to write. The row goes when the object is READY or seen to be gone.
create table restante.export_upload (
    object_key text primary key,
    location   text not null,
    export_id  bigint not null references restante.export,
    lease      bigint not null
);

create table restante.export_link (
    id          bigint generated always as identity primary key,
    export_id   bigint not null references restante.export,
    secret_hash text not null unique,
    account_id  bigint references restante.account,
    maker       text not null,
    created_at  timestamptz not null default now(),
    expires_at  timestamptz not null,
    revoked_at  timestamptz
);
create index on restante.export_link (export_id);

create table restante.export_download (
    id         bigint generated always as identity primary key,
    export_id  bigint not null references restante.export,
    link_id    bigint references restante.export_link,
    -- The account that downloaded, or that made the link.
    actor      text not null,
    address    text,
    started_at timestamptz not null default now(),
    first_byte bigint not null,
    asked      bigint not null,
    sent       bigint not null default 0
);
create index on restante.export_download (export_id);
create trigger download_is_a_record
    before update of id, export_id, link_id, actor, address, started_at, first_byte, asked or delete or truncate
    on restante.export_download for each statement execute function restante.refuse();
create trigger download_only_grows before update on restante.export_download
    for each row when (new.sent < old.sent) execute function restante.refuse();

-- A run covers the entries after `covered_id`, or the time from `covered_until`, up to its own `run_` bounds.
-- Those become the covered ones when its export is READY.
create table restante.export_schedule (
    name          text primary key,
    cron          text not null,
    next_at       timestamptz not null,
    covered_id    bigint not null default 0,
    covered_until timestamptz not null default 'epoch',
    export_id     bigint references restante.export,
    run_id        bigint,
    run_until     timestamptz
);
