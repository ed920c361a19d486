//! Operations.

use axum::{
    Json,
    extract::{Path, Query},
    http::StatusCode,
};
use restante_engine::{
    Listing, Paging,
    operations::{self, Draft, Operation, OperationId, Start},
    scheduler::Engines,
};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{Created, Input, Reply};
use crate::web::guard::Caller;

pub fn routes() -> OpenApiRouter<Engines> {
    OpenApiRouter::new()
        .routes(routes!(draft_operation, list_operations))
        .routes(routes!(get_operation))
        .routes(routes!(get_failures))
        .routes(routes!(start_operation))
        .routes(routes!(cancel_operation))
        .routes(routes!(undo_operation))
}

/// Preview an operation, which fixes its set of entries
#[utoipa::path(post, path = "/operations", request_body = Draft, responses((status = 201, body = Operation)))]
async fn draft_operation(Caller { engine, actor }: Caller, Input(draft): Input<Draft>) -> Created<Operation> {
    Ok((StatusCode::CREATED, Json(operations::draft(&engine.db, &actor, &draft).await?)))
}

/// List the operations that were started
#[utoipa::path(get, path = "/operations", params(Paging), responses((status = 200, body = Listing<Operation>)))]
async fn list_operations(Caller { engine, actor }: Caller, Query(paging): Query<Paging>) -> Reply<Listing<Operation>> {
    Ok(Json(operations::list(&engine.db, &actor, paging).await?))
}

/// An operation's state, progress and outcomes
#[utoipa::path(get, path = "/operations/{id}", responses((status = 200, body = Operation)))]
async fn get_operation(Caller { engine, actor }: Caller, Path(id): Path<OperationId>) -> Reply<Operation> {
    Ok(Json(operations::get(&engine.db, &actor, id).await?))
}

/// The commonest replies to failed attempts among an operation's first thousand entries
#[utoipa::path(get, path = "/operations/{id}/failures", responses((status = 200, body = Listing<operations::Reply>)))]
async fn get_failures(
    Caller { engine, actor }: Caller,
    Path(id): Path<OperationId>,
) -> Reply<Listing<operations::Reply>> {
    Ok(Json(operations::failures(&engine.db, &actor, id).await?.into()))
}

/// Start a draft, or resume an operation that halted
#[utoipa::path(post, path = "/operations/{id}/start", request_body = Option<Start>, responses((status = 200, body = Operation)))]
async fn start_operation(
    Caller { engine, actor }: Caller,
    Path(id): Path<OperationId>,
    Input(start): Input<Start>,
) -> Reply<Operation> {
    Ok(Json(operations::start(&engine.db, &actor, id, &start).await?))
}

/// Cancel an operation
#[utoipa::path(post, path = "/operations/{id}/cancel", responses((status = 200, body = Operation)))]
async fn cancel_operation(Caller { engine, actor }: Caller, Path(id): Path<OperationId>) -> Reply<Operation> {
    Ok(Json(operations::cancel(&engine.db, &actor, id).await?))
}

/// Restore what a purge acted on, as a new operation
#[utoipa::path(post, path = "/operations/{id}/undo", responses((status = 201, body = Operation)))]
async fn undo_operation(Caller { engine, actor }: Caller, Path(id): Path<OperationId>) -> Created<Operation> {
    Ok((StatusCode::CREATED, Json(operations::undo(&engine.db, &actor, id).await?)))
}
