//! Reads each request's body, within its limit and with only a few large ones in memory at once.

use std::time::Duration;

use axum::{
    body::{Body, HttpBody},
    extract::Request,
    middleware::Next,
    response::Response,
};
use futures::StreamExt;
use restante_engine::{Error, entries::MAX_REQUEST};
use tokio::{sync::Semaphore, time::timeout};

use super::{failure::Problem, guard};

/// Storing a request takes a few times its size, so those over `LARGE` take turns.
static TURNS: Semaphore = Semaphore::const_new(2);
const LARGE: usize = 4 << 20;
/// A sender that stalls for this long loses its turn.
const STALL: Duration = Duration::from_secs(30);

/// The most that a request to `path` may carry, and that in words.
fn limit(path: &str) -> (usize, &'static str) {
    if guard::is_public(path) {
        (16 << 10, "16 KiB")
    } else if ["/entries", "/edits", "/edit", "/edit_and_retry", "/settlements"].iter().any(|end| path.ends_with(end)) {
        (MAX_REQUEST, "64 MiB")
    } else {
        (1 << 20, "1 MiB")
    }
}

pub async fn read(request: Request, next: Next) -> Result<Response, Problem> {
    let (parts, body) = request.into_parts();
    let (limit, words) = limit(parts.uri.path());
    let too_large = || Error::TooLarge(format!("the request is over the limit of {words}")).into();
    let announced = body.size_hint().lower();
    if announced > limit as u64 {
        return Err(too_large());
    }
    let (mut chunks, mut whole, mut turn) =
        (body.into_data_stream(), Vec::with_capacity(LARGE.min(announced as usize)), None);
    let broken = || Error::Invalid("the request's body stopped coming before its end".into());
    while let Some(chunk) = timeout(STALL, chunks.next()).await.map_err(|_| broken())? {
        let chunk = chunk.map_err(|_| broken())?;
        if whole.len() + chunk.len() > limit {
            return Err(too_large());
        }
        if whole.len() + chunk.len() > LARGE && turn.is_none() {
            turn = TURNS.acquire().await.ok();
            // At once, since growing by steps would leave as much again behind.
            whole.reserve_exact(limit - whole.len());
        }
        whole.extend_from_slice(&chunk);
    }
    Ok(next.run(Request::from_parts(parts, Body::from(whole))).await)
}
