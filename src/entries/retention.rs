//! The duty that removes entries past their time: whole partitions where it can, and otherwise rows.

use std::time::Duration;

use serde::Deserialize;
use sqlx::AssertSqlSafe;

use super::{EntryId, ledger, rollups};
use crate::{
    Result, Span,
    actor::Actor,
    audit::Event,
    db::{Db, Tx},
};

const BATCH: i64 = 2000;

/// A drop that waits holds up everything behind it, so it waits only this long.
const LOCK_PATIENCE: Duration = Duration::from_millis(100);

/// The `[retention]` table. Each time counts from the entry's last change of status.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    pub resolved: Span,
    pub purged: Span,
    pub dead: Option<Span>,
}

impl Default for Retention {
    fn default() -> Self {
        Self { resolved: Span::days(30), purged: Span::days(7), dead: None }
    }
}

impl Retention {
    /// True for a row of `entry` that is past its time.
    fn condition(&self) -> String {
        let rules = [("resolved", Some(self.resolved)), ("purged", Some(self.purged)), ("dead", self.dead)];
        let rules = rules.into_iter().filter_map(|(status, span)| {
            Some(format!(
                "stage = restante.stage('{status}') and status = '{status}' and changed_at < now() - interval '{} milliseconds'",
                span?.0.as_millis()
            ))
        });
        format!("({})", rules.collect::<Vec<_>>().join(" or "))
    }
}

#[derive(Clone, Copy, sqlx::FromRow)]
struct Partition {
    number: i32,
    first_id: i64,
    last_id: i64,
    /// Whether all of its ids have been given out.
    is_full: bool,
}

/// Returns how many entries it removed.
pub async fn enforce(db: &Db, retention: &Retention) -> Result<u64> {
    let partitions =
        "select p.*, last_id < last_value as is_full from restante.partition p, restante.entry_id order by number";
    let (expired, mut removed) = (retention.condition(), 0);
    for partition in sqlx::query_as::<_, Partition>(partitions).fetch_all(db.pool()).await? {
        removed += match drop_partition(db, partition, &expired).await {
            Ok(Some(entries)) => entries,
            Ok(None) => delete_rows(db, partition, &expired).await?,
            // The tables are in use, or the lock would deadlock.
            Err(error) if matches!(error.sql_state().as_deref(), Some("55P03" | "40P01")) => {
                delete_rows(db, partition, &expired).await?
            }
            Err(error) => return Err(error),
        };
    }
    rollups::prune(db).await?;
    Ok(removed)
}

async fn all_expired(tx: &mut Tx, partition: Partition, expired: &str) -> Result<bool> {
    let sql = format!(
        "select exists (select from restante.partition where number = $1)
                and not exists (select from restante.entry where id between $2 and $3 and not {expired})"
    );
    let query =
        sqlx::query_scalar(AssertSqlSafe(sql)).bind(partition.number).bind(partition.first_id).bind(partition.last_id);
    Ok(query.fetch_one(tx.sql()).await?)
}

async fn drop_partition(db: &Db, partition: Partition, expired: &str) -> Result<Option<u64>> {
    if !partition.is_full || !all_expired(&mut db.begin().await?, partition, expired).await? {
        return Ok(None);
    }
    let mut tx = db.begin().await?;
    tx.limit("lock_timeout", LOCK_PATIENCE).await?;
    sqlx::query("lock table only restante.entry_content, only restante.entry, only restante.attempt")
        .execute(tx.sql())
        .await?;
    // Only this look counts: an entry may have arrived or been reopened since the first.
    if !all_expired(&mut tx, partition, expired).await? {
        return Ok(None);
    }
    let drop = sqlx::query_scalar("select restante.drop_partition($1)").bind(partition.number);
    let entries: i64 = drop.fetch_one(tx.sql()).await?;
    record(&tx, entries as u64).await?;
    tx.commit().await?;
    // After the lock is released. An identity whose entry is gone is harmless meanwhile.
    let identities = sqlx::query("delete from restante.entry_identity where entry_id between $1 and $2");
    identities.bind(partition.first_id).bind(partition.last_id).execute(db.pool()).await?;
    Ok(Some(entries as u64))
}

async fn delete_rows(db: &Db, partition: Partition, expired: &str) -> Result<u64> {
    let sql = format!(
        "select id from restante.entry where id between $1 and $2 and {expired} limit $3 for update skip locked"
    );
    let mut removed = 0;
    loop {
        let mut tx = db.begin().await?;
        let batch = sqlx::query_scalar(AssertSqlSafe(sql.as_str()))
            .bind(partition.first_id)
            .bind(partition.last_id)
            .bind(BATCH);
        let ids: Vec<EntryId> = batch.fetch_all(tx.sql()).await?;
        if ids.is_empty() {
            return Ok(removed);
        }
        ledger::remove(&mut tx, &ids).await?;
        record(&tx, ids.len() as u64).await?;
        tx.commit().await?;
        removed += ids.len() as u64;
    }
}

async fn record(tx: &Tx, entries: u64) -> Result<()> {
    let event = Event::new(&Actor::system("(scheduler)"), "entries.expire", "entries".into());
    event.detail(serde_json::json!({ "count": entries })).record(tx).await
}
