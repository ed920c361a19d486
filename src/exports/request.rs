//! Asking for a package: finding its subject, confirming it, and creating the row.

use std::time::Duration;

use sea_orm::{ActiveModelTrait, ActiveValue::Set};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};
use sqlx::{AssertSqlSafe, PgConnection, Postgres, Transaction, postgres::PgArguments, types::Json};

use super::{
    Export, ExportId, Exports, Format, Params, Recipe, Schedule,
    recipe::{ENTRIES, subquery},
    row,
};
use crate::{
    Error, Paging, Result,
    actor::Actor,
    audit::Event,
    db::{Topic, Tx},
    entries::search::{Search, search},
    error::describe_sql,
    filter::Filter,
    text,
};

#[derive(Clone, Debug, Default, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ExportRequest {
    pub recipe: String,
    #[serde(default)]
    pub params: Params,
    #[serde(default)]
    pub reason: String,
    /// Both if absent.
    #[serde(default)]
    pub formats: Vec<Format>,
}

/// One thing that a lookup found.
#[derive(Clone, Debug, Serialize, sqlx::FromRow, utoipa::ToSchema)]
pub struct Choice {
    pub value: String,
    pub label: String,
}

fn source_failed(error: sqlx::Error) -> Error {
    Error::Unavailable(format!("the recipe's database failed: {}", describe_sql(&error)))
}

/// The parameters in words, such as "Customer 7".
pub(super) fn in_words(recipe: &Recipe, params: &Params) -> String {
    let word = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let words: Vec<_> =
        recipe.params.iter().map(|param| format!("{} {}", param.label(), word(&params.0[&param.name]))).collect();
    words.join(", ")
}

/// Who or what the package is about. Fails if the recipe's `subject` query finds nothing.
pub(super) async fn subject_in(
    connection: &mut PgConnection,
    recipe: &Recipe,
    params: &Params,
    arguments: PgArguments,
) -> Result<String> {
    let Some(query) = &recipe.subject else { return Ok(in_words(recipe, params)) };
    let sql = AssertSqlSafe(format!("select left(subject::text, 500) from {} (subject) limit 1", subquery(query)));
    let found: Option<Option<String>> =
        sqlx::query_scalar_with(sql, arguments).fetch_optional(connection).await.map_err(source_failed)?;
    let found = found.ok_or_else(|| {
        Error::Invalid(format!("{} does not exist, so there is nothing to export", in_words(recipe, params)))
    })?;
    Ok(found.unwrap_or_else(|| in_words(recipe, params)))
}

