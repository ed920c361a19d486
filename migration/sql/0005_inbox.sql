-- Reporting from SQL. The function only appends, so it works while no server runs.
-- `restante inbox-sql` prints this file too, for other databases, where it may be run more than once.

create table if not exists restante.inbox (
    id           bigint generated always as identity primary key,
    failed_at    timestamptz not null default clock_timestamp(),
    source       text,
    body         bytea,
    content_type text,
    event_type   text,
    key          text,
    error        text,
    error_type   text,
    stack        text,
    headers      text,
    context      text,
    priority     integer,
    retry_of     bigint,
    attempt      integer
);

-- `payload` is `anycompatible` so that a literal, text, json and jsonb are all taken, and text is kept as it came.
create or replace function restante.dead_letter(
    source       text,
    payload      anycompatible default null::text,
    error        text default null,
    event_type   text default null,
    key          text default null,
    error_type   text default null,
    stack        text default null,
    headers      jsonb default null,
    context      jsonb default null,
    priority     integer default 0,
    retry_of     bigint default null,
    attempt      integer default null,
    body         bytea default null,
    content_type text default null
) returns void language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    if pg_typeof(payload) not in ('text', 'character varying', 'json', 'jsonb') then
        raise exception 'payload is %, but must be text, json or jsonb', pg_typeof(payload)
            using errcode = 'datatype_mismatch', hint = 'Pass bytes as body, and a row through to_jsonb().';
    end if;
    if payload is not null and body is not null then
        raise exception 'give payload or body, not both' using errcode = 'invalid_parameter_value';
    end if;
    -- The server holds a row several times over in memory, and one that it cannot hold would block the rest.
    if coalesce(octet_length(body), 0)::bigint + octet_length(concat(
        source, payload, error, event_type, key, error_type, stack, headers, context, content_type)) > 64 << 20
    then
        raise exception 'the report is over the limit of 64 MiB' using errcode = 'program_limit_exceeded';
    end if;
    insert into restante.inbox
        (source, body, content_type, event_type, key, error, error_type, stack, headers, context, priority,
         retry_of, attempt)
    values
        (source, coalesce(body, convert_to(payload::text, 'UTF8')), content_type, event_type, key, error, error_type,
         stack, headers::text, context::text, priority, retry_of, attempt);
end $$;

revoke execute on function restante.dead_letter from public;
