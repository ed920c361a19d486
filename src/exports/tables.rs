//! Streams one table's rows into a piece for each format, compressing on other threads as they come.

use std::{io::Write, path::Path, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use futures::TryStreamExt;
use serde::Serialize;
use serde_json::value::RawValue;
use sqlx::{
    AssertSqlSafe, FromRow, PgConnection, Row,
    postgres::{PgArguments, PgRow},
};
use tokio::{sync::mpsc, task::spawn_blocking};

use super::{
    Format,
    package::Job,
    piece::{Packing, Piece, PieceWriter, spool_failed},
    spreadsheet::Spreadsheet,
};
use crate::{
    Result, Time,
    destinations::Header,
    entries::{
        EntryId, Failure, Status,
        query::{ERROR, ERROR_TYPE, Query},
    },
};

const CHUNK: usize = 256 << 10;
const LONG_ROW: usize = 4096;

pub(super) struct Table {
    pub name: String,
    pub sql: String,
    pub arguments: PgArguments,
    pub columns: Vec<String>,
    /// Appends the row as one JSON object.
    pub render: fn(&PgRow, &mut String) -> Result<()>,
}

/// For a query whose one column is the row as JSON.
pub(super) fn render_json(row: &PgRow, line: &mut String) -> Result<()> {
    // A `json` column keeps its layout. A line break can only be between tokens, since strings escape theirs.
    let json: &str = row.try_get(0)?;
    if json.contains('\n') || json.contains('\r') {
        line.push_str(&json.replace(['\n', '\r'], " "));
    } else {
        line.push_str(json);
    }
    Ok(())
}

impl Table {
    /// Returns the pieces and the number of rows.
    pub async fn read(self, connection: &mut PgConnection, job: &Job) -> Result<(Vec<Piece>, u64)> {
        let (mut senders, mut writers) = (Vec::new(), Vec::new());
        for format in job.formats.iter().copied() {
            let (sender, chunks) = mpsc::channel::<Arc<String>>(8);
            let (spool, path, columns) =
                (job.spool.clone(), format!("data/tables/{}.{format}", self.name), self.columns.clone());
            senders.push(sender);
            writers.push(spawn_blocking(move || write(&spool, path, format, &columns, chunks)));
        }
        let mut rows = sqlx::query_with(AssertSqlSafe(self.sql), self.arguments).fetch(connection);
        let (mut chunk, mut count, mut is_last) = (String::new(), 0, false);
        while !is_last {
            let before = count;
            while chunk.len() < CHUNK && !is_last {
                match rows.try_next().await? {
                    Some(row) => {
                        (self.render)(&row, &mut chunk)?;
                        chunk.push('\n');
                        count += 1;
                    }
                    None => is_last = true,
                }
            }
            job.progress.add_rows(count - before);
            let full = Arc::new(std::mem::replace(&mut chunk, String::with_capacity(CHUNK + 4096)));
            for sender in &senders {
                // A writer that has stopped gives its error below.
                is_last |= sender.send(full.clone()).await.is_err();
            }
        }
        drop(senders);
        let mut pieces = Vec::new();
        for writer in writers {
            pieces.push(writer.await?.map_err(spool_failed)?);
        }
        Ok((pieces, count))
    }

    /// The table of the built-in `entries` recipe, whose lines are reports that can be imported.
    pub fn of_entries(query: Query) -> Self {
        let mut query = query.with_content();
        let sql = format!(
            "select e.id, (select name from restante.source where id = e.source_id) as source, c.event_type, c.key, e.status,
                    e.attempts, e.priority, e.failed_at, {ERROR_TYPE} as error_type, {ERROR} as error, c.stack, c.headers,
                    c.context::text, c.content_type, c.body
             {} order by e.id",
            query.matches(0, i64::MAX)
        );
        let columns =
            "id source event_type key status attempts priority failed_at error headers context content_type body";
        Self {
            name: "entries".into(),
            sql,
            arguments: query.into_arguments(),
            columns: columns.split(' ').map(String::from).collect(),
            render: render_entry,
        }
    }
}

fn write(
    spool: &Path,
    path: String,
    format: Format,
    columns: &[String],
    mut chunks: mpsc::Receiver<Arc<String>>,
) -> std::io::Result<Piece> {
    let mut chunks = std::iter::from_fn(|| chunks.blocking_recv()).peekable();
    let has_long_rows = chunks.peek().is_some_and(|lines| lines.len() > LONG_ROW * lines.lines().count());
    let mut piece =
        PieceWriter::new(spool, path, None, if has_long_rows { Packing::Thorough } else { Packing::Quick })?;
    match format {
        Format::Jsonl => chunks.try_for_each(|lines| piece.write_all(lines.as_bytes()))?,
        Format::Csv => {
            let mut sheet = Spreadsheet::new(piece, columns)?;
            chunks.try_for_each(|lines| sheet.write_lines(&lines))?;
            piece = sheet.finish()?;
        }
    }
    piece.finish()
}

#[derive(Serialize)]
struct EntryLine<'a> {
    id: EntryId,
    source: &'a str,
    event_type: Option<&'a str>,
    key: Option<&'a str>,
    status: Status,
    attempts: i32,
    priority: i32,
    failed_at: Time,
    error: Failure,
    headers: Vec<Header>,
    context: Option<&'a RawValue>,
    content_type: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    payload: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    body_base64: Option<Option<String>>,
}

fn render_entry(row: &PgRow, line: &mut String) -> Result<()> {
    let body: Option<&[u8]> = row.try_get("body")?;
    // A body stands in the line as JSON only if reading the line back gives the very same bytes.
    let payload = body.filter(|body| !body.contains(&b'\n') && !body.contains(&b'\r'));
    let payload = payload
        .and_then(|body| serde_json::from_slice::<&RawValue>(body).ok().filter(|json| json.get().len() == body.len()));
    line.push_str(&serde_json::to_string(&EntryLine {
        id: row.try_get("id")?,
        source: row.try_get("source")?,
        event_type: row.try_get("event_type")?,
        key: row.try_get("key")?,
        status: row.try_get("status")?,
        attempts: row.try_get("attempts")?,
        priority: row.try_get("priority")?,
        failed_at: row.try_get("failed_at")?,
        error: Failure::from_row(row)?,
        headers: Header::decode(row.try_get("headers")?)?.into_iter().map(Header::masked).collect(),
        context: row.try_get::<Option<&str>, _>("context")?.map(serde_json::from_str).transpose()?,
        content_type: row.try_get("content_type")?,
        payload,
        body_base64: payload.is_none().then(|| body.map(|body| BASE64_STANDARD.encode(body))),
    })?);
    Ok(())
}
