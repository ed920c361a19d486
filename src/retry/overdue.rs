//! The duties that settle what nobody else will: lapsed leases, and resent entries that never came back.

use super::desk::Desk;
use crate::{
    Result,
    db::{Db, Topic},
    entries::{
        EntryId, Status,
        ledger::{self, Changes},
    },
    sources,
};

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
