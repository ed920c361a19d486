//! The HTTP server: its routes, and the layers that every request passes.

pub mod assets;
pub mod download;
pub mod failure;
pub mod guard;
pub mod site;
pub mod visit;

use std::time::Duration;

use axum::{
    Router,
    extract::{DefaultBodyLimit, State},
    http::StatusCode,
    middleware,
    response::Redirect,
    routing::{get, post},
};
use restante_engine::{entries::MAX_REQUEST, scheduler::Engines};
use tower_http::{CompressionLevel, catch_panic::CatchPanicLayer, compression::CompressionLayer};
use tower_sessions::{Expiry, SessionManagerLayer, cookie::SameSite};
use tower_sessions_sqlx_store::PostgresStore;

use crate::{api, pages};

const SESSION: Duration = Duration::from_secs(12 * 3600);

pub fn router(engines: Engines) -> anyhow::Result<Router> {
    any_spawner::Executor::init_tokio()?;
    let store = PostgresStore::new(engines.borrow().db.pool().clone())
        .with_schema_name("restante")
        .map_err(anyhow::Error::msg)?;
    // Lax, so that a link from a chat or a ticket opens logged in.
    let sessions = SessionManagerLayer::new(store)
        .with_name("restante_session")
        .with_path(site::href("/"))
        .with_secure(site::origin().starts_with("https:"))
        .with_same_site(SameSite::Lax)
        .with_expiry(Expiry::OnInactivity(SESSION.try_into()?));
    let routes = pages::routes()
        .merge(api::routes())
        .route("/actions/{name}", post(visit::call_server_function))
        .route("/assets/{version}/{name}", get(assets::serve))
        .route("/healthz", get("ok"))
        .route("/readyz", get(ready))
        .fallback(pages::not_found)
        .layer(CompressionLayer::new().quality(CompressionLevel::Precise(3)))
        // After the compression, which must not touch a package's bytes or ranges.
        .merge(download::routes())
        .layer(middleware::from_fn_with_state(engines.clone(), guard::guard))
        .layer(sessions)
        .layer(DefaultBodyLimit::max(MAX_REQUEST))
        .layer(CatchPanicLayer::new())
        .with_state(engines);
    Ok(match site::base() {
        "" => routes,
        base => Router::new().nest(base, routes).route(&format!("{base}/"), get(Redirect::to(base))),
    })
}

async fn ready(State(engines): State<Engines>) -> (StatusCode, &'static str) {
    let db = engines.borrow().db.clone();
    if db.is_reachable().await {
        (StatusCode::OK, "ready")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "the database does not answer")
    }
}