impl Exports {
    async fn glance(&self, recipe: &Recipe) -> Result<Transaction<'static, Postgres>> {
        self.pool(recipe)
            .begin_with("begin read only; set local statement_timeout = '10s'")
            .await
            .map_err(source_failed)
    }

    /// Finds values for a parameter by part of what a person knows, such as an e-mail address.
    pub async fn lookup(&self, actor: &Actor, recipe: &str, param: &str, typed: &str) -> Result<Vec<Choice>> {
        let (_, recipe) = self.recipe(actor, recipe)?;
        let query = recipe.params.iter().find(|known| known.name == param).and_then(|param| param.lookup.as_ref());
        let query = query.ok_or_else(|| Error::NotFound(format!("a lookup for `{param}`")))?;
        if typed.trim().is_empty() {
            return Ok(Vec::new());
        }
        let sql = format!(
            "select value::text, coalesce(label::text, value::text) as label from {} where value is not null limit 10",
            subquery(query)
        );
        let pattern = format!("%{}%", text::like_literal(text::start(typed.trim(), 200)));
        sqlx::query_as(AssertSqlSafe(sql))
            .bind(pattern)
            .fetch_all(&mut *self.glance(recipe).await?)
            .await
            .map_err(source_failed)
    }

    /// The subject of a request, to be confirmed before it is made.
    pub async fn subject(&self, actor: &Actor, recipe: &str, params: &Params) -> Result<String> {
        let (name, recipe) = self.recipe(actor, recipe)?;
        let (params, arguments) = recipe.bind(params)?;
        if name != ENTRIES {
            let subject = subject_in(&mut *self.glance(recipe).await?, recipe, &params, arguments).await?;
            return Ok(if subject.is_empty() { "Everything".into() } else { subject });
        }
        let filter = entries_filter(&params)?;
        let first = Search {
            budget: Duration::from_millis(300),
            ..Search::new(&filter, Paging { limit: Some(1), cursor: None })
        };
        let found = search(&self.db, actor, first).await?.listing;
        if found.items.is_empty() && found.next.is_none() {
            return Err(Error::Invalid("no entry matches this filter, so there is nothing to export".into()));
        }
        Ok(format!("Entries that match {}", text::start(&filter.to_string(), 400)))
    }

    /// Creates the row, or joins an equal request in flight. Also says whether the export is new.
    pub async fn request(&self, actor: &Actor, request: &ExportRequest) -> Result<(Export, bool)> {
        let (name, recipe) = self.recipe(actor, &request.recipe)?;
        let (params, _) = recipe.bind(&request.params)?;
        let reason = text::remark(Some(&request.reason))?;
        let reason = reason.ok_or_else(|| Error::Invalid("give a `reason`; it stays on the export's record".into()))?;
        let subject = self.subject(actor, name, &params).await?;
        let mut tx = self.db.begin().await?;
        let order = Order { name, recipe, params, formats: &request.formats, subject, reason, schedule: None };
        let (id, is_new) = order.place(&mut tx, actor).await?;
        tx.commit().await?;
        let export = self.get(actor, id).await?;
        self.db.wake(Topic::Exports).await;
        Ok((export, is_new))
    }
}

/// A request that has been checked.
pub(super) struct Order<'a> {
    pub name: &'a str,
    pub recipe: &'a Recipe,
    pub params: Params,
    pub formats: &'a [Format],
    pub subject: String,
    pub reason: String,
    pub schedule: Option<(&'a str, &'a Schedule)>,
}

impl Order<'_> {
    pub async fn place(self, tx: &mut Tx, actor: &Actor) -> Result<(ExportId, bool)> {
        let Self { name, recipe, params, formats, subject, reason, schedule } = self;
        let wanted = Format::ALL.iter().filter(|format| formats.is_empty() || formats.contains(format));
        let formats: Vec<_> = wanted.map(|format| format.as_str()).collect();
        let (schedule_name, schedule) = schedule.unzip();
        // The update changes nothing, but holds the row so that it cannot end before this asker is on it.
        let (id, is_new): (ExportId, bool) = sqlx::query_as(
            "insert into restante.export as e (state, recipe, title, params, formats, subject, request_hash, schedule, store, ttl_ms)
             values ('PENDING', $1, $2, $3, $4, $5, $6, $7, $8, $9)
             on conflict (request_hash) where state in ('PENDING', 'RUNNING') do update set tries = e.tries
             returning id, xmax = 0",
        )
        .bind(name)
        .bind(&recipe.title)
        .bind(Json(&params))
        .bind(&formats)
        .bind(subject)
        .bind(hex::encode(Sha256::digest(serde_json::to_vec(&(name, &params, &formats, schedule_name))?)))
        .bind(schedule_name)
        .bind(schedule.and_then(|schedule| schedule.store.as_ref()))
        .bind(schedule.and_then(|schedule| schedule.ttl).map(|ttl| ttl.0.as_millis() as i64))
        .fetch_one(tx.sql())
        .await?;
        let asker = row::request::ActiveModel {
            export_id: Set(id.0),
            account_id: Set(actor.account.map(|account| account.0)),
            requester: Set(actor.name.clone()),
            reason: Set(reason.clone()),
            ..Default::default()
        };
        asker.insert(tx).await?;
        let event = Event::new(actor, "export.request", format!("export {id}")).reason(Some(reason));
        event.detail(serde_json::json!({ "recipe": name })).record(tx).await?;
        Ok((id, is_new))
    }
}

pub(super) fn entries_filter(params: &Params) -> Result<Filter> {
    Ok(params.0.get("q").and_then(Value::as_str).unwrap_or_default().parse()?)
}
