//! The HTTP server: its routes, and the layers that every request passes.

pub mod assets;
pub mod download;
pub mod failure;
pub mod guard;
pub mod routes;
pub mod session;
pub mod site;
pub mod visit;

use axum::{
    Router,
    extract::{DefaultBodyLimit, State},
    http::StatusCode,
    middleware,
    response::Redirect,
    routing::{get, post},
};
use restante_engine::{entries::MAX_REQUEST, scheduler::Engines};
use routes::Routes;
use tower_http::{CompressionLevel, catch_panic::CatchPanicLayer, compression::CompressionLayer};

use crate::{api, pages};

pub fn routes() -> Routes {
    let server_functions = leptos::server_fn::axum::server_fn_paths().map(|(path, method)| format!("{method} {path}"));
    let actions = Router::new().route("/actions/{name}", post(visit::call_server_function));
    let compression = CompressionLayer::new().quality(CompressionLevel::Precise(3));
    pages::routes()
        .merge(api::routes())
        .merge(Routes::listed(actions, server_functions.collect()))
        .get("/assets/{version}/{name}", assets::serve)
        .get("/healthz", "ok")
        .get("/readyz", ready)
        .wrapped(|router| router.fallback(pages::not_found).layer(compression))
        // After the compression, which must not touch a package's bytes or ranges.
        .merge(download::routes())
}

pub fn router(engines: Engines) -> anyhow::Result<Router> {
    any_spawner::Executor::init_tokio()?;
    let sessions = session::layer(&engines.borrow())?;
    let routes = routes()
        .into_router()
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
