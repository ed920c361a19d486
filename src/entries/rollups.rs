//! Activity over time, and the duty that folds appended changes into the rollups.
//!
//! The counts by status need no code here: triggers on `entry` append their changes.

use std::collections::HashMap;

use super::CauseId;
use crate::{
    Result, Time,
    db::{Db, Lock, Tx},
};

/// What happened to one cause's entries in one minute.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, sqlx::FromRow, utoipa::ToSchema)]
pub struct Happenings {
    pub failed: i64,
    pub recovered: i64,
    pub attempts: i64,
    pub delivered: i64,
    pub first_retries: i64,
    /// From arrival to first retry, summed over `first_retries`.
    pub waited_ms: i64,
}

impl std::ops::AddAssign for Happenings {
    fn add_assign(&mut self, other: Self) {
        self.failed += other.failed;
        self.recovered += other.recovered;
        self.attempts += other.attempts;
        self.delivered += other.delivered;
        self.first_retries += other.first_retries;
        self.waited_ms += other.waited_ms;
    }
}

/// The activity of one transaction.
#[derive(Default)]
pub(crate) struct Activity(HashMap<(CauseId, i64), (Time, Happenings)>);

impl Activity {
    pub fn at(&mut self, cause: CauseId, time: Time) -> &mut Happenings {
        let (latest, happenings) =
            self.0.entry((cause, time.timestamp().div_euclid(60))).or_insert((time, Happenings::default()));
        *latest = time.max(*latest);
        happenings
    }

    pub async fn record(self, tx: &mut Tx) -> Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        let column =
            |pick: fn(&Happenings) -> i64| self.0.values().map(|(_, happenings)| pick(happenings)).collect::<Vec<_>>();
        sqlx::query("insert into restante.activity_change select * from unnest($1, $2, $3, $4, $5, $6, $7, $8)")
            .bind(self.0.keys().map(|(cause, _)| *cause).collect::<Vec<_>>())
            .bind(self.0.values().map(|(time, _)| *time).collect::<Vec<_>>())
            .bind(column(|h| h.failed))
            .bind(column(|h| h.recovered))
            .bind(column(|h| h.attempts))
            .bind(column(|h| h.delivered))
            .bind(column(|h| h.first_retries))
            .bind(column(|h| h.waited_ms))
            .execute(tx.sql())
            .await?;
        Ok(())
    }
}

/// Folds the appended changes in. Readers see the same figures before and after. Returns how many it folded.
pub async fn fold(db: &Db) -> Result<u64> {
    let pending = "select from restante.tally_change union all select from restante.activity_change limit 1";
    if sqlx::query(pending).fetch_optional(db.pool()).await?.is_none() {
        return Ok(0);
    }
    let mut tx = db.begin().await?;
    tx.lock(Lock::Rollups).await?;
    let folded: i64 = sqlx::query_scalar(
        "with counts as (delete from restante.tally_change returning *),
         activity as (delete from restante.activity_change returning *),
         tallied as (
             insert into restante.tally_folded as t
             select source_id, cause_id, status, sum(entries) from counts group by 1, 2, 3
             on conflict (cause_id, status) do update set entries = t.entries + excluded.entries),
         charted as (
             insert into restante.activity_folded as a
             select seconds, cause_id, date_bin(seconds * interval '1 second', at, 'epoch'), sum(failed),
                    sum(recovered), sum(attempts), sum(delivered), sum(first_retries), sum(waited_ms)
             from activity join restante.activity_span on at > now() - kept group by 1, 2, 3
             on conflict (seconds, at, cause_id) do update
             set failed = a.failed + excluded.failed, recovered = a.recovered + excluded.recovered,
                 attempts = a.attempts + excluded.attempts, delivered = a.delivered + excluded.delivered,
                 first_retries = a.first_retries + excluded.first_retries, waited_ms = a.waited_ms + excluded.waited_ms),
         daily as (
             insert into restante.activity_by_day as a
             select source_id, (at at time zone 'UTC')::date, sum(failed), sum(recovered), sum(attempts), sum(delivered),
                    sum(first_retries), sum(waited_ms)
             from activity join restante.cause c on c.id = cause_id group by 1, 2
             on conflict (source_id, day) do update
             set failed = a.failed + excluded.failed, recovered = a.recovered + excluded.recovered,
                 attempts = a.attempts + excluded.attempts, delivered = a.delivered + excluded.delivered,
                 first_retries = a.first_retries + excluded.first_retries, waited_ms = a.waited_ms + excluded.waited_ms),
         seen as (
             update restante.cause c set first_seen = least(c.first_seen, first), last_seen = greatest(c.last_seen, last)
             from (select cause_id, min(at) as first, max(at) as last from activity where failed > 0 group by 1) recent
             where c.id = recent.cause_id)
         select (select count(*) from counts) + (select count(*) from activity)",
    )
    .fetch_one(tx.sql())
    .await?;
    tx.commit().await?;
    Ok(folded as u64)
}

/// Removes buckets past their time, empty counts, and causes that have had no entry for 30 days.
pub(super) async fn prune(db: &Db) -> Result<()> {
    let mut tx = db.begin().await?;
    tx.lock(Lock::Rollups).await?;
    // A report holds its cause until it commits, so the second look, under the lock, sees its entries.
    let idle: Vec<CauseId> = sqlx::query_scalar(
        "select id from restante.cause c
         where greatest(last_seen, created_at) < now() - interval '30 days' and note is null
           and not exists (select from restante.tally where cause_id = c.id)
         for update skip locked",
    )
    .fetch_all(tx.sql())
    .await?;
    sqlx::query(
        "with buckets as (delete from restante.activity_folded a using restante.activity_span s
                          where a.seconds = s.seconds and a.at < now() - s.kept),
         counts as (delete from restante.tally_folded where entries = 0)
         delete from restante.cause c where id = any($1) and not exists (select from restante.tally where cause_id = c.id)",
    )
    .bind(idle)
    .execute(tx.sql())
    .await?;
    tx.commit().await
}
