//! The HTTP server: its routes, and the layers that every request passes.

pub mod assets;
mod body;
pub mod download;
pub mod failure;
pub mod guard;
mod probes;
pub mod routes;
pub mod session;
pub mod site;
mod trace;
pub mod typed;
pub mod visit;

use axum::{
    Router,
    extract::DefaultBodyLimit,
    middleware,
    response::Redirect,
    routing::{get, post},
};
use restante_engine::scheduler::Engines;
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
        .merge(probes::routes())
        .wrapped(|router| router.fallback(pages::not_found).layer(compression))
        // After the compression, which must not touch a package's bytes or ranges.
        .merge(download::routes())
}

/// Without `has_pages`, it answers only the probes and for the metrics.
pub fn router(engines: Engines, has_pages: bool) -> anyhow::Result<Router> {
    any_spawner::Executor::init_tokio()?;
    let sessions = session::layer(&engines.borrow())?;
    let guard = middleware::from_fn_with_state(engines.clone(), guard::guard);
    let finish = |routes: Router<Engines>| {
        routes
            .layer(sessions.clone())
            .layer(middleware::map_response(session::explain_failure))
            .layer(DefaultBodyLimit::disable())
            .layer(CatchPanicLayer::new())
            .layer(middleware::from_fn_with_state(engines.clone(), trace::trace))
            .with_state(engines.clone())
    };
    let probes: Router = finish(probes::routes().into_router().route_layer(guard.clone()));
    let routes = if has_pages {
        finish(routes().into_router().layer(middleware::from_fn(body::read)).layer(guard))
    } else {
        probes.clone()
    };
    Ok(match site::base() {
        "" => routes,
        base => probes.nest(base, routes).route(&format!("{base}/"), get(Redirect::to(base))),
    })
}
