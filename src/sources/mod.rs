//! Sources: the consumers that entries failed in, each with its policy and its destination's health.

mod policy;
pub(crate) mod row;

use std::collections::{BTreeMap, BTreeSet, HashMap};

pub use policy::{Backoff, Policy, SourceSettings};
use sea_orm::{ActiveValue::Set, DbBackend, QueryOrder, Statement, entity::prelude::*};
use serde::{Deserialize, Serialize};

use crate::{
    Error, Result, Time,
    actor::{Actor, Permission},
    audit::Event,
    db::{Db, Topic, Tx},
    destinations::Kind,
    filter::{Field, Filter, Status, Subject, Term},
    text,
};

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct Source {
    pub name: String,
    pub destination: Option<Kind>,
    /// The destination's host or database.
    pub target: Option<String>,
    pub policy: Option<Policy>,
    pub paused: bool,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub down_since: Option<Time>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub probe_at: Option<Time>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub answered_at: Option<Time>,
    /// What the destination last said, while it is unavailable.
    pub trouble: Option<String>,
    #[schema(value_type = Object)]
    pub entries: BTreeMap<Status, i64>,
}

pub async fn list(db: &Db, actor: &Actor) -> Result<Vec<Source>> {
    actor.require(Permission::ReadEntries)?;
    Ok(all(db).await?.into_iter().map(|(_, source)| source).collect())
}

/// Every source, in order of name, with its id.
pub(crate) async fn all(db: &Db) -> Result<Vec<(i64, Source)>> {
    let tally: Vec<(i64, Status, i64)> =
        sqlx::query_as("select source_id, status, sum(entries)::bigint from restante.tally group by 1, 2")
            .fetch_all(db.pool())
            .await?;
    let mut entries = HashMap::<i64, BTreeMap<Status, i64>>::new();
    for (source, status, count) in tally {
        entries.entry(source).or_default().insert(status, count);
    }
    let rows = row::Entity::find().order_by_asc(row::Column::FoldedName).all(db.orm()).await?;
    let mut source = |row: row::Model| Source {
        policy: row.policy().copied(),
        destination: row.destination.and_then(|kind| kind.parse().ok()),
        entries: entries.remove(&row.id).unwrap_or_default(),
        name: row.name,
        target: row.target,
        paused: row.paused,
        down_since: row.down_since,
        probe_at: row.probe_at,
        answered_at: row.answered_at,
        trouble: row.trouble,
    };
    Ok(rows.into_iter().map(|row| (row.id, source(row))).collect())
}

/// A name in a filter that no source has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct UnknownSource {
    pub name: String,
    pub suggestion: Option<String>,
}

/// Such a name is no error, since a source is made by its first entry. But a misspelt one excludes nothing.
pub(crate) async fn unknown_in(db: impl sqlx::PgExecutor<'_>, filter: &Filter) -> Result<Vec<UnknownSource>> {
    let values = filter.terms().into_iter().flat_map(|(term, _)| match term {
        Term::Is(Subject::Field(Field::Source), values) => &values[..],
        _ => &[],
    });
    let named: BTreeSet<_> = values.filter(|value| value.wildcard().is_none()).map(|value| &value.text).collect();
    if named.is_empty() {
        return Ok(Vec::new());
    }
    let known: Vec<String> = sqlx::query_scalar("select name from restante.source").fetch_all(db).await?;
    let folded: BTreeSet<_> = known.iter().map(|name| text::fold(name)).collect();
    let unknown = |name: &String| UnknownSource {
        name: name.clone(),
        suggestion: text::closest(name, known.iter().map(String::as_str)).map(String::from),
    };
    Ok(named.into_iter().filter(|name| !folded.contains(&text::fold(name))).take(5).map(unknown).collect())
}

