//! Gives each request an id, which its log lines and its response carry.

use std::{net::SocketAddr, time::Instant};

use axum::{
    extract::{ConnectInfo, MatchedPath, Request, State},
    http::HeaderValue,
    middleware::Next,
    response::Response,
};
use restante_engine::scheduler::Engines;
use tracing::{Instrument, field::Empty};

const TARGET: &str = "restante::request";
const ID: &str = "x-request-id";
/// Requests for these are logged only when they fail.
const ROUTINE: &[&str] = &["/healthz", "/readyz", "/metrics", "/assets/{version}/{name}", "/entries/arrivals"];

pub async fn trace(
    State(engines): State<Engines>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    route: Option<MatchedPath>,
    request: Request,
    next: Next,
) -> Response {
    let given = request.headers().get(ID).filter(|_| engines.borrow().config.server.trusts(peer.ip()));
    let given = given.and_then(|id| id.to_str().ok()).filter(|id| (1..=100).contains(&id.len()));
    let id = given.map_or_else(|| format!("{:016x}", rand::random::<u64>()), String::from);
    // The route's pattern and never the URL, whose path may be a secret link and whose query may quote a payload.
    let route = route.as_ref().map_or("(none)", MatchedPath::as_str);
    let span = tracing::warn_span!(target: TARGET, "request", id, method = %request.method(), route, address = Empty, actor = Empty);

    let began = Instant::now();
    let mut response = next.run(request).instrument(span.clone()).await;
    let (status, ms) = (response.status().as_u16(), began.elapsed().as_millis() as u64);
    if status >= 400 || !ROUTINE.iter().any(|routine| route.ends_with(routine)) {
        span.in_scope(|| tracing::info!(target: TARGET, status, ms, "answered"));
    }
    response.headers_mut().extend(HeaderValue::try_from(id).map(|id| (axum::http::HeaderName::from_static(ID), id)));
    response
}
