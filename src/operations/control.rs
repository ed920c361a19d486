//! Starting, resuming, cancelling and undoing an operation.

use sea_orm::{ActiveModelTrait, ActiveValue::Set, EntityTrait, IntoActiveModel, QuerySelect};
use serde::Deserialize;

use super::{Action, Operation, OperationId, State, preview::fix_set, row, run, trial};
use crate::{
    Error, Result,
    actor::{Actor, Permission},
    audit::Event,
    db::{Db, Topic, Tx},
    entries::query::Query,
    filter::Filter,
    text,
};

/// A retry of more than this many entries begins with a trial.
pub(super) const SMALL: i64 = 100;
const TRIAL: u32 = 20;

#[derive(Clone, Debug, Default, Deserialize, utoipa::ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Start {
    pub reason: Option<String>,
    /// Entries a second; as fast as the source allows if absent.
    pub rate: Option<u32>,
    /// How many entries a retry tries first. Above 100 entries it is 20 if absent; 0 skips the trial.
    pub trial: Option<u32>,
}

async fn lock(db: &Db, actor: &Actor, id: OperationId) -> Result<(Tx, row::Model)> {
    actor.require(Permission::Operate)?;
    let tx = db.begin().await?;
    let operation = row::Entity::find_by_id(id.0).lock_exclusive().one(&tx).await?.ok_or_else(|| super::missing(id))?;
    actor.require(operation.action.permission())?;
    Ok((tx, operation))
}

/// Starts a draft, or resumes an operation that halted.
pub async fn start(db: &Db, actor: &Actor, id: OperationId, start: &Start) -> Result<Operation> {
    let (mut tx, operation) = lock(db, actor, id).await?;
    begin(&mut tx, actor, operation, start).await?;
    tx.commit().await?;
    first_step(db, id).await?;
    super::get(db, actor, id).await
}

pub(super) async fn begin(tx: &mut Tx, actor: &Actor, operation: row::Model, start: &Start) -> Result<()> {
    let verb = match operation.state {
        State::Draft => "start",
        State::Halted => "resume",
        state => return Err(Error::Conflict(format!("operation {} is already {state}", operation.id))),
    };
    if start.rate.is_some_and(|rate| !(1..=1_000_000).contains(&rate)) {
        return Err(Error::Invalid("the rate must be from 1 to 1,000,000 a second".into()));
    }
    let usual_trial = if operation.state == State::Draft && operation.count > SMALL { TRIAL } else { 0 };
    let trial = i64::from(start.trial.unwrap_or(usual_trial));
    let has_trial = operation.action == Action::Retry && trial > 0 && operation.taken + trial < operation.count;
    let reason = text::remark(start.reason.as_deref())?;

    // The filter can quote payload values, so the log names the operation and leaves the filter there.
    Event::new(actor, &format!("operation.{verb}"), format!("operation {}", operation.id))
        .reason(reason.clone())
        .detail(serde_json::json!({ "action": operation.action, "count": operation.count }))
        .record(tx)
        .await?;
    let mut change = operation.clone().into_active_model();
    change.state = Set(State::Running);
    change.trial = Set(if has_trial { operation.taken + trial } else { 0 });
    change.trial_lead = Set(trial::lead(tx, operation.id).await?.0);
    change.rate = Set(start.rate.map(|rate| rate as i32).or(operation.rate));
    change.reason = Set(reason.or(operation.reason));
    if operation.state == State::Draft {
        (change.actor, change.started_at) = (Set(actor.name.clone()), Set(Some(tx.now().await?)));
    }
    change.update(tx).await?;
    Ok(())
}

/// Takes the first batch at once, so that a small operation is under way when its request returns.
pub(super) async fn first_step(db: &Db, id: OperationId) -> Result<()> {
    // Whoever retries by hand believes that the destination is back, so it is probed now.
    sqlx::query(
        "update restante.source s set probe_at = null from restante.operation o
         where o.id = $1 and o.action = 'retry' and o.preview -> 'sources' ? s.name and s.probe_at is not null",
    )
    .bind(id)
    .execute(db.pool())
    .await?;
    run::step(db, id).await?;
    db.wake(Topic::Operations).await;
    Ok(())
}

/// Stops an operation. Attempts under way end as they will; entries not yet sent go back to what they were.
pub async fn cancel(db: &Db, actor: &Actor, id: OperationId) -> Result<Operation> {
    let (mut tx, operation) = lock(db, actor, id).await?;
    if matches!(operation.state, State::Done | State::Cancelled) {
        return Err(Error::Conflict(format!("operation {id} is already {}", operation.state)));
    }
    let ended_at = Set(Some(tx.now().await?));
    row::ActiveModel { id: Set(id.0), state: Set(State::Cancelled), ended_at, ..Default::default() }
        .update(&tx)
        .await?;
    Event::new(actor, "operation.cancel", format!("operation {id}")).record(&tx).await?;
    tx.commit().await?;
    while run::withdraw(db, id).await? > 0 {}
    super::get(db, actor, id).await
}

/// Restores the entries that a purge acted on, and none that it only counted.
pub async fn undo(db: &Db, actor: &Actor, id: OperationId) -> Result<Operation> {
    let filter: Filter = format!("operation:{id} status:purged").parse()?;
    let mut query = Query::compile(db, &filter).await?;
    let (mut tx, purge) = lock(db, actor, id).await?;
    if purge.action != Action::Purge {
        return Err(Error::Conflict(format!("operation {id} is not a purge")));
    }
    let acted = format!("select unnest(acted) from restante.operation_batch where operation_id = {}", query.bind(id));
    query.condition += &format!(" and e.id in ({acted})");
    let restore = fix_set(&mut tx, actor, Action::Restore, &filter, query, Action::Restore.statuses()).await?;
    let restore_id = OperationId(restore.id);
    begin(&mut tx, actor, restore, &Start { reason: Some(format!("Undo of operation {id}")), ..Start::default() })
        .await?;
    tx.commit().await?;
    first_step(db, restore_id).await?;
    super::get(db, actor, restore_id).await
}
