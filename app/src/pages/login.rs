//! Logging in and out, and creating the first admin.

use axum::{
    extract::{Path, Query},
    response::Response,
};
use leptos::prelude::*;
use restante_engine::{
    Error, Result,
    accounts::{
        setup,
        users::{self, Login},
    },
};
use serde::Deserialize;

use crate::{
    ui::{Form, Hidden},
    web::{
        guard::LOGIN,
        site,
        visit::{Done, Visit, answer},
    },
};

#[derive(Deserialize)]
pub struct Next {
    #[serde(default)]
    next: String,
}

pub async fn login(visit: &Visit, Query(Next { next }): Query<Next>) -> Result<Response> {
    let content = || {
        view! {
            <Form action="log_in" class="card narrow stack">
                <h1>"Log in to Restante"</h1>
                <Hidden name="next" value=next />
                <label>"Name" <input name="name" required autofocus autocomplete="username" autocapitalize="off" /></label>
                <label>"Password" <input name="password" type="password" required autocomplete="current-password" /></label>
                <button class="primary">"Log in"</button>
            </Form>
        }
    };
    visit.page("Log in", || content().into_any()).await
}

pub async fn setup(visit: &Visit, Path(secret): Path<String>) -> Result<Response> {
    setup::check(&visit.engine.db, &secret.as_str().into()).await?;
    let content = || {
        view! {
            <Form action="set_up" class="card narrow stack">
                <h1>"Create the first admin"</h1>
                <p class="soft">"This link works once. The admin adds everyone else."</p>
                <Hidden name="secret" value=secret />
                <label>"Name" <input name="name" required autofocus autocomplete="username" autocapitalize="off" /></label>
                <label>"Password, 8 characters or more" <input name="password" type="password" required minlength="8" autocomplete="new-password" /></label>
                <button class="primary">"Create and log in"</button>
            </Form>
        }
    };
    visit.page("Set up", || content().into_any()).await
}

/// Gives the session a new id, so that one planted before the login is worth nothing.
pub async fn begin_session(visit: &Visit, login: Login) -> Result<()> {
    visit.session.cycle_id().await.map_err(session_failed)?;
    visit.session.insert(LOGIN, login).await.map_err(session_failed)
}

fn session_failed(error: tower_sessions::session::Error) -> Error {
    std::io::Error::other(error).into()
}

#[server(prefix = "/actions", endpoint = "log_in")]
async fn log_in(
    #[server(default)] name: String,
    #[server(default)] password: String,
    #[server(default)] next: String,
) -> Result<(), ServerFnError> {
    answer(|visit| async move {
        begin_session(&visit, users::log_in(&visit.engine.db, &name, &password.into(), visit.actor.address).await?)
            .await?;
        Ok(Done::at(site::local(&next)))
    })
    .await
}

#[server(prefix = "/actions", endpoint = "set_up")]
async fn set_up(
    secret: String,
    #[server(default)] name: String,
    #[server(default)] password: String,
) -> Result<(), ServerFnError> {
    answer(|visit| async move {
        let login =
            setup::create_admin(&visit.engine.db, &secret.into(), &name, &password.into(), visit.actor.address).await?;
        begin_session(&visit, login).await?;
        Ok(Done::at(site::href("/")))
    })
    .await
}

#[server(prefix = "/actions", endpoint = "log_out")]
async fn log_out() -> Result<(), ServerFnError> {
    answer(|visit| async move {
        visit.session.flush().await.map_err(session_failed)?;
        Ok(Done::at(site::href("/login")))
    })
    .await
}
