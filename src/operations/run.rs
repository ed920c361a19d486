//! The duty that works through running operations, a batch to a transaction, so that they survive a restart.

use std::time::Duration;

use sea_orm::{ActiveValue::Set, EntityTrait, QuerySelect};

use super::{Action, OperationId, State, control::SMALL, preview::BATCH, row, trial};
use crate::{
    Result, Time,
    db::{Db, Topic, Tx},
    entries::{
        EntryId, Status,
        ledger::{self, Changes, Held, Slot},
    },
    sources,
};

/// Gives each operation one step. Returns how many entries that took, and how soon a paced one is due again.
pub async fn advance(db: &Db) -> Result<(u64, Option<Duration>)> {
    let operations: Vec<(OperationId, bool, bool)> = sqlx::query_as(
        "select id, state = 'running', rate is not null and taken < count from restante.operation o
         where state = 'running'
            or state = 'cancelled' and ended_at > now() - interval '1 day'
               and exists (select from restante.schedule where operation_id = o.id and lease_id is null)
         order by id",
    )
    .fetch_all(db.pool())
    .await?;
    let mut taken = 0;
    for (id, is_running, _) in &operations {
        taken += if *is_running { step(db, *id).await? } else { withdraw(db, *id).await? };
    }
    Ok((taken, operations.iter().any(|(_, _, is_paced)| *is_paced).then_some(Duration::from_millis(50))))
}

/// The duty that removes previews that nobody started within a day.
pub async fn forget_drafts(db: &Db) -> Result<u64> {
    let stale = "delete from restante.operation where started_at is null and created_at < now() - interval '1 day'";
    Ok(sqlx::query(stale).execute(db.pool()).await?.rows_affected())
}

pub(super) async fn step(db: &Db, id: OperationId) -> Result<u64> {
    let mut tx = db.begin_by_key("").await?;
    let found = row::Entity::find_by_id(id.0).lock_exclusive().one(&tx).await?;
    let Some(before) = found.filter(|operation| operation.state == State::Running) else { return Ok(0) };
    let (mut operation, now) = (before.clone(), tx.now().await?);

    if operation.trial > 0 && operation.taken >= operation.trial && outstanding(&mut tx, id, 1).await? == 0 {
        match trial::judge(&mut tx, &operation, now).await? {
            Some(state) => (operation.state, operation.trial) = (state, 0),
            None => return Ok(0),
        }
    }
    let allowance = allowance(&mut tx, &operation, now).await?;
    if allowance > 0 {
        take(&mut tx, &mut operation, allowance, now).await?;
    }
    if operation.taken == operation.count && outstanding(&mut tx, id, 1).await? == 0 {
        (operation.state, operation.ended_at) = (State::Done, Some(now));
    }
    if operation == before {
        return Ok(0);
    }
    let row::Model { state, taken, acted, trial, paced_until, ended_at, .. } = operation;
    let progress = row::ActiveModel {
        id: Set(id.0),
        state: Set(state),
        taken: Set(taken),
        acted: Set(acted),
        trial: Set(trial),
        paced_until: Set(paced_until),
        ended_at: Set(ended_at),
        ..Default::default()
    };
    row::Entity::update(progress).exec_without_returning(&tx).await?;
    tx.commit().await?;
    if before.action == Action::Retry && acted > before.acted {
        db.wake(Topic::Deliveries).await;
    }
    Ok((taken - before.taken) as u64)
}

/// How many of the operation's attempts have no outcome yet, counting no further than `up_to`.
async fn outstanding(tx: &mut Tx, id: OperationId, up_to: i64) -> Result<i64> {
    // The order keeps this on the index, however many rows the statistics expect.
    let sql = "select count(*) from (select from restante.schedule where operation_id between $1 and $1 order by operation_id limit $2) s";
    Ok(sqlx::query_scalar(sql).bind(id).bind(up_to).fetch_one(tx.sql()).await?)
}

