//! An export's record, and who may see it.

use std::collections::BTreeSet;

use sea_orm::{
    Condition, FromJsonQueryResult, QueryOrder, QuerySelect, QueryTrait,
    entity::prelude::*,
    sea_query::{SelectStatement, extension::postgres::PgExpr},
};
use serde::{Deserialize, Serialize};

use super::{
    ExportId, Exports, Params, State,
    row::{download, export, link, request},
};
use crate::{
    Error, Listing, Paging, Result, Time,
    actor::{Actor, Permission},
    audit, text,
};

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct Export {
    pub id: ExportId,
    pub state: State,
    pub recipe: String,
    pub recipe_hash: Option<String>,
    pub title: String,
    pub params: Params,
    pub formats: Vec<String>,
    pub subject: String,
    /// The schedule that asked for it, if one did.
    pub schedule: Option<String>,
    pub requests: Vec<Requester>,
    pub progress: Progress,
    pub contents: Contents,
    pub size: Option<i64>,
    pub sha256: Option<String>,
    /// Names the store that it was written to.
    pub location: Option<String>,
    /// For a schedule's package, its name in that store, after any prefix.
    pub object_key: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub requested_at: Time,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub started_at: Option<Time>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub snapshot_at: Option<Time>,
    /// How long the snapshot was held.
    pub snapshot_ms: Option<i64>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub ready_at: Option<Time>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Time>,
    /// When it failed, or when its bytes were found to be gone.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub ended_at: Option<Time>,
    /// Why it failed, or why its deletion is overdue.
    pub error: Option<String>,
    /// Who cancelled it, or deleted it early.
    pub end_reason: Option<String>,
    pub delivery: Delivery,
    /// When the download began that completed the delivery, or else the last that sent anything.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub delivered_at: Option<Time>,
    pub downloads: Vec<Download>,
    /// Links that have neither expired nor been revoked.
    pub live_links: usize,
    /// Whether the caller may download, cancel or delete it.
    pub is_yours: bool,
}

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct Requester {
    pub requester: String,
    pub reason: String,
    #[schema(value_type = String, format = DateTime)]
    pub at: Time,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, utoipa::ToSchema)]
pub struct Progress {
    /// `reading` or `writing`, while it runs.
    pub phase: Option<String>,
    pub tries: i32,
    pub rows: i64,
    pub files: i64,
    pub bytes: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, FromJsonQueryResult, utoipa::ToSchema)]
pub struct Contents {
    pub items: Vec<Content>,
    /// How many listed files were not in their store, and the first hundred of them.
    pub missing_count: u64,
    pub missing: Vec<String>,
}

/// A table in one format, or a group of files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Content {
    /// Under `data/`; that of a group ends with `/`.
    pub path: String,
    /// Rows or files.
    pub count: u64,
    pub bytes: u64,
}

word_enum!(
    /// How much of the package has left the server, over all its downloads.
    Delivery { Never = "never", Partly = "partly", InFull = "in_full" }
);

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct Download {
    /// Who downloaded, or who made the link.
    pub actor: String,
    pub by_link: bool,
    pub address: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub started_at: Time,
    pub first_byte: i64,
    pub asked: i64,
    pub sent: i64,
}

/// Which exports to list. A blank value is no condition.
#[derive(Clone, Debug, Default, Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default)]
pub struct ExportQuery {
    /// One or more, with commas. `overdue` is READY and past its expiry.
    pub state: String,
    pub recipe: String,
    /// Part of a requester's name.
    pub requester: String,
    /// Part of the subject.
    pub subject: String,
    pub from: String,
    pub to: String,
}

impl Export {
    /// Past its expiry, but not yet seen to be gone.
    pub fn is_overdue(&self) -> bool {
        self.state == State::Ready && self.expires_at.is_some_and(|expiry| expiry <= chrono::Utc::now())
    }
}

fn requested_by(condition: Expr) -> SelectStatement {
    request::Entity::find().select_only().column(request::Column::ExportId).filter(condition).into_query()
}

/// The exports whose records the actor may read.
fn visible(actor: &Actor) -> Result<Select<export::Entity>> {
    actor.require(Permission::UseExports)?;
    let own = requested_by(request::Column::AccountId.eq(actor.account.map_or(0, |account| account.0)));
    Ok(export::Entity::find().filter(
        Condition::all().add_option((!actor.may(Permission::Audit)).then(|| export::Column::Id.in_subquery(own))),
    ))
}

impl Exports {
    pub async fn get(&self, actor: &Actor, id: ExportId) -> Result<Export> {
        let rows = visible(actor)?.filter(export::Column::Id.eq(id.0)).all(self.db.orm()).await?;
        self.describe(actor, rows).await?.pop().ok_or_else(|| super::missing(id))
    }

    /// The export, if its package is open to the actor.
    pub(super) async fn own(&self, actor: &Actor, id: ExportId) -> Result<Export> {
        let export = self.get(actor, id).await?;
        if !export.is_yours {
            return Err(Error::Forbidden("A package is open only to those who requested it, and to admins.".into()));
        }
        Ok(export)
    }

