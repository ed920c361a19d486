//! All that is known about one entry.

use bytes::Bytes;
use serde::Serialize;
use serde_json::value::RawValue;
use sqlx::AssertSqlSafe;

use super::{
    AttemptResult, EntryId, Failure, OperationId, Report,
    query::{ERROR, ERROR_TYPE},
    search::{self, Summary},
};
use crate::{
    Error, Result, Time,
    actor::{Actor, Permission},
    audit::Event,
    db::{Db, Tx},
    destinations::Header,
};

/// An entry shows no more than its latest this many attempts.
const MOST_ATTEMPTS: i64 = 200;

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct Entry {
    #[serde(flatten)]
    pub summary: Summary,
    pub key: Option<String>,
    pub content_type: Option<String>,
    pub priority: i32,
    /// If so, it is not sent until the source is resumed.
    pub source_is_paused: bool,
    #[schema(value_type = String, format = DateTime)]
    pub received_at: Time,
    /// The error that it arrived with, if it has since failed again with another.
    pub first_error: Option<Failure>,
    /// With credentials masked.
    pub headers: Vec<Header>,
    #[schema(value_type = Option<Object>)]
    pub context: Option<Box<RawValue>>,
    /// Whether it has no body, which is not the same as an empty one.
    pub is_tombstone: bool,
    /// The entry that this is an edited copy of, and the copies made of this one.
    pub edit_of: Option<EntryId>,
    pub edits: Vec<EntryId>,
    pub attempt_log: Vec<AttemptRecord>,
    pub actions: Vec<ActionRecord>,
}

#[derive(Clone, Debug, Serialize, sqlx::FromRow, utoipa::ToSchema)]
pub struct AttemptRecord {
    pub number: i32,
    /// `schedule` or `operation`.
    pub trigger: String,
    pub operation: Option<OperationId>,
    #[schema(value_type = String, format = DateTime)]
    pub started_at: Time,
    pub duration_ms: i32,
    pub result: AttemptResult,
    /// The start of the destination's reply.
    pub reply: String,
}

/// An operation that acted on the entry.
#[derive(Clone, Debug, Serialize, sqlx::FromRow, utoipa::ToSchema)]
pub struct ActionRecord {
    pub operation: OperationId,
    pub action: String,
    pub actor: String,
    pub reason: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub at: Time,
}

pub struct Body {
    /// Absent for a tombstone.
    pub bytes: Option<Bytes>,
    pub content_type: Option<String>,
}

#[derive(sqlx::FromRow)]
struct Content {
    key: Option<String>,
    event_type: Option<String>,
    content_type: Option<String>,
    source: String,
    paused: bool,
    priority: i32,
    received_at: Time,
    #[sqlx(flatten)]
    error: Failure,
    first_error_type: Option<String>,
    first_error: String,
    headers: Option<String>,
    envelope: Option<String>,
    context: Option<String>,
    is_tombstone: bool,
    edit_of: Option<EntryId>,
    edits: Vec<EntryId>,
}

fn missing(id: EntryId) -> Error {
    Error::NotFound(format!("entry {id}"))
}

async fn content(db: impl sqlx::PgExecutor<'_>, id: EntryId) -> Result<Content> {
    let sql = format!(
        "select c.key, c.event_type, c.content_type, s.name as source, s.paused, e.priority, e.received_at, c.stack, c.headers, c.envelope,
                {ERROR} as error, {ERROR_TYPE} as error_type, c.error as first_error, c.error_type as first_error_type,
                c.context::text, c.body is null as is_tombstone, c.edit_of,
                array(select id from restante.entry_content where edit_of = $1 and id > $1 order by id) as edits
         from restante.entry e join restante.entry_content c using (id) join restante.source s on s.id = e.source_id
         where e.id = $1"
    );
    sqlx::query_as(AssertSqlSafe(sql)).bind(id).fetch_optional(db).await?.ok_or_else(|| missing(id))
}

pub async fn get(db: &Db, actor: &Actor, id: EntryId) -> Result<Entry> {
    actor.require(Permission::ReadEntries)?;
    let summary = search::summaries(db, &[id], &[]).await?.pop().ok_or_else(|| missing(id))?;
    let content = content(db.pool(), id).await?;
    let attempt_log = sqlx::query_as(
        "select * from (
             select *, operation_id as operation, case when operation_id is null then 'schedule' else 'operation' end as trigger
             from restante.attempt where entry_id = $1 order by number desc limit $2) latest
         order by number",
    );
    let actions = sqlx::query_as(
        "select o.id as operation, o.action, o.actor, o.reason, b.acted_at as at
         from restante.operation_batch b join restante.operation o on o.id = b.operation_id
         where b.last_id >= $1 and b.first_id <= $1 and $1 = any(b.acted) order by b.acted_at",
    );
    let is_first = content.first_error == content.error.message && content.first_error_type == content.error.kind;
    Ok(Entry {
        summary: Summary { error: content.error, event_type: content.event_type, ..summary },
        key: content.key,
        content_type: content.content_type,
        priority: content.priority,
        source_is_paused: content.paused,
        received_at: content.received_at,
        first_error: (!is_first).then_some(Failure {
            kind: content.first_error_type,
            message: content.first_error,
            stack: None,
        }),
        headers: Header::decode(content.headers.as_deref())?.into_iter().map(Header::masked).collect(),
        context: content.context.map(RawValue::from_string).transpose()?,
        is_tombstone: content.is_tombstone,
        edit_of: content.edit_of,
        edits: content.edits,
        attempt_log: attempt_log.bind(id).bind(MOST_ATTEMPTS).fetch_all(db.pool()).await?,
        actions: actions.bind(id).fetch_all(db.pool()).await?,
    })
}

/// The original bytes. Reading them is audited.
pub async fn body(db: &Db, actor: &Actor, id: EntryId) -> Result<Body> {
    actor.require(Permission::ReadEntries)?;
    let query = sqlx::query_as("select body, content_type from restante.entry_content where id = $1").bind(id);
    let (bytes, content_type): (Option<Vec<u8>>, _) =
        query.fetch_optional(db.pool()).await?.ok_or_else(|| missing(id))?;
    Event::new(actor, "entry.view", format!("entry {id}")).record_once(db.orm()).await?;
    Ok(Body { bytes: bytes.map(Bytes::from), content_type })
}

/// The report of a copy of the entry with another body. It has no key, because it is not the same event.
pub(crate) async fn copy_with_body(tx: &mut Tx, id: EntryId, body: Bytes) -> Result<Report> {
    let Content { source, event_type, content_type, error, headers, envelope, context, priority, .. } =
        content(tx.sql(), id).await?;
    let headers = Header::decode(headers.as_deref())?;
    let (body, edit_of) = (Some(body), Some(id));
    Ok(Report {
        source,
        event_type,
        content_type,
        error,
        headers,
        envelope,
        context,
        priority,
        body,
        edit_of,
        needs_a_person: true,
        ..Report::default()
    })
}
