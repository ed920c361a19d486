//! Every change to an entry's status goes through here, with the schedule, attempts and activity that go with it.
//!
//! Entries are locked in order of id, and before their schedule rows, so that writers do not deadlock.
//! An array of ids is a constant where it must pick partitions, and elsewhere a subquery, which plans much faster.

use std::collections::{BTreeMap, HashMap};

use super::{AttemptResult, CauseId, EntryId, OperationId, Status, rollups::Activity};
use crate::{Result, Time, db::Tx, sources};

/// An entry that this transaction has locked.
#[derive(Clone, Debug, sqlx::FromRow)]
pub(crate) struct Held {
    pub id: EntryId,
    pub source_id: i64,
    pub cause_id: CauseId,
    pub status: Status,
    pub attempts: i32,
    pub priority: i32,
    pub failed_at: Time,
    pub received_at: Time,
    pub was_resolved: bool,
    #[sqlx(skip)]
    pub slot: Option<Slot>,
}

/// An entry's row in the schedule.
#[derive(Clone, Debug, Default, sqlx::FromRow)]
pub(crate) struct Slot {
    /// Absent if it is due now.
    pub due_at: Option<Time>,
    pub lease_id: Option<i64>,
    pub claimed_at: Option<Time>,
    pub deferred_at: Option<Time>,
    pub operation_id: Option<OperationId>,
    pub lapses: i32,
    pub urgent: bool,
    pub prior: Option<Status>,
    pub reported: Option<String>,
}

/// Locks those of `ids` that exist.
pub(crate) async fn lock(tx: &mut Tx, ids: &[EntryId]) -> Result<Vec<Held>> {
    #[derive(sqlx::FromRow)]
    struct Scheduled {
        entry_id: EntryId,
        #[sqlx(flatten)]
        slot: Slot,
    }
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    let mut held: Vec<Held> = sqlx::query_as(
        "select id, source_id, cause_id, status, attempts, priority, failed_at, received_at, was_resolved
         from restante.entry where id = any($1) order by id for update",
    )
    .bind(ids)
    .fetch_all(tx.sql())
    .await?;
    if held.iter().any(|entry| matches!(entry.status, Status::Waiting | Status::Retrying)) {
        // A second statement, so that it sees what a writer whom we waited for has committed.
        let slots = sqlx::query_as::<_, Scheduled>(
            "select * from restante.schedule where entry_id = any((select $1)::bigint[])",
        )
        .bind(ids);
        let mut slots: HashMap<_, _> =
            slots.fetch_all(tx.sql()).await?.into_iter().map(|row| (row.entry_id, row.slot)).collect();
        held.iter_mut().for_each(|entry| entry.slot = slots.remove(&entry.id));
    }
    Ok(held)
}

pub(crate) struct Attempt {
    pub result: AttemptResult,
    pub reply: String,
    pub started_at: Time,
    pub duration_ms: i32,
}

/// Changes to locked entries, gathered so that they are written in a few statements.
pub(crate) struct Changes {
    now: Time,
    /// The entries by their new status, and by how many attempts they get back.
    moves: BTreeMap<(Status, i32), Vec<EntryId>>,
    slots: Vec<(Held, Slot)>,
    unscheduled: Vec<EntryId>,
    attempts: Vec<(EntryId, i32, Option<OperationId>, Attempt)>,
    /// Successes and failures by operation.
    outcomes: HashMap<OperationId, (i64, i64)>,
    pub activity: Activity,
}

impl Changes {
    pub fn new(now: Time) -> Self {
        let (moves, slots, unscheduled, attempts, outcomes, activity) = Default::default();
        Self { now, moves, slots, unscheduled, attempts, outcomes, activity }
    }

    /// Gives the entry a status that has no place in the schedule.
    pub fn settle(&mut self, entry: &Held, status: Status) {
        assert!(!matches!(status, Status::Waiting | Status::Retrying), "{status} needs a place in the schedule");
        if status == Status::Resolved
            && entry.status.is_unresolved()
            && entry.slot.as_ref().is_none_or(|slot| slot.prior != Some(status))
        {
            self.activity.at(entry.cause_id, self.now).recovered += 1;
        }
        self.unscheduled.extend(entry.slot.as_ref().map(|_| entry.id));
        self.moves.entry((status, 0)).or_default().push(entry.id);
    }

    /// Makes the entry `waiting`, with no lease.
    pub fn schedule(&mut self, entry: &Held, slot: Slot) {
        self.wait(entry, slot, 0);
    }

    /// Likewise, as if its latest attempt had never been claimed.
    pub fn refund(&mut self, entry: &Held, slot: Slot) {
        self.wait(entry, slot, 1);
    }

    fn wait(&mut self, entry: &Held, slot: Slot, refunded: i32) {
        self.moves.entry((Status::Waiting, refunded)).or_default().push(entry.id);
        // Its row is deleted and made anew, which is cheaper than an insert that looks out for a conflict.
        self.unscheduled.extend(entry.slot.as_ref().map(|_| entry.id));
        self.slots.push((Held { slot: None, ..*entry }, slot));
    }