/// How many entries may be taken now.
async fn allowance(tx: &mut Tx, operation: &row::Model, now: Time) -> Result<i64> {
    let end = if operation.trial > 0 { operation.trial } else { operation.count };
    let left = if operation.state == State::Running { end - operation.taken } else { 0 };
    let Some(rate) = operation.rate.map(i64::from).filter(|_| left > 0) else { return Ok(left) };
    // Entries that piled up behind a pause would leave all at once, so no more than a second's worth may wait.
    if operation.paced_until.is_some_and(|until| until > now)
        || outstanding(tx, OperationId(operation.id), rate).await? == rate
    {
        return Ok(0);
    }
    Ok(left.min((rate / 10).max(1)))
}

async fn take(tx: &mut Tx, operation: &mut row::Model, allowance: i64, now: Time) -> Result<()> {
    let offset = operation.taken % BATCH as i64;
    let ids: Vec<EntryId> = sqlx::query_scalar(
        "select ids[$3 + 1 : $3 + $4] from restante.operation_batch where operation_id = $1 and position = $2",
    )
    .bind(operation.id)
    .bind(operation.taken - offset)
    .bind(offset as i32)
    .bind(allowance.min(BATCH as i64) as i32)
    .fetch_one(tx.sql())
    .await?;
    let mut entries = ledger::lock(tx, &ids).await?;
    entries.retain(|entry| operation.allows(entry.status));
    let acted = ledger::column(&entries, |entry| entry.id);
    act(tx, operation, &entries, now).await?;
    sqlx::query("update restante.operation_batch set acted = acted || $3, acted_at = coalesce(acted_at, $4) where operation_id = $1 and position = $2")
        .bind(operation.id)
        .bind(operation.taken - offset)
        .bind(&acted)
        .bind(now)
        .execute(tx.sql())
        .await?;
    operation.taken += ids.len() as i64;
    operation.acted += acted.len() as i64;
    operation.paced_until = operation.rate.map(|rate| {
        let from = operation.paced_until.map_or(now, |until| until.max(now - Duration::from_millis(100)));
        from + Duration::from_secs_f64(ids.len() as f64 / f64::from(rate))
    });
    Ok(())
}

async fn act(tx: &mut Tx, operation: &row::Model, entries: &[Held], now: Time) -> Result<()> {
    let (id, mut changes) = (Some(OperationId(operation.id)), Changes::new(now));
    for entry in entries {
        match operation.action {
            Action::Retry => {
                let prior = entry.slot.as_ref().and_then(|slot| slot.prior).or(Some(entry.status));
                let urgent = operation.count <= SMALL || operation.trial > 0;
                changes.schedule(entry, Slot { operation_id: id, urgent, prior, ..Slot::default() });
            }
            Action::Resolve => changes.settle(entry, Status::Resolved),
            Action::Purge => changes.settle(entry, Status::Purged),
            Action::Restore => changes.settle(entry, if entry.was_resolved { Status::Resolved } else { Status::Dead }),
            Action::Erase => {}
        }
    }
    if operation.action == Action::Erase {
        ledger::remove(tx, &ledger::column(entries, |entry| entry.id)).await?;
    }
    if operation.action != Action::Retry {
        changes.count_outcome(id, entries.len() as i64, 0);
    }
    changes.write(tx).await
}

/// Puts a batch of a cancelled retry's unsent entries back to the status that they had, and returns how many it looked at.
pub(super) async fn withdraw(db: &Db, id: OperationId) -> Result<u64> {
    let mut tx = db.begin().await?;
    let unsent = sqlx::query_scalar(
        "select entry_id from restante.schedule where operation_id = $1 and lease_id is null limit 5000",
    );
    let ids: Vec<EntryId> = unsent.bind(id).fetch_all(tx.sql()).await?;
    let (sources, mut changes) = (sources::by_id(&tx).await?, Changes::new(tx.now().await?));
    for entry in ledger::lock(&mut tx, &ids).await? {
        match entry
            .slot
            .as_ref()
            .filter(|slot| slot.operation_id == Some(id) && slot.lease_id.is_none())
            .and_then(|slot| slot.prior)
        {
            Some(Status::Waiting) => changes.follow_policy(&entry, &sources[&entry.source_id], None, Slot::default()),
            Some(prior) => changes.settle(&entry, prior),
            None => {}
        }
    }
    changes.write(&mut tx).await?;
    tx.commit().await?;
    Ok(ids.len() as u64)
}
