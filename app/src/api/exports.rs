//! Recipes, exports and download links.

use axum::{
    Json,
    extract::{Path, Query},
    http::StatusCode,
};
use restante_engine::{
    Listing, Paging,
    exports::{Choice, Export, ExportId, ExportQuery, ExportRequest, Params, RecipeCard},
    scheduler::Engines,
};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{Created, Input, Link, Reason, Reply};
use crate::web::{download, failure::Problem, guard::Caller};

pub fn routes() -> OpenApiRouter<Engines> {
    OpenApiRouter::new()
        .routes(routes!(list_recipes))
        .routes(routes!(lookup))
        .routes(routes!(subject))
        .routes(routes!(request_export, list_exports))
        .routes(routes!(get_export))
        .routes(routes!(cancel_export))
        .routes(routes!(delete_export))
        .routes(routes!(make_link, revoke_links))
}

/// List the recipes that the caller may ask for
#[utoipa::path(get, path = "/recipes", responses((status = 200, body = Listing<RecipeCard>)))]
async fn list_recipes(Caller { engine, actor }: Caller) -> Reply<Listing<RecipeCard>> {
    Ok(Json(engine.exports.recipes(&actor)?.into()))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Typed {
    param: String,
    /// Part of what is known, such as an e-mail address.
    q: String,
}

/// Find values for a recipe's parameter
#[utoipa::path(get, path = "/recipes/{name}/lookup", params(Typed), responses((status = 200, body = Listing<Choice>)))]
async fn lookup(
    Caller { engine, actor }: Caller,
    Path(name): Path<String>,
    Query(typed): Query<Typed>,
) -> Reply<Listing<Choice>> {
    Ok(Json(engine.exports.lookup(&actor, &name, &typed.param, &typed.q).await?.into()))
}

#[derive(Serialize, ToSchema)]
struct Subject {
    subject: String,
}

/// Who or what a package with these parameters would be about
#[utoipa::path(post, path = "/recipes/{name}/subject", request_body = Params, responses((status = 200, body = Subject)))]
async fn subject(
    Caller { engine, actor }: Caller,
    Path(name): Path<String>,
    Input(params): Input<Params>,
) -> Reply<Subject> {
    Ok(Json(Subject { subject: engine.exports.subject(&actor, &name, &params).await? }))
}

/// Ask for a package
#[utoipa::path(post, path = "/exports", request_body = ExportRequest, responses(
    (status = 202, body = Export), (status = 200, body = Export, description = "An equal request is in flight")))]
async fn request_export(Caller { engine, actor }: Caller, Input(request): Input<ExportRequest>) -> Created<Export> {
    let (export, is_new) = engine.exports.request(&actor, &request).await?;
    Ok((if is_new { StatusCode::ACCEPTED } else { StatusCode::OK }, Json(export)))
}

/// List the caller's exports, or all of them for an auditor or admin
#[utoipa::path(get, path = "/exports", params(ExportQuery, Paging), responses((status = 200, body = Listing<Export>)))]
async fn list_exports(
    Caller { engine, actor }: Caller,
    Query(query): Query<ExportQuery>,
    Query(paging): Query<Paging>,
) -> Reply<Listing<Export>> {
    Ok(Json(engine.exports.list(&actor, &query, paging).await?))
}

/// An export's record
#[utoipa::path(get, path = "/exports/{id}", responses((status = 200, body = Export)))]
async fn get_export(Caller { engine, actor }: Caller, Path(id): Path<ExportId>) -> Reply<Export> {
    Ok(Json(engine.exports.get(&actor, id).await?))
}

/// Cancel an export that is PENDING or RUNNING
#[utoipa::path(post, path = "/exports/{id}/cancel", responses((status = 200, body = Export)))]
async fn cancel_export(Caller { engine, actor }: Caller, Path(id): Path<ExportId>) -> Reply<Export> {
    Ok(Json(engine.exports.cancel(&actor, id).await?))
}

/// Destroy a READY package now; its record stays
#[utoipa::path(post, path = "/exports/{id}/delete", request_body = Option<Reason>, responses((status = 200, body = Export)))]
async fn delete_export(
    Caller { engine, actor }: Caller,
    Path(id): Path<ExportId>,
    Input(input): Input<Reason>,
) -> Reply<Export> {
    Ok(Json(engine.exports.delete(&actor, id, input.reason.as_deref()).await?))
}

/// Make a download link that needs no login
#[utoipa::path(post, path = "/exports/{id}/links", responses((status = 201, body = Link)))]
async fn make_link(Caller { engine, actor }: Caller, Path(id): Path<ExportId>) -> Created<Link> {
    let link = engine.exports.make_link(&actor, id).await?;
    Ok((StatusCode::CREATED, Json(Link { url: download::link_url(&link), expires_at: link.expires_at })))
}

/// Revoke all of an export's links
#[utoipa::path(delete, path = "/exports/{id}/links", responses((status = 204)))]
async fn revoke_links(Caller { engine, actor }: Caller, Path(id): Path<ExportId>) -> Result<StatusCode, Problem> {
    engine.exports.revoke_links(&actor, id).await?;
    Ok(StatusCode::NO_CONTENT)
}
