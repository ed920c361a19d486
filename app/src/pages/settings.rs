//! Settings: who may do what, and is the system well?

use axum::{Form as Posted, response::Response};
use leptos::prelude::*;
use restante_engine::{
    Result,
    accounts::{
        self, AccountKind,
        links::Link,
        tokens::{self, NewToken},
        users,
    },
    actor::{Actor, Permission, Role},
};
use restante_islands::CopyButton;

use super::{accounts::account_list, system};
use crate::{
    ui::{Form, words},
    web::{
        session, site,
        visit::{Done, Visit, answer},
    },
};

pub async fn page(visit: &Visit) -> Result<Response> {
    show(visit, None).await
}

/// A token or a link. It is never stored, not even in a session, so the post that makes it is answered with the page.
struct Shown {
    heading: String,
    secret: String,
}

type Fields = Vec<(String, String)>;

fn field<'a>(fields: &'a Fields, name: &str) -> &'a str {
    fields.iter().find(|field| field.0 == name).map_or("", |field| field.1.trim())
}

fn roles(fields: &Fields) -> Result<Vec<Role>> {
    fields.iter().filter(|field| field.0 == "roles[]").map(|field| field.1.parse()).collect()
}

pub async fn with_new_token(visit: &Visit, Posted(fields): Posted<Fields>) -> Result<Response> {
    let create = async {
        // A lone comma is one empty name, which is refused, and not a token for every source.
        let sources = field(&fields, "sources").trim().split_terminator([',', ';']);
        let new = NewToken {
            name: field(&fields, "name").into(),
            roles: roles(&fields)?,
            sources: sources.map(|source| source.trim().into()).collect(),
            expires_in: Some(field(&fields, "expires_in"))
                .filter(|span| !span.is_empty())
                .map(str::parse)
                .transpose()?,
        };
        let secret = tokens::create(&visit.engine.db, &visit.actor, &new).await?.expose().into();
        show(visit, Some(Shown { heading: format!("The token {}. It is shown only now.", new.name), secret })).await
    };
    visit.or_go_back("/settings", create).await
}

pub async fn with_invitation(visit: &Visit, Posted(fields): Posted<Fields>) -> Result<Response> {
    let name = field(&fields, "name");
    let invite = async {
        with_link(visit, name, users::invite(&visit.engine.db, &visit.actor, name, &roles(&fields)?).await?).await
    };
    visit.or_go_back("/settings", invite).await
}

pub async fn with_reset(visit: &Visit, Posted(fields): Posted<Fields>) -> Result<Response> {
    let name = field(&fields, "name");
    let reset =
        async { with_link(visit, name, users::reset_password(&visit.engine.db, &visit.actor, name).await?).await };
    visit.or_go_back("/settings", reset).await
}

async fn with_link(visit: &Visit, name: &str, link: Link) -> Result<Response> {
    let heading = format!(
        "Send this link to {name}, to choose a password. It is shown only now, and works once, until {}.",
        words::instant(link.expires_at)
    );
    show(visit, Some(Shown { heading, secret: site::account_link(&link) })).await
}

async fn show(visit: &Visit, shown: Option<Shown>) -> Result<Response> {
    let (db, actor) = (&visit.engine.db, &visit.actor);
    let mut admin = None;
    if actor.may(Permission::Administer) {
        let (users, tokens) =
            (accounts::list(db, actor, AccountKind::User), accounts::list(db, actor, AccountKind::Token));
        admin = Some(tokio::try_join!(users, tokens, visit.engine.health(actor))?);
    }
    let content = move || {
        let shown = shown.map(|Shown { heading, secret }| {
            view! {
                <div class="card stack tight" role="status">
                    <h2>{heading}</h2>
                    <div class="row"><code class="secret grow">{secret.clone()}</code> <CopyButton text=secret /></div>
                </div>
            }
        });
        let body = match admin {
            None => view! { <div class="medium">{own_password()}</div> }.into_any(),
            Some((users, tokens, health)) => view! {
                <div class="split">
                    <div class="stack">{account_list(AccountKind::User, users)} {account_list(AccountKind::Token, tokens)} {own_password()}</div>
                    <div class="stack">{system::cards(health)}</div>
                </div>
            }
            .into_any(),
        };
        view! { <h1>"Settings"</h1> {shown} {body} }.into_any()
    };
    visit.page("Settings", content).await
}

fn own_password() -> AnyView {
    let name = use_context::<Actor>().map(|actor| actor.name);
    view! {
        <Form action="change_password" class="card stack tight">
            <h2>"Your password"</h2>
            <input hidden autocomplete="username" value=name />
            <div class="row wrap bottom">
                <label class="grow">"Current" <input name="current" type="password" required autocomplete="current-password" /></label>
                <label class="grow">"New, 8 characters or more" <input name="new" type="password" required minlength="8" autocomplete="new-password" /></label>
                <button>"Change password"</button>
            </div>
        </Form>
    }
    .into_any()
}

#[server(prefix = "/actions", endpoint = "change_password")]
async fn change_password(
    #[server(default)] current: String,
    #[server(default)] new: String,
) -> Result<(), ServerFnError> {
    answer(|visit| async move {
        let origin = session::origin(&visit);
        let login =
            users::change_password(&visit.engine.db, &visit.actor, &current.into(), &new.into(), &origin).await?;
        let done = Done::at(site::href("/settings"));
        session::begin(&visit, login, done.saying("Your password is changed, and your other sessions have ended."))
            .await
    })
    .await
}
