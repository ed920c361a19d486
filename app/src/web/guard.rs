//! The one door: finds out who is calling, and closes every route that is not listed as public.

use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use axum::{
    extract::{ConnectInfo, FromRequestParts, Request, State},
    http::{HeaderMap, HeaderValue, Method, header, request::Parts},
    middleware::Next,
    response::{IntoResponse, Redirect, Response},
};
use restante_engine::{
    Engine, Error, Result,
    accounts::{logins, tokens},
    actor::Actor,
    scheduler::Engines,
};
use tower_sessions::Session;

use super::{failure::Problem, site};

pub const LOGIN: &str = "login";

/// One that ends with a slash stands for everything under it.
const PUBLIC: &[&str] = &[
    "/login",
    "/actions/log_in",
    "/setup/",
    "/actions/set_up",
    "/assets/",
    "/download/",
    "/healthz",
    "/readyz",
    "/api/v1/openapi.json",
];

const HEADERS: &[(&str, &str)] = &[
    ("content-security-policy", "default-src 'none'; frame-ancestors 'none'"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
    ("cross-origin-opener-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

/// The engine, and who is calling it. On a public route the actor has no role.
#[derive(Clone)]
pub struct Caller {
    pub engine: Arc<Engine>,
    pub actor: Actor,
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        Ok(parts.extensions.get().cloned().ok_or(Error::Unauthenticated("log in first"))?)
    }
}

pub async fn guard(
    State(engines): State<Engines>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    session: Session,
    request: Request,
    next: Next,
) -> Response {
    let engine = engines.borrow().clone();
    let (mut parts, body) = request.into_parts();
    let span = tracing::Span::current();
    let forwarded_for = parts.headers.get_all("x-forwarded-for").iter().map(|list| list.to_str().unwrap_or_default());
    let address = engine.config.server.caller(peer.ip(), forwarded_for);
    span.record("address", tracing::field::display(address));
    let mut response = match admit(&engine, &parts, &session, address).await {
        Ok(Some(actor)) => {
            span.record("actor", actor.account.map(|_| actor.name.as_str()));
            let (is_write, caller) = (!parts.method.is_safe(), Caller { engine, actor });
            parts.extensions.insert(caller.clone());
            let response = next.run(Request::from_parts(parts, body)).await;
            if is_write {
                caller.engine.note_write(&caller.actor).await;
            }
            response
        }
        Ok(None) => Redirect::to(&login_href(&parts)).into_response(),
        Err(error) => Problem(error).into_response(),
    };
    let https_only = site::is_secure().then_some(&("strict-transport-security", "max-age=31536000"));
    for (name, value) in HEADERS.iter().chain(https_only) {
        response.headers_mut().entry(*name).or_insert(HeaderValue::from_static(value));
    }
    response
}

/// The login, from where it leads on to the page that was asked for, or that the form was on.
fn login_href(request: &Parts) -> String {
    if request.method.is_safe() {
        let wanted = request.uri.path_and_query().map(|path| path.as_str()).filter(|path| *path != "/");
        return site::href_with("/login", [("next", wanted.map(site::href).unwrap_or_default().as_str())]);
    }
    let is_unsent = !request.uri.path().ends_with("/log_out");
    site::href_with(
        "/login",
        [("next", site::referrer(request).as_str()), ("unsent", if is_unsent { "on" } else { "" })],
    )
}

pub(super) fn is_public(path: &str) -> bool {
    PUBLIC.iter().any(|public| path == *public || public.ends_with('/') && path.starts_with(public))
}

/// The actor, or nothing for a visitor who has to log in first.
async fn admit(engine: &Engine, request: &Parts, session: &Session, address: IpAddr) -> Result<Option<Actor>> {
    let (path, address) = (request.uri.path(), Some(address));
    let text = |name| request.headers.get(name).and_then(|value: &HeaderValue| value.to_str().ok());
    // The API takes tokens only, so a browser's cookie can never be made to call it.
    if (path.starts_with("/api/") || path == "/metrics") && !is_public(path) {
        let token = text(header::AUTHORIZATION)
            .and_then(|value| value.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let (_, token) = token.ok_or(Error::Unauthenticated("send a token, as in `Authorization: Bearer TOKEN`"))?;
        return match (&request.method, path) {
            (&Method::POST, "/api/v1/entries") => {
                engine.intake.tokens.authenticate(&engine.db, &token.trim().into(), address).await
            }
            _ => tokens::authenticate(&engine.db, &token.trim().into(), address).await,
        }
        .map(Some);
    }
    if !request.method.is_safe() && is_cross_site(&request.headers) {
        return Err(Error::Forbidden("this form was sent from another site".into()));
    }
    if is_public(path) {
        return Ok(Some(Actor { roles: Vec::new(), address, ..Actor::system("") }));
    }
    let Some(login) = session.get(LOGIN).await.map_err(std::io::Error::other)? else { return Ok(None) };
    logins::resume(&engine.db, &engine.config.sessions, &login, address, !is_refresh(&request.headers)).await
}

/// Whether an island is asking, rather than a person opening a page.
pub fn is_refresh(headers: &HeaderMap) -> bool {
    headers.get("sec-fetch-dest").is_some_and(|destination| destination == "empty")
}

/// Browsers say where a request comes from, and pages cannot forge that. One that says nothing is not a browser's.
fn is_cross_site(headers: &HeaderMap) -> bool {
    let text = |name| headers.get(name).map(|value: &HeaderValue| value.to_str().unwrap_or_default());
    if let Some(site) = text("sec-fetch-site") {
        return site != "same-origin" && site != "none";
    }
    text("origin").or(text("referer")).is_some_and(|from| {
        let from = url::Url::parse(from).map(|url| url.origin().ascii_serialization()).unwrap_or_default();
        from != site::origin() && from.split_once("://").is_none_or(|(_, host)| Some(host) != text("host"))
    })
}