    /// Schedules the next automatic attempt, no sooner than `not_before`, or makes the entry `dead` if none is left.
    pub fn follow_policy(&mut self, entry: &Held, source: &sources::row::Model, not_before: Option<Time>, slot: Slot) {
        match source.next_delay(entry.attempts) {
            Some(delay) => self.schedule(entry, Slot { due_at: Some(self.now + delay).max(not_before), ..slot }),
            None => self.settle(entry, Status::Dead),
        }
    }

    /// Records the outcome of the entry's latest attempt.
    pub fn attempt(&mut self, entry: &Held, attempt: Attempt) {
        let happenings = self.activity.at(entry.cause_id, self.now);
        happenings.attempts += 1;
        happenings.delivered += i64::from(attempt.result.is_success());
        if entry.attempts == 1 {
            happenings.first_retries += 1;
            happenings.waited_ms += (attempt.started_at - entry.received_at).num_milliseconds().clamp(0, 1 << 35);
        }
        self.attempts.push((entry.id, entry.attempts, entry.slot.as_ref().and_then(|slot| slot.operation_id), attempt));
    }

    pub fn count_outcome(&mut self, operation: Option<OperationId>, succeeded: i64, failed: i64) {
        if let Some(operation) = operation {
            let outcomes = self.outcomes.entry(operation).or_default();
            *outcomes = (outcomes.0 + succeeded, outcomes.1 + failed);
        }
    }

    pub async fn write(self, tx: &mut Tx) -> Result<()> {
        for ((status, refunded), ids) in &self.moves {
            let update = sqlx::query(
                "update restante.entry
                 set status = $2, attempts = attempts - $3, changed_at = now(), was_resolved = status = 'resolved'
                 where id = any($1)",
            );
            update.bind(ids).bind(status).bind(refunded).execute(tx.sql()).await?;
        }
        if !self.unscheduled.is_empty() {
            let delete = sqlx::query("delete from restante.schedule where entry_id = any((select $1)::bigint[])");
            delete.bind(&self.unscheduled).execute(tx.sql()).await?;
        }
        if !self.slots.is_empty() {
            sqlx::query(
                "insert into restante.schedule
                     (entry_id, source_id, failed_at, priority, due_at, deferred_at, operation_id, lapses, urgent, prior)
                 select * from unnest($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)",
            )
            .bind(column(&self.slots, |s| s.0.id))
            .bind(column(&self.slots, |s| s.0.source_id))
            .bind(column(&self.slots, |s| s.0.failed_at))
            .bind(column(&self.slots, |s| s.0.priority))
            .bind(column(&self.slots, |s| s.1.due_at))
            .bind(column(&self.slots, |s| s.1.deferred_at))
            .bind(column(&self.slots, |s| s.1.operation_id))
            .bind(column(&self.slots, |s| s.1.lapses))
            .bind(column(&self.slots, |s| s.1.urgent))
            .bind(column(&self.slots, |s| s.1.prior.map(Status::as_str)))
            .execute(tx.sql())
            .await?;
        }
        if !self.attempts.is_empty() {
            sqlx::query(
                "insert into restante.attempt (entry_id, number, operation_id, started_at, duration_ms, result, reply)
                 select * from unnest($1, $2, $3, $4, $5, $6, $7)",
            )
            .bind(column(&self.attempts, |a| a.0))
            .bind(column(&self.attempts, |a| a.1))
            .bind(column(&self.attempts, |a| a.2))
            .bind(column(&self.attempts, |a| a.3.started_at))
            .bind(column(&self.attempts, |a| a.3.duration_ms))
            .bind(column(&self.attempts, |a| a.3.result.as_str()))
            .bind(column(&self.attempts, |a| a.3.reply.as_str()))
            .execute(tx.sql())
            .await?;
        }
        for (operation, (succeeded, failed)) in self.outcomes {
            let insert = sqlx::query("insert into restante.operation_outcome values ($1, $2, $3)");
            insert.bind(operation).bind(succeeded).bind(failed).execute(tx.sql()).await?;
        }
        self.activity.record(tx).await
    }
}

/// One array for `unnest`.
pub(crate) fn column<'a, R, T>(rows: &'a [R], pick: impl Fn(&'a R) -> T) -> Vec<T> {
    rows.iter().map(pick).collect()
}

/// Removes locked entries that have no place in the schedule, with their attempts and identities.
pub(crate) async fn remove(tx: &mut Tx, ids: &[EntryId]) -> Result<()> {
    sqlx::query(
        "with content as (delete from restante.entry_content where id = any($1) returning id, identity),
         identities as (delete from restante.entry_identity i using content c
                        where i.identity = c.identity and i.entry_id = c.id),
         attempts as (delete from restante.attempt where entry_id = any($1))
         delete from restante.entry where id = any($1)",
    )
    .bind(ids)
    .execute(tx.sql())
    .await?;
    Ok(())
}
