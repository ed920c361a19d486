//! Retrying: claiming due entries under a lease, delivering them, and settling what came of it.

mod claim;
mod courier;
mod desk;
pub mod pull;
mod settle;

use std::{sync::Arc, time::Duration};

pub use courier::deliver;
use desk::Desk;

use crate::{
    Error, Result,
    actor::{Actor, Permission},
    audit::Event,
    db::{Db, Topic},
    destinations::{Destination, Message, TestResult},
    entries::{
        EntryId, Status,
        ledger::{self, Changes},
    },
    sources,
};

/// For each source but the `busy` that is sent to and has something scheduled, its folded name and how long until it is due.
pub async fn upcoming(db: &Db, busy: &[&str]) -> Result<Vec<(String, Duration)>> {
    let due: Vec<(String, f64)> = sqlx::query_as(
        "select folded_name, extract(epoch from greatest(due_at, probe_at, now()) - now())::float8
         from restante.source s, lateral (
             (select now() as due_at from restante.schedule where source_id = s.id and due_at is null and lease_id is null
              order by urgent desc, priority desc limit 1)
             union all
             (select due_at from restante.schedule where source_id = s.id and due_at is not null order by due_at limit 1)
             limit 1) next
         where destination <> 'pull' and not paused and folded_name <> all($1)",
    )
    .bind(busy)
    .fetch_all(db.pool())
    .await?;
    Ok(due.into_iter().map(|(source, seconds)| (source, Duration::from_secs_f64(seconds))).collect())
}

/// The duty that takes entries back from workers whose leases have lapsed. Returns how many.
pub async fn rescue(db: &Db) -> Result<u64> {
    let lapsed = "select folded_name from restante.source where id in (select source_id from restante.lease where expires_at <= now())";
    let mut rescued = 0;
    for source in sqlx::query_scalar::<_, String>(lapsed).fetch_all(db.pool()).await? {
        let mut desk = Desk::open(db, &source).await?;
        rescued += desk.end_lapsed_leases().await?;
        desk.close().await?;
        db.wake(Topic::Deliveries).await;
    }
    Ok(rescued)
}

/// The duty that resolves `resent` entries that have not come back within their source's `assume_resolved_after`.
pub async fn assume_resolved(db: &Db) -> Result<u64> {
    let mut resolved = 0;
    for source in sources::by_id(db.orm()).await?.values() {
        let Some(patience) = source.policy().and_then(|policy| policy.assume_resolved_after) else { continue };
        let mut tx = db.begin().await?;
        let now = tx.now().await?;
        let quiet = "select id from restante.entry where stage = 'resent' and source_id = $1 and changed_at <= $2
                     limit 5000 for update skip locked";
        let ids: Vec<EntryId> =
            sqlx::query_scalar(quiet).bind(source.id).bind(now - patience.0).fetch_all(tx.sql()).await?;
        let mut changes = Changes::new(now);
        ledger::lock(&mut tx, &ids).await?.iter().for_each(|entry| changes.settle(entry, Status::Resolved));
        changes.write(&mut tx).await?;
        tx.commit().await?;
        resolved += ids.len() as u64;
    }
    Ok(resolved)
}

/// Sends a made-up event, as entry 0, to see what the destination says.
pub(crate) async fn test_delivery(
    db: &Db,
    actor: &Actor,
    source: &str,
    destination: Option<Arc<dyn Destination>>,
) -> Result<TestResult> {
    actor.require(Permission::Operate)?;
    let destination = destination.filter(|destination| destination.takes_tests());
    let destination =
        destination.ok_or_else(|| Error::Conflict(format!("{source} has no `http` destination to send a test to")))?;
    Event::new(actor, "source.test", format!("source {source}")).record(db.orm()).await?;
    let message = Message {
        event_type: Some("restante.test".into()),
        content_type: Some("application/json".into()),
        body: Some(r#"{"type":"restante.test"}"#.into()),
        ..Message::default()
    };
    Ok(destination.send(&message).await.into())
}
