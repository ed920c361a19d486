//! The routes for load balancers and Prometheus.

use axum::{
    http::{StatusCode, header},
    response::IntoResponse,
};

use super::{failure::Problem, guard::Caller, routes::Routes};

pub fn routes() -> Routes {
    Routes::default().get("/healthz", "ok").get("/readyz", ready).get("/metrics", metrics)
}

async fn ready(caller: Caller) -> (StatusCode, &'static str) {
    match caller.engine.db.is_reachable().await {
        true => (StatusCode::OK, "ready"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "the database does not answer"),
    }
}

async fn metrics(Caller { engine, actor }: Caller) -> Result<impl IntoResponse, Problem> {
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], engine.metrics(&actor).await?))
}
