-- People, tokens, sessions, the audit log and the scheduler's own state.

-- A user and a token are both accounts, so that one id names whoever acted.
create table restante.account (
    id           bigint generated always as identity primary key,
    kind         text not null check (kind in ('user', 'token')),
    name         text not null,
    folded_name  text not null,
    roles        text[] not null,
    sources      text[] not null default '{}',
    -- argon2id for a user, SHA-256 for a token. Null while a user has yet to choose a password.
    secret_hash  text,
    created_at   timestamptz not null default now(),
    last_used_at timestamptz,
    expires_at   timestamptz,
    -- When it last lost a role. Download links that it made before then no longer work.
    demoted_at   timestamptz,
    -- Whatever it changed was committed before this, so a replica that has replayed so far may serve it.
    wrote_until  timestamptz,
    disabled_at  timestamptz
);
create unique index account_name on restante.account (kind, folded_name) where disabled_at is null;
create unique index account_token on restante.account (secret_hash) where kind = 'token';

-- A one-time link that sets a user's password or, with no account, creates the first admin.
create table restante.account_link (
    secret_hash text primary key,
    account_id  bigint references restante.account,
    expires_at  timestamptz not null,
    -- It works only while this account is an admin. Null for the command line.
    maker_id    bigint references restante.account
);

-- A session is worth something only while its login is here, so ending one never races with saving the other.
create table restante.login (
    secret_hash text primary key,
    account_id  bigint not null references restante.account,
    started_at  timestamptz not null default now(),
    seen_at     timestamptz not null default now()
);

-- A browser that has given an account's password before.
create table restante.known_browser (
    secret_hash text not null,
    account_id  bigint not null references restante.account,
    seen_at     timestamptz not null default now(),
    primary key (secret_hash, account_id)
);

-- Recent tries at a password that were wrong or are still being checked.
create table restante.guess (
    name_hash text not null,
    origin    text not null,
    at        timestamptz not null default now()
);
create index on restante.guess (name_hash);
create index on restante.guess (origin);

-- The layout that tower-sessions expects.
create table restante.session (
    id          text primary key,
    data        bytea not null,
    expiry_date timestamptz not null
);

create table restante.audit (
    id      bigint generated always as identity primary key,
    at      timestamptz not null default now(),
    actor   text not null,
    address text,
    action  text not null,
    target  text not null,
    reason  text,
    detail  jsonb not null
);

create index on restante.audit (lower(target), id);

create function restante.refuse() returns trigger language plpgsql as $$
begin
    raise exception '% on %.% is refused: these rows are a record', tg_op, tg_table_schema, tg_table_name;
end $$;

create trigger audit_is_a_record before update or delete or truncate on restante.audit
    for each statement execute function restante.refuse();

create table restante.duty (
    name         text primary key,
    succeeded_at timestamptz,
    error        text,
    -- With no success by then, it has stalled.
    expected_by  timestamptz not null
);

-- Written on the primary and read on a replica, to learn how far that has replayed.
create table restante.heartbeat (at timestamptz not null);
insert into restante.heartbeat values ('epoch');
