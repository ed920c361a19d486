//! Turns reports into entries, in the caller's transaction. Every way of reporting ends here.

use sha2::{Digest as _, Sha256};

use super::{
    CauseId, EntryId, Report, Status, again, causes, copy,
    ledger::{Changes, column},
};
use crate::{
    Result, Time,
    db::{Db, Topic, Tx},
    sources,
};

/// Half of a SHA-256.
pub(super) type Digest = [u8; 16];

/// A report, with what has been worked out about it.
pub(super) struct Arrival<'a> {
    pub report: &'a Report,
    pub source: &'a sources::row::Model,
    pub cause: CauseId,
    /// Of the body.
    pub digest: Digest,
    /// Of the source, key and body, if there is a key.
    pub identity: Option<Digest>,
    /// The entry that the report names, unless that has been found to be another event.
    pub retry_of: Option<EntryId>,
    /// A new id, until the report is found to be about an entry that exists.
    pub id: EntryId,
    pub is_new: bool,
}

pub(crate) struct Stored {
    /// The entry of each report, in order.
    pub ids: Vec<EntryId>,
    /// Whether an attempt may fall due before the workers next poll.
    is_pressing: bool,
}

impl Stored {
    /// Commits the transaction that stored them, and returns the ids.
    pub async fn commit(self, db: &Db, tx: Tx) -> Result<Vec<EntryId>> {
        tx.commit().await?;
        if self.is_pressing {
            db.wake(Topic::Deliveries).await;
        }
        Ok(self.ids)
    }
}

fn digest(parts: &[&[u8]]) -> Digest {
    let hash = parts.iter().fold(Sha256::new(), |hash, part| hash.chain_update(part)).finalize();
    std::array::from_fn(|index| hash[index])
}

pub(crate) async fn store(tx: &mut Tx, reports: &[&Report]) -> Result<Stored> {
    let sources = sources::ensure(tx, reports.iter().map(|report| report.source.as_str())).await?;
    let errors = column(reports, |report| (sources[report.source.as_str()].id, &report.error));
    let causes = causes::assign(tx, &errors).await?;
    let reserve = sqlx::query_as("select restante.reserve_ids($1), clock_timestamp()").bind(reports.len() as i32);
    let (ids, now): (Vec<EntryId>, Time) = reserve.fetch_one(tx.sql()).await?;

    let mut arrivals: Vec<_> = std::iter::zip(reports, causes.into_iter().zip(ids))
        .map(|(report, (cause, id))| {
            let source = &sources[report.source.as_str()];
            let body = report.body.as_ref().map_or([0; 16], |body| digest(&[body]));
            let identity = report.key.as_ref().map(|key| digest(&[&source.id.to_be_bytes(), &body, key.as_bytes()]));
            Arrival { report, source, cause, digest: body, identity, retry_of: report.retry_of, id, is_new: true }
        })
        .collect();
    let mut changes = Changes::new(now);
    again::recognise(tx, &mut arrivals, &mut changes, now).await?;
    insert(tx, &arrivals.iter().filter(|arrival| arrival.is_new).collect::<Vec<_>>(), &mut changes, now).await?;
    changes.write(tx).await?;

    let is_quick =
        |source: &sources::row::Model| source.policy().is_some_and(|policy| policy.retry.base.0.as_secs() < 2);
    Ok(Stored { ids: column(&arrivals, |arrival| arrival.id), is_pressing: sources.values().any(is_quick) })
}

async fn insert(tx: &mut Tx, arrivals: &[&Arrival<'_>], changes: &mut Changes, now: Time) -> Result<()> {
    if arrivals.is_empty() {
        return Ok(());
    }
    copy::write_content(tx, arrivals).await?;
    let failed_at = |arrival: &Arrival| arrival.report.failed_at.unwrap_or(now);
    let due_at = column(arrivals, |arrival| {
        arrival.source.next_delay(0).filter(|_| !arrival.report.needs_a_person).map(|delay| now + delay)
    });
    for arrival in arrivals.iter().filter(|arrival| arrival.report.edit_of.is_none()) {
        changes.activity.at(arrival.cause, failed_at(arrival).min(now)).failed += 1;
    }
    sqlx::query(
        "with arrived as (
             select * from unnest($1, $2, $3, $4, $5, $6, $7, $8, $9)
                 a (id, source_id, cause_id, failed_at, priority, size, digest, status, due_at)),
         scheduled as (
             insert into restante.schedule (entry_id, source_id, failed_at, priority, due_at)
             select id, source_id, failed_at, priority, due_at from arrived where due_at is not null)
         insert into restante.entry (id, source_id, cause_id, failed_at, priority, size, digest, status)
         select id, source_id, cause_id, failed_at, priority, size, digest, status from arrived",
    )
    .bind(column(arrivals, |a| a.id))
    .bind(column(arrivals, |a| a.source.id))
    .bind(column(arrivals, |a| a.cause))
    .bind(column(arrivals, |a| failed_at(a)))
    .bind(column(arrivals, |a| a.report.priority))
    .bind(column(arrivals, |a| a.report.body.as_ref().map_or(0, |body| body.len() as i32)))
    .bind(column(arrivals, |a| &a.digest[..]))
    .bind(column(&due_at, |due| if due.is_some() { Status::Waiting } else { Status::Dead }.as_str()))
    .bind(&due_at)
    .execute(tx.sql())
    .await?;
    Ok(())
}
