//! Reads each request's body, within its limit and with only a few large ones in memory at once.

use std::time::Duration;

use axum::{
    body::{Body, Bytes, HttpBody},
    extract::{FromRequestParts, Request},
    middleware::Next,
    response::{IntoResponse, Response},
};
use futures::StreamExt;
use restante_engine::{Error, Result, entries::MAX_REQUEST};
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::timeout,
};

use super::{failure::Problem, guard, typed::Sent, visit::Visit};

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

pub async fn read(request: Request, next: Next) -> Response {
    let (mut parts, body) = request.into_parts();
    let is_form = !parts.uri.path().starts_with("/api/");
    match whole(body, limit(parts.uri.path())).await {
        Ok((whole, _turn)) => {
            if is_form {
                parts.extensions.insert(Sent(whole.clone()));
            }
            next.run(Request::from_parts(parts, whole.into())).await
        }
        Err(error) if !is_form => Problem(error).into_response(),
        Err(error) => match Visit::from_request_parts(&mut parts, &()).await {
            Ok(visit) => visit.or_explain(async { Err(error) }).await,
            Err(response) => response,
        },
    }
}

/// The body, with its turn if it is large.
async fn whole(body: Body, (limit, words): (usize, &str)) -> Result<(Bytes, Option<SemaphorePermit<'static>>)> {
    let too_large = || Error::TooLarge(format!("the request is over the limit of {words}"));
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
    Ok((whole.into(), turn))
}