pub async fn set_paused(db: &Db, actor: &Actor, name: &str, paused: bool, reason: Option<&str>) -> Result<()> {
    actor.require(Permission::Operate)?;
    let tx = db.begin().await?;
    let source = named(&tx, name).await?;
    row::ActiveModel { id: Set(source.id), paused: Set(paused), ..Default::default() }.update(&tx).await?;
    let action = if paused { "source.pause" } else { "source.resume" };
    Event::new(actor, action, format!("source {}", source.name)).reason(text::remark(reason)?).record(&tx).await?;
    tx.commit().await?;
    db.wake(Topic::Deliveries).await;
    Ok(())
}

/// Pauses or resumes every source that there is, and returns how many.
pub async fn set_all_paused(db: &Db, actor: &Actor, paused: bool, reason: Option<&str>) -> Result<usize> {
    let sources = list(db, actor).await?;
    for source in &sources {
        set_paused(db, actor, &source.name, paused, reason).await?;
    }
    Ok(sources.len())
}

/// Makes `settings` the policies that every process works by. A source that is not in it loses its destination.
pub async fn publish(db: &Db, settings: &BTreeMap<String, SourceSettings>) -> Result<()> {
    let mut tx = db.begin().await?;
    ensure(&mut tx, settings.keys().map(String::as_str)).await?;
    let configured: HashMap<_, _> = settings.iter().map(|(name, source)| (text::fold(name), source)).collect();
    for source in row::Entity::find().order_by_asc(row::Column::Id).all(&tx).await? {
        let settings = configured.get(&source.folded_name);
        let destination = settings.and_then(|settings| settings.destination.as_ref());
        let (kind, target) = destination.map(|destination| destination.describe()).unzip();
        if destination.is_none() && source.destination.is_some() {
            tracing::warn!(source = source.name, "this configuration takes away its destination, so nothing is sent");
        }
        if destination.is_some() || source.destination.is_some() {
            let change = row::ActiveModel {
                id: Set(source.id),
                destination: Set(kind.map(|kind| kind.to_string())),
                target: Set(target),
                policy: Set(settings.map(|settings| settings.policy()).transpose()?.flatten().map(row::Published)),
                probe_at: Set(None),
                ..Default::default()
            };
            change.update(&tx).await?;
        }
    }
    tx.commit().await?;
    db.wake(Topic::Deliveries).await;
    Ok(())
}

pub(crate) async fn named(db: &impl ConnectionTrait, name: &str) -> Result<row::Model> {
    let found = row::Entity::find().filter(row::Column::FoldedName.eq(text::fold(name))).one(db).await?;
    found.ok_or_else(|| Error::NotFound(format!("the source `{name}`")))
}

pub(crate) async fn by_id(db: &impl ConnectionTrait) -> Result<HashMap<i64, row::Model>> {
    Ok(row::Entity::find().all(db).await?.into_iter().map(|source| (source.id, source)).collect())
}

/// The sources with these names, by name as given. Those that are new are created.
pub(crate) async fn ensure<'a>(
    tx: &mut Tx,
    names: impl Iterator<Item = &'a str>,
) -> Result<HashMap<&'a str, row::Model>> {
    let mut folded = BTreeMap::new();
    for name in names {
        folded.entry(name).or_insert_with(|| text::fold(name));
    }
    loop {
        let names = [folded.values().cloned().collect::<Vec<_>>().into()];
        let by_name = Statement::from_sql_and_values(
            DbBackend::Postgres,
            "select * from restante.source where folded_name = any($1)",
            names,
        );
        let known = row::Entity::find().from_raw_sql(by_name).all(tx).await?;
        let known: HashMap<_, _> = known.iter().map(|source| (&source.folded_name, source)).collect();
        if folded.values().all(|folded| known.contains_key(folded)) {
            return Ok(folded.iter().map(|(name, folded)| (*name, known[folded].clone())).collect());
        }
        sqlx::query(
            "insert into restante.source (name, folded_name)
             select * from unnest($1::text[], $2::text[]) order by 2 on conflict do nothing",
        )
        .bind(folded.keys().map(|name| name.trim()).collect::<Vec<_>>())
        .bind(folded.values().collect::<Vec<_>>())
        .execute(tx.sql())
        .await?;
    }
}
