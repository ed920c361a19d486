//! Lists the entries that match a filter, newest first, a page at a time.

use std::time::Duration;

use serde::Serialize;
use sqlx::AssertSqlSafe;

use super::{
    CauseId, EntryId, Failure, Status,
    columns::Column,
    query::{ERROR, ERROR_TYPE, Query},
    scan::Scan,
};
use crate::{
    Listing, Paging, Result, Time,
    actor::{Actor, Permission},
    db::Db,
    filter::Filter,
};

/// How long a search may look before it returns what it has, with a cursor to go on from.
pub const BUDGET: Duration = Duration::from_secs(2);
/// For a page that shows what it has at once, and goes on looking.
pub const AT_ONCE: Duration = Duration::from_millis(100);

#[derive(Clone, Debug, Serialize, sqlx::FromRow, utoipa::ToSchema)]
pub struct Summary {
    pub id: EntryId,
    pub source: String,
    pub event_type: Option<String>,
    pub status: Status,
    pub cause: CauseId,
    /// The latest that the consumer reported. A list gives the first 300 characters.
    #[sqlx(flatten)]
    pub error: Failure,
    pub attempts: i32,
    /// Absent if the source has no destination.
    pub max_attempts: Option<i64>,
    #[schema(value_type = String, format = DateTime)]
    pub failed_at: Time,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub next_retry_at: Option<Time>,
    /// Of the body, in bytes.
    pub size: i32,
    /// The start of the body, if that is text.
    #[serde(skip)]
    pub excerpt: Option<Vec<u8>>,
    /// For each payload path that was asked for, its values as a JSON array, cut at 200 characters.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<Option<String>>,
}

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct Found {
    #[serde(flatten)]
    pub listing: Listing<Summary>,
    /// Set if time ran out before the page was full: entries that arrived before this were not looked at.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub searched_back_to: Option<Time>,
}

#[derive(Clone, Debug)]
pub struct Search<'a> {
    pub filter: &'a Filter,
    pub paging: Paging,
    pub columns: &'a [Column],
    pub budget: Duration,
}

impl<'a> Search<'a> {
    pub fn new(filter: &'a Filter, paging: Paging) -> Self {
        Self { filter, paging, columns: &[], budget: BUDGET }
    }
}

pub async fn search(db: &Db, actor: &Actor, search: Search<'_>) -> Result<Found> {
    actor.require(Permission::ReadEntries)?;
    let limit = search.paging.limit()?;
    let query = Query::compile(db, search.filter).await?;
    let mut scan = Scan::new(db, &query, search.paging.before(), search.budget).await?;
    let ids = scan.ids(limit as usize + 1).await?;
    let mut page = Listing::cut(ids, limit, |id| id.0);
    let mut searched_back_to = None;
    if let (None, Some(id)) = (&page.next, scan.stopped_at()) {
        page.next = Some(id.to_string());
        let time =
            "select coalesce((select received_at from restante.entry where id >= $1 order by id limit 1), now())";
        searched_back_to = Some(sqlx::query_scalar(time).bind(id).fetch_one(db.pool()).await?);
    }
    let items = summaries(db, &page.items, search.columns).await?;
    Ok(Found { listing: Listing { items, next: page.next }, searched_back_to })
}

/// How many entries newer than `after` match, up to 1,000.
pub async fn count_newer(db: &Db, actor: &Actor, filter: &Filter, after: EntryId) -> Result<i64> {
    actor.require(Permission::ReadEntries)?;
    let query = Query::compile(db, filter).await?;
    let (mut scan, mut count) = (Scan::new(db, &query, i64::MAX, Duration::from_millis(200)).await?, 0);
    while count < 1000
        && scan.stopped_at().is_some_and(|id| id > after.0 + 1)
        && let Some(rows) =
            scan.next::<(i64,)>(|matches| format!("select count(*) {matches} and e.id > {after}")).await?
    {
        count += rows[0].0;
    }
    Ok(count.min(1000))
}

pub(crate) async fn summaries(db: &Db, ids: &[EntryId], columns: &[Column]) -> Result<Vec<Summary>> {
    let sql = format!(
        "select e.id, s.name as source, left(c.event_type, 200) as event_type, e.status, e.cause_id as cause,
                left({ERROR_TYPE}, 200) as error_type, left({ERROR}, 300) as error, e.attempts, e.failed_at, e.size,
                (s.policy #>> '{{retry,max_attempts}}')::bigint as max_attempts,
                case when e.status = 'waiting' then coalesce(d.due_at, now()) end as next_retry_at,
                case when c.textual then substring(c.body for 300) end as excerpt,
                array(select left(nullif(jsonb_path_query_array(c.payload, path::jsonpath, silent => true), '[]')::text, 200)
                      from unnest($2::text[]) path) as columns
         from restante.entry e
         join restante.entry_content c on c.id = e.id and c.id = any($1)
         join restante.source s on s.id = e.source_id
         left join restante.schedule d on d.entry_id = e.id and d.entry_id = any($1)
         where e.id = any($1) order by e.id desc"
    );
    Ok(sqlx::query_as(AssertSqlSafe(sql))
        .bind(ids)
        .bind(columns.iter().map(|column| &column.json_path).collect::<Vec<_>>())
        .fetch_all(db.pool())
        .await?)
}
