//! Entries, causes and the figures about them.

use axum::{
    Json,
    body::Bytes,
    extract::{Path, Query},
    http::StatusCode,
    response::Response,
};
use restante_engine::{
    Error, Paging,
    actor::Permission,
    entries::{
        self, CauseId, EntryId,
        causes::{self, Cause},
        completion::{self, Suggestion},
        detail::{self, Entry},
        overview::{self, Overview, Period, Trend},
        search::{self, Found, Search},
        survey::{self, Survey},
        traits::{self, Traits},
    },
    filter::Filter,
    operations,
    scheduler::Engines,
};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{Created, Input, Reply};
use crate::web::{download, failure::Problem, guard::Caller};

pub fn routes() -> OpenApiRouter<Engines> {
    OpenApiRouter::new()
        .routes(routes!(report, list_entries))
        .routes(routes!(get_entry))
        .routes(routes!(get_body))
        .routes(routes!(edit_entry))
        .routes(routes!(get_survey))
        .routes(routes!(complete))
        .routes(routes!(get_overview))
        .routes(routes!(list_causes))
        .routes(routes!(get_cause))
        .routes(routes!(get_trend))
        .routes(routes!(get_traits))
        .routes(routes!(set_note))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Matching {
    /// A filter.
    #[serde(default)]
    q: String,
}

impl Matching {
    fn filter(&self) -> Result<Filter, Error> {
        Ok(self.q.parse()?)
    }
}

#[derive(Serialize, ToSchema)]
struct Ids {
    ids: Vec<EntryId>,
}

/// Report failed events: one object, an array or NDJSON
#[utoipa::path(post, path = "/entries", request_body(content = Object), responses((status = 201, body = Ids)))]
async fn report(Caller { engine, actor }: Caller, body: Bytes) -> Created<Ids> {
    actor.require(Permission::Report)?;
    let reports = match body.len() {
        ..65_536 => entries::read_request(&body)?,
        _ => tokio::task::spawn_blocking(move || entries::read_request(&body)).await.map_err(Error::from)??,
    };
    Ok((StatusCode::CREATED, Json(Ids { ids: engine.intake.report(&actor, reports).await? })))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Columns {
    /// Up to eight payload paths with commas between them, such as `payload.total`.
    #[serde(default)]
    columns: String,
}

/// List the entries that match, newest first
#[utoipa::path(get, path = "/entries", params(Matching, Columns, Paging), responses((status = 200, body = Found)))]
async fn list_entries(
    Caller { engine, actor }: Caller,
    Query(matching): Query<Matching>,
    Query(Columns { columns }): Query<Columns>,
    Query(paging): Query<Paging>,
) -> Reply<Found> {
    let (filter, columns) = (matching.filter()?, entries::columns::read(&columns)?);
    let search = Search { columns: &columns, ..Search::new(&filter, paging) };
    Ok(Json(engine.read(&actor, |db| search::search(db, &actor, search.clone())).await?))
}

/// All about one entry
#[utoipa::path(get, path = "/entries/{id}", responses((status = 200, body = Entry)))]
async fn get_entry(Caller { engine, actor }: Caller, Path(id): Path<EntryId>) -> Reply<Entry> {
    Ok(Json(detail::get(&engine.db, &actor, id).await?))
}

/// An entry's original bytes
#[utoipa::path(get, path = "/entries/{id}/body", responses(
    (status = 200, content_type = "application/octet-stream"), (status = 204, description = "A tombstone")))]
async fn get_body(caller: Caller, Path(id): Path<EntryId>) -> Result<Response, Problem> {
    Ok(download::entry_body(&caller, id).await?)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Why {
    reason: Option<String>,
}

/// Edit and retry: send a linked copy whose body is this request's, and resolve the original
#[utoipa::path(post, path = "/entries/{id}/edits", params(Why), request_body(content_type = "application/octet-stream"),
    responses((status = 201, body = Entry)))]
