//! The preview, which fixes the set of entries that an operation may touch.

use std::{collections::BTreeMap, time::Duration};

use futures::TryStreamExt;
use sea_orm::{ActiveModelTrait, ActiveValue::Set, FromJsonQueryResult};
use serde::{Deserialize, Serialize};

use super::{Action, Operation, OperationId, State, row};
use crate::{
    Error, Result,
    actor::Actor,
    db::{Db, Tx},
    entries::{EntryId, Status, query::Query},
    filter::{Field, Filter, Term},
    sources::{self, UnknownSource},
};

pub(super) const BATCH: usize = 1000;
const MAX_IDS: usize = 10_000;
const PATIENCE: Duration = Duration::from_secs(300);

/// What to do, and to which entries: those that match `q`, or those in `ids`.
#[derive(Clone, Debug, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Draft {
    pub action: Action,
    #[serde(default)]
    pub q: String,
    #[serde(default)]
    pub ids: Vec<EntryId>,
    /// Lets a retry send `resolved` and `resent` entries again, as does a filter that names those statuses.
    #[serde(default)]
    pub include_resolved: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, FromJsonQueryResult, utoipa::ToSchema)]
pub struct Preview {
    /// The set, by source and status.
    #[schema(value_type = Object)]
    pub sources: BTreeMap<String, BTreeMap<Status, i64>>,
    /// Entries that matched and are not in the set.
    pub skipped: Vec<Skipped>,
    pub sample: Vec<EntryId>,
    /// For an erase, the READY exports of the `entries` recipe, which may hold copies.
    pub packages: Vec<String>,
    /// Names in the filter that no source had.
    pub unknown_sources: Vec<UnknownSource>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Skipped {
    pub count: i64,
    pub reason: String,
}

pub async fn draft(db: &Db, actor: &Actor, draft: &Draft) -> Result<Operation> {
    actor.require(draft.action.permission())?;
    let filter = match (draft.q.parse::<Filter>()?, &draft.ids[..]) {
        (filter, []) if filter.is_empty() => {
            return Err(Error::Invalid("choose entries or give a filter; `*` means all".into()));
        }
        (filter, []) => filter,
        (_, ids) if ids.len() > MAX_IDS => {
            return Err(Error::TooLarge("`ids` is over the limit of 10,000; give a filter in `q`".into()));
        }
        (filter, ids) if filter.is_empty() => Filter::ids(ids),
        _ => return Err(Error::Invalid("give `q` or `ids`, not both".into())),
    };
    let (mut statuses, mut matching) = (draft.action.statuses().to_vec(), filter.clone());
    for status in [Status::Resolved, Status::Resent].into_iter().filter(|_| draft.action == Action::Retry) {
        let asking =
            if draft.include_resolved { Some(filter.clone()) } else { filter.asking(&|term| term.names(status)) };
        statuses.extend(asking.as_ref().map(|_| status));
        // Naming it in one alternative does not send those of the others again.
        if let Some(asking) = asking.filter(|asking| *asking != filter) {
            let others = Filter::Not(Box::new(Term::is(Field::Status, status).into()));
            matching = Filter::And(vec![matching, Filter::Or(vec![others, asking])]);
        }
    }
    let query = Query::compile(db, &matching).await?;
    let mut tx = db.begin().await?;
    let row = fix_set(&mut tx, actor, draft.action, &filter, query, &statuses).await.map_err(|error| {
        if error.is_timeout() {
            Error::TooLarge("this filter takes over 5 minutes; narrow it by source or time".into())
        } else {
            error
        }
    })?;
    tx.commit().await?;
    super::get(db, actor, OperationId(row.id)).await
}

pub(super) async fn fix_set(
    tx: &mut Tx,
    actor: &Actor,
    action: Action,
    filter: &Filter,
    mut query: Query,
    statuses: &[Status],
) -> Result<row::Model> {
    tx.limit("statement_timeout", PATIENCE).await?;
    let sql = format!(
        "select e.source_id, e.status, array_agg(e.id) {} group by 1, 2, e.id >> 16",
        query.matches(0, i64::MAX)
    );
    let mut groups = BTreeMap::<(i64, Status), Vec<EntryId>>::new();
    let mut rows = query.build::<(i64, Status, Vec<EntryId>)>(sql).fetch(tx.sql());
    while let Some((source, status, ids)) = rows.try_next().await? {
        groups.entry((source, status)).or_default().extend(ids);
    }
    drop(rows);

    let sources = sources::by_id(tx).await?;
    let (mut ids, mut preview, mut skipped) = (Vec::new(), Preview::default(), BTreeMap::<String, i64>::new());
    for ((source, status), group) in groups {
        let (source, count) = (&sources[&source], group.len() as i64);
        if !statuses.contains(&status) {
            let reason = match (action, status) {
                (Action::Restore | Action::Erase, _) => "not purged".into(),
                (_, Status::Retrying) => "an attempt is under way".into(),
                _ => format!("already {status}"),
            };
            *skipped.entry(reason).or_default() += count;
        } else if action == Action::Retry && source.destination.is_none() {
            *skipped.entry(format!("{} has no destination", source.name)).or_default() += count;
        } else {
            preview.sources.entry(source.name.clone()).or_default().insert(status, count);
            ids.extend(group);
        }
    }
    ids.sort_unstable();
    preview.skipped = skipped.into_iter().map(|(reason, count)| Skipped { count, reason }).collect();
    if ids.is_empty() && statuses == [Status::Purged] && !filter.asks_for(Status::Purged) {
        preview
            .skipped
            .push(Skipped { count: 0, reason: "purged entries match only `status:purged` or their id".into() });
    }
    preview.unknown_sources = sources::unknown_in(tx.sql(), filter).await?;
    preview.sample = ids.iter().step_by(ids.len().div_ceil(5).max(1)).copied().collect();
    if action == Action::Erase {
        let ready =
            "select id::text from restante.export where recipe = 'entries' and state = 'READY' order by export.id";
        preview.packages = sqlx::query_scalar(ready).fetch_all(tx.sql()).await?;
    }

    let operation = row::ActiveModel {
        action: Set(action),
        state: Set(State::Draft),
        filter: Set(filter.to_string()),
        statuses: Set(statuses.iter().map(Status::to_string).collect()),
        count: Set(ids.len() as i64),
        preview: Set(preview),
        actor: Set(actor.name.clone()),
        ..Default::default()
    };
    let operation = operation.insert(tx).await?;
    for (number, batch) in ids.chunks(BATCH).enumerate() {
        sqlx::query("insert into restante.operation_batch values ($1, $2, $3[1], $3[cardinality($3)], $3)")
            .bind(operation.id)
            .bind((number * BATCH) as i64)
            .bind(batch)
            .execute(tx.sql())
            .await?;
    }
    Ok(operation)
}
