//! Operations: a retry, resolve, purge, restore or erase of a fixed set of entries, run in the background.

mod control;
mod edit;
mod failures;
mod preview;
mod row;
mod run;
mod trial;

use std::collections::HashMap;

pub use control::{Start, cancel, start, undo};
pub use edit::{check_edit, edit_and_retry};
pub use failures::{Reply, failures};
pub use preview::{Draft, Preview, Skipped, draft};
pub use run::{advance, forget_drafts};
use sea_orm::{QueryOrder, QuerySelect, entity::prelude::*};
use serde::Serialize;

pub use crate::entries::OperationId;
use crate::{
    Error, Listing, Paging, Result, Time,
    actor::{Actor, Permission},
    db::Db,
    entries::{
        Status,
        search::{self, Summary},
    },
};

word_enum!(
    #[derive(DeriveValueType)]
    #[sea_orm(value_type = "String")]
    Action { Retry = "retry", Resolve = "resolve", Purge = "purge", Restore = "restore", Erase = "erase" }
);

word_enum!(
    #[derive(DeriveValueType)]
    #[sea_orm(value_type = "String")]
    #[schema(as = OperationState)]
    State { Draft = "draft", Running = "running", Halted = "halted", Done = "done", Cancelled = "cancelled" }
);

impl Action {
    /// The statuses that it acts on without being asked for more.
    pub fn statuses(self) -> &'static [Status] {
        use Status::{Dead, Purged, Resent, Resolved, Waiting};
        match self {
            Self::Retry => &[Dead, Waiting],
            Self::Resolve => &[Dead, Waiting, Resent],
            Self::Purge => &[Dead, Waiting, Resent, Resolved],
            Self::Restore | Self::Erase => &[Purged],
        }
    }

    pub fn permission(self) -> Permission {
        if self == Self::Erase { Permission::Erase } else { Permission::Operate }
    }
}

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct Operation {
    pub id: OperationId,
    pub action: Action,
    pub state: State,
    pub q: String,
    /// How many entries the preview fixed.
    pub count: i64,
    pub preview: Preview,
    pub outcomes: Outcomes,
    /// Whether it is waiting to judge its trial.
    pub on_trial: bool,
    /// Entries a second.
    pub rate: Option<i32>,
    pub reason: Option<String>,
    pub actor: String,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Time,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub started_at: Option<Time>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub ended_at: Option<Time>,
}

/// These add up to the operation's count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, utoipa::ToSchema)]
pub struct Outcomes {
    pub succeeded: i64,
    pub failed: i64,
    /// Their status changed after the preview, or the operation was cancelled first.
    pub skipped: i64,
    pub pending: i64,
}

pub async fn get(db: &Db, actor: &Actor, id: OperationId) -> Result<Operation> {
    actor.require(Permission::ReadEntries)?;
    let row = row::Entity::find_by_id(id.0).one(db.orm()).await?;
    describe(db, row.into_iter().collect()).await?.pop().ok_or_else(|| missing(id))
}

/// Operations that were started, newest first.
pub async fn list(db: &Db, actor: &Actor, paging: Paging) -> Result<Listing<Operation>> {
    actor.require(Permission::ReadEntries)?;
    let rows =
        row::Entity::find().filter(row::Column::StartedAt.is_not_null()).filter(row::Column::Id.lt(paging.before()));
    let rows = rows.order_by_desc(row::Column::Id).limit(paging.limit()? + 1).all(db.orm()).await?;
    Ok(Listing::cut(describe(db, rows).await?, paging.limit()?, |operation| operation.id.0))
}

/// A few of the operation's entries, as they are now.
pub async fn sample(db: &Db, actor: &Actor, operation: &Operation) -> Result<Vec<Summary>> {
    actor.require(Permission::ReadEntries)?;
    search::summaries(db, &operation.preview.sample, &[]).await
}

fn missing(id: OperationId) -> Error {
    Error::NotFound(format!("operation {id}"))
}

async fn describe(db: &Db, rows: Vec<row::Model>) -> Result<Vec<Operation>> {
    let counts: Vec<(i64, i64, i64)> = sqlx::query_as(
        "select operation_id, sum(succeeded)::bigint, sum(failed)::bigint
         from restante.operation_outcome where operation_id = any($1) group by 1",
    )
    .bind(rows.iter().map(|row| row.id).collect::<Vec<_>>())
    .fetch_all(db.pool())
    .await?;
    let counts: HashMap<_, _> = counts.into_iter().map(|(id, succeeded, failed)| (id, (succeeded, failed))).collect();
    let operation = |row: row::Model| {
        let (succeeded, failed) = counts.get(&row.id).copied().unwrap_or_default();
        let rest = row.count - succeeded - failed;
        let skipped = if matches!(row.state, State::Done | State::Cancelled) { rest } else { row.taken - row.acted };
        Operation {
            id: OperationId(row.id),
            action: row.action,
            state: row.state,
            q: row.filter,
            count: row.count,
            preview: row.preview,
            outcomes: Outcomes { succeeded, failed, skipped, pending: rest - skipped },
            on_trial: row.trial > 0 && row.state == State::Running,
            rate: row.rate,
            reason: row.reason,
            actor: row.actor,
            created_at: row.created_at,
            started_at: row.started_at,
            ended_at: row.ended_at,
        }
    };
    Ok(rows.into_iter().map(operation).collect())
}
