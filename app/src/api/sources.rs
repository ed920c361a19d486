//! Sources, and the routes of pull workers.

use axum::{Json, extract::Path, http::StatusCode};
use restante_engine::{
    Listing,
    destinations::TestResult,
    retry::pull::{self, Batch, ClaimRequest, Receipt, Results},
    scheduler::Engines,
    sources::{self, Source},
};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{Input, Reason, Reply};
use crate::web::{failure::Problem, guard::Caller};

pub fn routes() -> OpenApiRouter<Engines> {
    OpenApiRouter::new()
        .routes(routes!(list_sources))
        .routes(routes!(pause_source))
        .routes(routes!(resume_source))
        .routes(routes!(test_source))
        .routes(routes!(claim))
        .routes(routes!(settle))
}

/// List the sources, with their policies, backlogs and health
#[utoipa::path(get, path = "/sources", responses((status = 200, body = Listing<Source>)))]
async fn list_sources(Caller { engine, actor }: Caller) -> Reply<Listing<Source>> {
    Ok(Json(sources::list(&engine.db, &actor).await?.into()))
}

/// Stop sending a source's entries
#[utoipa::path(post, path = "/sources/{name}/pause", request_body = Option<Reason>, responses((status = 204)))]
async fn pause_source(
    Caller { engine, actor }: Caller,
    Path(name): Path<String>,
    Input(input): Input<Reason>,
) -> Result<StatusCode, Problem> {
    sources::set_paused(&engine.db, &actor, &name, true, input.reason.as_deref()).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Send a paused source's entries again
#[utoipa::path(post, path = "/sources/{name}/resume", request_body = Option<Reason>, responses((status = 204)))]
async fn resume_source(
    Caller { engine, actor }: Caller,
    Path(name): Path<String>,
    Input(input): Input<Reason>,
) -> Result<StatusCode, Problem> {
    sources::set_paused(&engine.db, &actor, &name, false, input.reason.as_deref()).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Send a made-up event to a source's destination
#[utoipa::path(post, path = "/sources/{name}/test", responses((status = 200, body = TestResult)))]
async fn test_source(Caller { engine, actor }: Caller, Path(name): Path<String>) -> Reply<TestResult> {
    Ok(Json(engine.test_delivery(&actor, &name).await?))
}

/// Lease a batch of a `pull` source's due entries
#[utoipa::path(post, path = "/sources/{name}/claims", request_body = Option<ClaimRequest>, responses((status = 200, body = Batch)))]
async fn claim(
    Caller { engine, actor }: Caller,
    Path(name): Path<String>,
    Input(request): Input<ClaimRequest>,
) -> Reply<Batch> {
    Ok(Json(pull::claim(&engine.db, &actor, &name, &request).await?))
}

/// Give the results of leased entries
#[utoipa::path(post, path = "/sources/{name}/settlements", request_body = Results,
    responses((status = 200, body = Receipt), (status = 409, description = "The lease has lapsed")))]
async fn settle(
    Caller { engine, actor }: Caller,
    Path(name): Path<String>,
    Input(results): Input<Results>,
) -> Reply<Receipt> {
    Ok(Json(pull::settle(&engine.db, &actor, &name, &results).await?))
}