async fn edit_entry(
    Caller { engine, actor }: Caller,
    Path(id): Path<EntryId>,
    Query(why): Query<Why>,
    body: Bytes,
) -> Created<Entry> {
    let copy = operations::edit_and_retry(&engine.db, &actor, id, body, why.reason.as_deref()).await?;
    Ok((StatusCode::CREATED, Json(detail::get(&engine.db, &actor, copy).await?)))
}

/// The count, facets and histogram of the entries that match
#[utoipa::path(get, path = "/survey", params(Matching), responses((status = 200, body = Survey)))]
async fn get_survey(Caller { engine, actor }: Caller, Query(matching): Query<Matching>) -> Reply<Survey> {
    let filter = matching.filter()?;
    Ok(Json(engine.read(&actor, |db| survey::survey(db, &actor, &filter, survey::THOROUGH)).await?))
}

/// Ways to finish the last term of a filter
#[utoipa::path(get, path = "/completions", params(Matching), responses((status = 200, body = Vec<Suggestion>)))]
async fn complete(Caller { engine, actor }: Caller, Query(matching): Query<Matching>) -> Reply<Vec<Suggestion>> {
    Ok(Json(engine.read(&actor, |db| completion::complete(db, &actor, &matching.q)).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Over {
    /// 2h, 24h, 7d or 30d; 24h if absent.
    #[param(value_type = Option<String>)]
    period: Option<Period>,
}

impl Over {
    fn period(&self) -> Period {
        self.period.unwrap_or(Period::Day)
    }
}

/// The figures of the Overview page
#[utoipa::path(get, path = "/overview", params(Over), responses((status = 200, body = Overview)))]
async fn get_overview(Caller { engine, actor }: Caller, Query(over): Query<Over>) -> Reply<Overview> {
    Ok(Json(engine.read(&actor, |db| overview::overview(db, &actor, over.period())).await?))
}

/// List the causes of the entries that match, largest first
#[utoipa::path(get, path = "/causes", params(Matching, Paging), responses((status = 200, body = causes::Counted)))]
async fn list_causes(
    Caller { engine, actor }: Caller,
    Query(matching): Query<Matching>,
    Query(paging): Query<Paging>,
) -> Reply<causes::Counted> {
    let filter = matching.filter()?;
    Ok(Json(engine.read(&actor, |db| causes::list(db, &actor, &filter, paging)).await?))
}

/// One cause
#[utoipa::path(get, path = "/causes/{id}", responses((status = 200, body = Cause)))]
async fn get_cause(Caller { engine, actor }: Caller, Path(id): Path<CauseId>) -> Reply<Cause> {
    Ok(Json(causes::get(&engine.db, &actor, id).await?.0))
}

/// A cause's failures and recoveries over time
#[utoipa::path(get, path = "/causes/{id}/trend", params(Over), responses((status = 200, body = Trend)))]
async fn get_trend(
    Caller { engine, actor }: Caller,
    Path(id): Path<CauseId>,
    Query(over): Query<Over>,
) -> Reply<Trend> {
    Ok(Json(engine.read(&actor, |db| overview::cause_trend(db, &actor, id, over.period())).await?))
}

/// The payload values that set a cause's entries apart from its source's others
#[utoipa::path(get, path = "/causes/{id}/traits", responses((status = 200, body = Traits)))]
async fn get_traits(Caller { engine, actor }: Caller, Path(id): Path<CauseId>) -> Reply<Traits> {
    Ok(Json(engine.read(&actor, |db| traits::traits(db, &actor, id)).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Note {
    note: String,
}

/// Leave a note for colleagues on a cause
#[utoipa::path(put, path = "/causes/{id}/note", request_body = Note, responses((status = 204)))]
async fn set_note(
    Caller { engine, actor }: Caller,
    Path(id): Path<CauseId>,
    Input(input): Input<Note>,
) -> Result<StatusCode, Problem> {
    causes::set_note(&engine.db, &actor, id, &input.note).await?;
    Ok(StatusCode::NO_CONTENT)
}
