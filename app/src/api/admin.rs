//! The audit log, alerts and the system's health.

use axum::{
    Json,
    extract::{Path, Query},
};
use restante_engine::{
    Listing, Paging,
    alerts::Alert,
    audit::{self, AuditQuery, AuditRecord},
    destinations::TestResult,
    health::Health,
    scheduler::Engines,
};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::Reply;
use crate::web::guard::Caller;

pub fn routes() -> OpenApiRouter<Engines> {
    OpenApiRouter::new()
        .routes(routes!(list_audit))
        .routes(routes!(get_health))
        .routes(routes!(list_alerts))
        .routes(routes!(test_notifier))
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

/// The database, duties, replica, stores, schedules and notifiers
#[utoipa::path(get, path = "/health", responses((status = 200, body = Health)))]
async fn get_health(Caller { engine, actor }: Caller) -> Reply<Health> {
    Ok(Json(engine.health(&actor).await?))
}

/// List the alerts that are firing
#[utoipa::path(get, path = "/alerts", responses((status = 200, body = Listing<Alert>)))]
async fn list_alerts(Caller { engine, actor }: Caller) -> Reply<Listing<Alert>> {
    Ok(Json(engine.alerts.firing(&actor).await?.into()))
}

/// Send a made-up notification
#[utoipa::path(post, path = "/notifiers/{name}/test", responses((status = 200, body = TestResult)))]
async fn test_notifier(Caller { engine, actor }: Caller, Path(name): Path<String>) -> Reply<TestResult> {
    Ok(Json(engine.alerts.test(&actor, &name).await?))
}
