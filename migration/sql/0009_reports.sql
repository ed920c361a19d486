-- The views for BI tools. Columns are only ever added to them, and none holds text from a payload or an error.

create view restante.report_entries as
select e.id, s.name as source, e.cause_id, e.status, e.attempts, e.priority, e.size, e.failed_at, e.received_at, e.changed_at
from restante.entry e join restante.source s on s.id = e.source_id;

create view restante.report_attempts as
select entry_id, number, operation_id, started_at, duration_ms, result from restante.attempt;

create view restante.report_causes as
select c.id, s.name as source, c.error_type, c.first_seen, c.last_seen,
       coalesce(sum(t.entries) filter (where t.status <> 'purged'), 0)::bigint as entries,
       coalesce(sum(t.entries) filter (where t.status not in ('resolved', 'purged')), 0)::bigint as unresolved
from restante.cause c join restante.source s on s.id = c.source_id left join restante.tally t on t.cause_id = c.id
group by c.id, s.name;

create view restante.report_days as
select a.day, s.name as source, a.failed, a.recovered, a.attempts, a.delivered, a.first_retries, a.waited_ms
from restante.activity_by_day a join restante.source s on s.id = a.source_id;

create view restante.report_exports as
select id, recipe, schedule, state, state = 'FAILED' and end_reason is not null as cancelled, rows, files, size,
       requested_at, started_at, ready_at, expires_at, ended_at,
       (select count(*) from restante.export_download d where d.export_id = e.id) as downloads
from restante.export e;