    pub async fn list(&self, actor: &Actor, query: &ExportQuery, paging: Paging) -> Result<Listing<Export>> {
        let holds = |column: Expr, part: &str| column.ilike(format!("%{}%", text::like_literal(part.trim())));
        let given = |value: &str| !value.trim().is_empty();
        let mut states = Condition::any();
        for state in query.state.split(',').filter(|state| given(state)) {
            states = states.add(match state.trim().eq_ignore_ascii_case("overdue") {
                true => Condition::all()
                    .add(export::Column::State.eq(State::Ready))
                    .add(export::Column::ExpiresAt.lte(chrono::Utc::now())),
                false => Condition::all().add(export::Column::State.eq(state.parse::<State>()?)),
            });
        }
        let by_requester = || {
            export::Column::Id.in_subquery(requested_by(holds(Expr::col(request::Column::Requester), &query.requester)))
        };
        let conditions = audit::period(export::Column::RequestedAt, &query.from, &query.to)?
            .add(export::Column::Id.lt(paging.before()))
            .add_option((!states.is_empty()).then_some(states))
            .add_option(
                given(&query.recipe)
                    .then(|| Expr::col(export::Column::Recipe).ilike(text::like_literal(query.recipe.trim()))),
            )
            .add_option(given(&query.subject).then(|| holds(Expr::col(export::Column::Subject), &query.subject)))
            .add_option(given(&query.requester).then(by_requester));
        let rows = visible(actor)?.filter(conditions).order_by_desc(export::Column::Id).limit(paging.limit()? + 1);
        let exports = self.describe(actor, rows.all(self.db.orm()).await?).await?;
        Ok(Listing::cut(exports, paging.limit()?, |export| export.id.0))
    }

    async fn describe(&self, actor: &Actor, rows: Vec<export::Model>) -> Result<Vec<Export>> {
        let (db, ids) = (self.db.orm(), || rows.iter().map(|row| row.id));
        let requests = request::Entity::find()
            .filter(request::Column::ExportId.is_in(ids()))
            .order_by_asc(request::Column::Id)
            .all(db)
            .await?;
        let downloads = download::Entity::find()
            .filter(download::Column::ExportId.is_in(ids()))
            .order_by_asc(download::Column::Id)
            .all(db)
            .await?;
        let links =
            link::Entity::find().filter(link::Column::ExportId.is_in(ids())).filter(link::Column::RevokedAt.is_null());
        let links = links.filter(link::Column::ExpiresAt.gt(chrono::Utc::now())).all(db).await?;

        let describe = |row: export::Model| {
            let requests: Vec<_> = requests.iter().filter(|request| request.export_id == row.id).cloned().collect();
            let has_asked = requests
                .iter()
                .any(|request| actor.account.is_some_and(|account| request.account_id == Some(account.0)));
            let still_may = self.recipes.get(&row.recipe).is_none_or(|recipe| actor.has_any(&recipe.roles));
            let downloads: Vec<_> =
                downloads.iter().filter(|download| download.export_id == row.id).cloned().map(Download::from).collect();
            let (delivery, delivered_at) = delivery(&downloads, row.size.unwrap_or(i64::MAX));
            Export {
                id: ExportId(row.id),
                is_yours: actor.may(Permission::Administer) || has_asked && still_may,
                requests: requests
                    .into_iter()
                    .map(|request::Model { requester, reason, at, .. }| Requester { requester, reason, at })
                    .collect(),
                delivery,
                delivered_at,
                downloads,
                live_links: links.iter().filter(|link| link.export_id == row.id && row.state == State::Ready).count(),
                progress: Progress {
                    phase: row.phase,
                    tries: row.tries,
                    rows: row.rows,
                    files: row.files,
                    bytes: row.bytes,
                },
                contents: row.contents.unwrap_or_default(),
                state: row.state,
                recipe: row.recipe,
                recipe_hash: row.recipe_hash,
                title: row.title,
                params: row.params,
                formats: row.formats,
                subject: row.subject,
                size: row.size,
                sha256: row.sha256,
                location: row.location,
                object_key: row.object_key.filter(|_| row.schedule.is_some()),
                schedule: row.schedule,
                requested_at: row.requested_at,
                started_at: row.started_at,
                snapshot_at: row.snapshot_at,
                snapshot_ms: row.snapshot_ms,
                ready_at: row.ready_at,
                expires_at: row.expires_at,
                ended_at: row.ended_at,
                error: row.error,
                end_reason: row.end_reason,
            }
        };
        Ok(rows.into_iter().map(describe).collect())
    }
}

impl From<download::Model> for Download {
    fn from(
        download::Model { actor, link_id, address, started_at, first_byte, asked, sent, .. }: download::Model,
    ) -> Self {
        Self { actor, by_link: link_id.is_some(), address, started_at, first_byte, asked, sent }
    }
}

fn delivery(downloads: &[Download], size: i64) -> (Delivery, Option<Time>) {
    // Everything before `covered` has been sent; `beyond` holds ranges that do not join up with that yet.
    let (mut covered, mut beyond, mut so_far) = (0, BTreeSet::new(), (Delivery::Never, None));
    for download in downloads.iter().filter(|download| download.sent > 0) {
        beyond.insert((download.first_byte, download.first_byte + download.sent));
        while let Some(&(_, end)) = beyond.first().filter(|(start, _)| *start <= covered) {
            covered = end.max(covered);
            beyond.pop_first();
        }
        if covered >= size {
            return (Delivery::InFull, Some(download.started_at));
        }
        so_far = (Delivery::Partly, Some(download.started_at));
    }
    so_far
}
