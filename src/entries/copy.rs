//! Writes what never changes about new entries, by binary COPY.

use std::{borrow::Cow, collections::BTreeMap};

use bytes::BufMut;

use super::{MAX_BODY, Report, json, store::Arrival};
use crate::{Result, db::Tx, text};

const STATEMENT: &str = "copy restante.entry_content (id, edit_of, textual, identity, event_type, key, content_type,
    error_type, error, headers, envelope, stack, body, header_index, context, payload) from stdin (format binary)";
const COLUMNS: i16 = 16;
const SIGNATURE: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const JSONB_VERSION: &[u8] = &[1];

/// PostgreSQL parses one piece while we encode the next.
const PIECE: usize = 128 << 10;

pub(super) async fn write_content(tx: &mut Tx, arrivals: &[&Arrival<'_>]) -> Result<()> {
    let mut copy = tx.sql().copy_in_raw(STATEMENT).await?;
    let mut buffer = SIGNATURE.to_vec();
    for arrival in arrivals {
        row(&mut buffer, arrival)?;
        if buffer.len() >= PIECE {
            // The driver copies whatever it is given, so a large row goes in parts.
            for part in buffer.chunks(2 * PIECE) {
                copy.send(part).await?;
            }
            buffer.clear();
        }
    }
    buffer.put_i16(-1);
    copy.send(buffer).await?;
    copy.finish().await?;
    Ok(())
}

fn row(buffer: &mut Vec<u8>, arrival: &Arrival) -> Result<()> {
    let report = arrival.report;
    let text = report.body.as_deref().and_then(|body| str::from_utf8(body).ok()).filter(|text| !text.contains('\0'));
    // Only the inbox and bridges have bodies past the limit, and JSONB might refuse them, which would block it.
    let payload = text.filter(|text| text.len() <= MAX_BODY).and_then(json::searchable);
    let headers = (!report.headers.is_empty()).then(|| serde_json::to_string(&report.headers)).transpose()?;
    buffer.put_i16(COLUMNS);
    let mut field = |prefix: &[u8], value: Option<&[u8]>| match value {
        Some(value) => {
            buffer.put_i32((prefix.len() + value.len()) as i32);
            buffer.put_slice(prefix);
            buffer.put_slice(value);
        }
        None => buffer.put_i32(-1),
    };
    field(&[], Some(&arrival.id.0.to_be_bytes()));
    field(&[], report.edit_of.map(|id| id.0.to_be_bytes()).as_ref().map(|id| &id[..]));
    field(&[], Some(&[text.is_some().into()]));
    field(&[], arrival.identity.as_ref().map(|identity| &identity[..]));
    let Report { event_type, key, content_type, error, .. } = report;
    for text in [
        event_type.as_ref(),
        key.as_ref(),
        content_type.as_ref(),
        error.kind.as_ref(),
        Some(&error.message),
        headers.as_ref(),
        report.envelope.as_ref(),
        error.stack.as_ref(),
    ] {
        field(&[], text.map(String::as_bytes));
    }
    field(&[], report.body.as_deref());
    for json in [header_index(report)?.map(Cow::from), report.context.as_deref().map(context), payload] {
        field(JSONB_VERSION, json.as_deref().map(str::as_bytes));
    }
    Ok(())
}

/// The headers that may be searched, by lower-case name.
fn header_index(report: &Report) -> Result<Option<String>> {
    let mut index = BTreeMap::<String, Vec<serde_json::Value>>::new();
    for header in report.headers.iter().filter(|header| !header.is_credential()) {
        let value = header.value.clone().map(text::storable);
        index.entry(text::storable(header.name.to_lowercase())).or_default().push(value.into());
    }
    let single = |mut values: Vec<serde_json::Value>| if values.len() == 1 { values.remove(0) } else { values.into() };
    let index: BTreeMap<_, _> = index.into_iter().map(|(name, values)| (name, single(values))).collect();
    Ok((!index.is_empty()).then(|| serde_json::to_string(&index)).transpose()?)
}

/// A context that JSONB cannot hold as it is becomes one string.
fn context(context: &str) -> Cow<'_, str> {
    json::searchable(context)
        .unwrap_or_else(|| serde_json::Value::from(text::storable(context.into())).to_string().into())
}
