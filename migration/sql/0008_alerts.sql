-- Alerts, and the notifications that wait to be sent.

-- A row for as long as the rule's condition holds for the subject.
create table restante.alert (
    rule     text not null,
    subject  text not null,
    title    text not null,
    path     text not null,
    -- News is told once, and neither shown nor cleared.
    is_news  boolean not null,
    since    timestamptz not null default now(),
    seen_at  timestamptz not null default now(),
    fired_at timestamptz,
    -- Those who were told of it, and so are told when it clears.
    notified text[] not null default '{}',
    primary key (rule, subject)
) with (fillfactor = 50);

create table restante.notification (
    id         bigint generated always as identity primary key,
    notifier   text not null,
    kind       text not null,
    rule       text not null,
    subject    text not null,
    title      text not null,
    path       text not null,
    created_at timestamptz not null default now(),
    due_at     timestamptz not null default now(),
    attempts   integer not null default 0,
    error      text
);
