//! The audit log and the system's health.

use axum::{Json, extract::Query};
use restante_engine::{
    Listing, Paging,
    audit::{self, AuditQuery, AuditRecord},
    scheduler::{self, Engines, Health},
};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::Reply;
use crate::web::guard::Caller;

pub fn routes() -> OpenApiRouter<Engines> {
    OpenApiRouter::new().routes(routes!(list_audit)).routes(routes!(get_health))
}

/// Who did what, when, to what, and why
#[utoipa::path(get, path = "/audit", params(AuditQuery, Paging), responses((status = 200, body = Listing<AuditRecord>)))]
async fn list_audit(
    Caller { engine, actor }: Caller,
    Query(query): Query<AuditQuery>,
    Query(paging): Query<Paging>,
) -> Reply<Listing<AuditRecord>> {
    Ok(Json(audit::list(&engine.db, &actor, &query, paging).await?))
}

/// The scheduler's duties and the database
#[utoipa::path(get, path = "/health", responses((status = 200, body = Health)))]
async fn get_health(Caller { engine, actor }: Caller) -> Reply<Health> {
    Ok(Json(scheduler::health(&engine.db, &actor).await?))
}
