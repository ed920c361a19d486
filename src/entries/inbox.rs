//! Drains the inbox that `restante.dead_letter` appends to. Its rows are acknowledged, so none is refused.

use super::{EntryId, Failure, MAX_BODY, Report, json, read, store::store};
use crate::{
    Result, Time,
    db::{Db, Topic},
    text,
};

/// The source of a row that names no usable one.
pub const NO_SOURCE: &str = "(unknown)";

#[derive(sqlx::FromRow)]
struct Row {
    failed_at: Time,
    source: Option<String>,
    body: Option<Vec<u8>>,
    content_type: Option<String>,
    event_type: Option<String>,
    key: Option<String>,
    error: Option<String>,
    error_type: Option<String>,
    stack: Option<String>,
    headers: Option<String>,
    context: Option<String>,
    priority: Option<i32>,
    retry_of: Option<EntryId>,
    attempt: Option<i32>,
}

/// Moves one batch from the inbox to the entries, and returns its size.
pub async fn drain(db: &Db) -> Result<u64> {
    if sqlx::query("select from restante.inbox limit 1").fetch_optional(db.pool()).await?.is_none() {
        return Ok(0);
    }
    let mut tx = db.begin().await?;
    let rows: Vec<Row> = sqlx::query_as(
        "with locked as materialized (
             select id, coalesce(octet_length(body), 0)::bigint + coalesce(octet_length(error), 0)
                        + coalesce(octet_length(stack), 0) as size
             from restante.inbox order by id limit 2000 for update skip locked),
         fitting as (select id, sum(size) over (order by id) - size as before from locked),
         taken as (delete from restante.inbox where id = any(array(select id from fitting where before < 16 << 20)) returning *)
         select * from taken order by id",
    )
    .fetch_all(tx.sql())
    .await?;
    if rows.is_empty() {
        return Ok(0);
    }
    let reports: Vec<_> = rows.into_iter().map(report).collect();
    let stored = store(&mut tx, &reports.iter().collect::<Vec<_>>()).await?;
    tx.commit().await?;
    if stored.is_pressing {
        db.wake(Topic::Deliveries).await;
    }
    Ok(reports.len() as u64)
}

fn report(row: Row) -> Report {
    let mut faults = Vec::new();
    let given_source = row.source.unwrap_or_default();
    let source = text::name("the source", &given_source).unwrap_or_else(|error| {
        faults.push(format!("{error} (\"{}\")", text::start(&given_source, 1000)));
        NO_SOURCE.into()
    });
    let headers = read::headers(row.headers.as_deref().unwrap_or("null")).unwrap_or_else(|error| {
        faults.push(format!("the headers were dropped: {error}"));
        Vec::new()
    });
    match &row.body {
        Some(body) if body.len() > MAX_BODY => faults.push("the body is over the limit of 16 MiB".into()),
        None if row.retry_of.is_none() => faults.push("it has no payload and no body".into()),
        _ => {}
    }
    let is_json = || row.body.as_deref().and_then(|body| str::from_utf8(body).ok()).is_some_and(json::is_valid);
    let content_type = row.content_type.or_else(|| is_json().then(|| "application/json".into()));
    let mut error = Failure { kind: row.error_type, message: row.error.unwrap_or_default(), stack: row.stack };
    if !faults.is_empty() {
        let message = format!("{}\nThe reported error: {}", faults.join("; "), error.headline());
        error = Failure { kind: Some("UnusableReport".into()), message, ..error };
    }
    Report {
        source,
        event_type: row.event_type,
        key: row.key.filter(|key| !key.is_empty()),
        body: row.body.map(Into::into),
        content_type,
        error,
        headers,
        context: row.context,
        failed_at: Some(row.failed_at),
        priority: row.priority.unwrap_or(0),
        retry_of: row.retry_of,
        attempt: row.attempt,
        needs_a_person: !faults.is_empty(),
        edit_of: None,
    }
}
