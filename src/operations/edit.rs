//! Edit and retry: a linked copy with a new body is sent, and the original is resolved with its bytes unchanged.

use bytes::Bytes;

use super::{Action, OperationId, Start, control, preview};
use crate::{
    Error, Result,
    actor::{Actor, Permission},
    audit::Event,
    db::Db,
    entries::{
        EntryId, MAX_BODY, Status, detail, json,
        ledger::{self, Changes},
        query::Query,
        store::store,
    },
    filter::Filter,
    sources, text,
};

/// Whether `new` may stand in for the body `old`.
pub fn check_edit(old: &[u8], new: &[u8]) -> Result<()> {
    if new.len() > MAX_BODY {
        return Err(Error::TooLarge("the body is over the limit of 16 MiB".into()));
    }
    match serde_json::from_slice::<serde::de::IgnoredAny>(new) {
        Err(error) if str::from_utf8(old).is_ok_and(json::is_valid) => {
            Err(Error::Invalid(format!("this is no longer JSON: {error}")))
        }
        _ => Ok(()),
    }
}

/// Returns the copy.
pub async fn edit_and_retry(db: &Db, actor: &Actor, id: EntryId, body: Bytes, reason: Option<&str>) -> Result<EntryId> {
    actor.require(Permission::Operate)?;
    check_edit(&detail::body(db, actor, id).await?.bytes.unwrap_or_default(), &body)?;

    let mut tx = db.begin().await?;
    let original = ledger::lock(&mut tx, &[id]).await?.pop().ok_or_else(|| Error::NotFound(format!("entry {id}")))?;
    if !Action::Resolve.statuses().contains(&original.status) {
        return Err(Error::Conflict(format!(
            "entry {id} is {}; only a dead, waiting or resent one can be edited",
            original.status
        )));
    }
    let report = detail::copy_with_body(&mut tx, id, body).await?;
    if sources::named(&tx, &report.source).await?.destination.is_none() {
        return Err(Error::Conflict(format!("{} has no destination to retry to", report.source)));
    }
    let copy = store(&mut tx, &[&report]).await?.ids[0];
    let mut changes = Changes::new(tx.now().await?);
    changes.settle(&original, Status::Resolved);
    changes.write(&mut tx).await?;
    let event = Event::new(actor, "entry.edit", format!("entry {id}")).reason(text::remark(reason)?);
    event.detail(serde_json::json!({ "copy": copy })).record(&tx).await?;

    let filter = Filter::ids(&[copy]);
    let retry =
        preview::fix_set(&mut tx, actor, Action::Retry, &filter, Query::compile(db, &filter).await?, &[Status::Dead])
            .await?;
    let operation = OperationId(retry.id);
    control::begin(&mut tx, actor, retry, &Start { reason: reason.map(String::from), ..Start::default() }).await?;
    tx.commit().await?;
    control::first_step(db, operation).await?;
    Ok(copy)
}
