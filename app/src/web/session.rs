//! A browser's two cookies: its session, and the mark that it has logged in before.

use axum::{
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use restante_engine::{
    Engine, Error, Result,
    accounts::logins::{self, BROWSER_MEMORY, Login, Origin},
};
use tower_sessions::{
    Expiry, SessionManagerLayer,
    cookie::{Cookie, SameSite, time::Duration},
};
use tower_sessions_sqlx_store::PostgresStore;

use super::{
    failure::Problem,
    guard::LOGIN,
    site,
    visit::{Done, Visit},
};

const BROWSER: &str = "restante_browser";

/// The engine decides when a login ends; the cookie only has to last as long.
pub fn layer(engine: &Engine) -> anyhow::Result<SessionManagerLayer<PostgresStore>> {
    let store =
        PostgresStore::new(engine.db.pool().clone()).with_schema_name("restante").map_err(anyhow::Error::msg)?;
    // Lax, so that a link from a chat or a ticket opens logged in.
    Ok(SessionManagerLayer::new(store)
        .with_name("restante_session")
        .with_path(site::href("/"))
        .with_secure(site::is_secure())
        .with_same_site(SameSite::Lax)
        .with_expiry(Expiry::OnInactivity(engine.config.sessions.lifetime.0.try_into()?)))
}

/// The layer answers a bare 500 when it cannot save a session, which is when the database is away.
pub async fn explain_failure(response: Response) -> Response {
    if response.status() == StatusCode::INTERNAL_SERVER_ERROR && !response.headers().contains_key(header::CONTENT_TYPE)
    {
        return Problem(std::io::Error::other("the session could not be saved").into()).into_response();
    }
    response
}

pub fn origin(visit: &Visit) -> Origin {
    let lists = visit.request.headers.get_all(header::COOKIE).iter().filter_map(|list| list.to_str().ok());
    let browser = lists.flat_map(Cookie::split_parse).flatten().find(|cookie| cookie.name() == BROWSER);
    Origin { address: visit.actor.address, browser: browser.map(|cookie| cookie.value().into()) }
}

/// Gives the session a new id, so that one planted before the login is worth nothing.
pub async fn begin(visit: &Visit, login: Login, done: Done) -> Result<Done> {
    visit.session.cycle_id().await.map_err(failed)?;
    visit.session.insert(LOGIN, login.secret.expose()).await.map_err(failed)?;
    let browser = Cookie::build((BROWSER, login.browser.expose()))
        .path(site::href("/actions"))
        .max_age(Duration::seconds(BROWSER_MEMORY.0.as_secs() as i64))
        .secure(site::is_secure())
        .http_only(true)
        .same_site(SameSite::Strict);
    Ok(done.setting_cookie(browser))
}

pub async fn end(visit: &Visit) -> Result<()> {
    if let Some(login) = visit.session.get(LOGIN).await.map_err(failed)? {
        logins::log_out(&visit.engine.db, &visit.actor, &login).await?;
    }
    visit.session.flush().await.map_err(failed)
}

fn failed(error: tower_sessions::session::Error) -> Error {
    std::io::Error::other(error).into()
}
