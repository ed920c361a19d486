//! Logging in and out, and choosing a password by a one-time link.

use axum::{
    extract::{Path, Query},
    response::Response,
};
use leptos::prelude::*;
use restante_engine::{
    Result,
    accounts::{links, logins},
};
use serde::Deserialize;

use crate::{
    ui::{Form, Hidden},
    web::{
        session, site,
        visit::{Done, Visit, answer},
    },
};

#[derive(Deserialize)]
pub struct Next {
    #[serde(default)]
    next: String,
    /// Set if a form led here.
    unsent: Option<String>,
}

pub async fn login(visit: &Visit, Query(Next { next, unsent }): Query<Next>) -> Result<Response> {
    let content = || {
        view! {
            <Form action="log_in" class="card narrow stack">
                <h1>"Log in to Restante"</h1>
                {unsent.map(|_| view! { <p class="warn">"Your session had ended, so nothing was done. Log in and try again."</p> })}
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
    let holder = links::holder(&visit.engine.db, &secret.as_str().into()).await?;
    let (title, about, verb) = match holder {
        None => {
            ("Create the first admin", "This link works once. The admin invites everyone else.", "Create and log in")
        }
        Some(_) => ("Choose your password", "This link works once.", "Save and log in"),
    };
    let content = move || {
        let is_named = holder.is_some();
        view! {
            <Form action="set_up" class="card narrow stack">
                <h1>{title}</h1>
                <p class="soft">{about}</p>
                <Hidden name="secret" value=secret />
                <label>"Name" <input name="name" value=holder readonly=is_named required autofocus=!is_named autocomplete="username" autocapitalize="off" /></label>
                <label>"Password, 8 characters or more" <input name="password" type="password" required autofocus=is_named minlength="8" autocomplete="new-password" /></label>
                <button class="primary">{verb}</button>
            </Form>
        }
    };
    visit.page(title, move || content().into_any()).await
}

#[server(prefix = "/actions", endpoint = "log_in")]
async fn log_in(
    #[server(default)] name: String,
    #[server(default)] password: String,
    #[server(default)] next: String,
) -> Result<(), ServerFnError> {
    answer(|visit| async move {
        let login = logins::log_in(&visit.engine.db, &name, &password.into(), &session::origin(&visit)).await?;
        session::begin(&visit, login, Done::at(site::local(&next))).await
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
        let origin = session::origin(&visit);
        let login = links::accept(&visit.engine.db, &secret.into(), &name, &password.into(), &origin).await?;
        session::begin(&visit, login, Done::at(site::href("/"))).await
    })
    .await
}

#[server(prefix = "/actions", endpoint = "log_out")]
async fn log_out() -> Result<(), ServerFnError> {
    answer(|visit| async move { session::end(&visit).await.map(|()| Done::at(site::href("/login"))) }).await
}
