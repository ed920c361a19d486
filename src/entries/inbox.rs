//! Drains the inbox that `restante.dead_letter` appends to. Its rows are acknowledged, so none is refused.

use sqlx::{AssertSqlSafe, PgPool};

use super::{EntryId, Failure, Report, read, store::store};
use crate::{Result, Time, db::Db, text};

/// The source of a row that names no usable one.
pub const NO_SOURCE: &str = "(unknown)";

#[derive(sqlx::FromRow)]
struct Row {
    id: i64,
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

/// The common table `batch`: the ids of the first rows, up to 2,000 and 16 MiB.
fn batch(locking: &str) -> String {
    format!(
        "first as materialized (
             select id, (select sum(size) from unnest(array[
                            octet_length(body), octet_length(error), octet_length(stack), octet_length(context),
                            octet_length(headers), octet_length(key), octet_length(event_type), octet_length(source),
                            octet_length(error_type), octet_length(content_type), 0]) size) as size
             from restante.inbox order by id limit 2000 {locking}),
         batch as (select id from (select id, sum(size) over (order by id) - size as before from first) sizes
                   where before < 16 << 20)"
    )
}

/// One batch of another database's inbox, with the rows' ids. They stay there.
pub(crate) async fn peek(pool: &PgPool) -> sqlx::Result<Vec<(i64, Report)>> {
    let read = format!(
        "with {} select * from restante.inbox where id = any(array(select id from batch)) order by id",
        batch("")
    );
    let rows: Vec<Row> = sqlx::query_as(AssertSqlSafe(read)).fetch_all(pool).await?;
    Ok(rows.into_iter().map(|row| (row.id, report(row))).collect())
}

/// Moves one batch from the inbox to the entries, and returns its size.
pub async fn drain(db: &Db) -> Result<u64> {
    if sqlx::query("select from restante.inbox limit 1").fetch_optional(db.pool()).await?.is_none() {
        return Ok(0);
    }
    let mut tx = db.begin().await?;
    let take = format!(
        "with {}, taken as (delete from restante.inbox where id = any(array(select id from batch)) returning *)
         select * from taken order by id",
        batch("for update skip locked")
    );
    let rows: Vec<Row> = sqlx::query_as(AssertSqlSafe(take)).fetch_all(tx.sql()).await?;
    if rows.is_empty() {
        return Ok(0);
    }
    let reports: Vec<_> = rows.into_iter().map(report).collect();
    store(&mut tx, &reports.iter().collect::<Vec<_>>()).await?.commit(db, tx).await?;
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
    if row.body.is_none() && row.retry_of.is_none() {
        faults.push("it has no payload and no body".into());
    }
    let report = Report {
        source,
        event_type: row.event_type,
        // With `retry_of` it needs no body, unless that matches nothing; then there is nothing to send.
        needs_a_person: row.body.is_none(),
        key: row.key.filter(|key| !key.is_empty()),
        body: row.body.map(Into::into),
        content_type: row.content_type,
        error: Failure { kind: row.error_type, message: row.error.unwrap_or_default(), stack: row.stack },
        headers,
        context: row.context,
        failed_at: Some(row.failed_at),
        priority: row.priority.unwrap_or(0),
        retry_of: row.retry_of,
        attempt: row.attempt,
        ..Report::default()
    };
    report.accepted(faults)
}
