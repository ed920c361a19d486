//! Settings: who may do what, and is the system well?

use axum::{Form as Posted, response::Response};
use leptos::prelude::*;
use restante_engine::{
    Result, Secret,
    accounts::{self, Account, AccountKind, tokens, users},
    actor::{Actor, Permission, Role},
    scheduler::{self, DutyHealth, Health},
};
use restante_islands::CopyButton;
use serde::Deserialize;

use super::login::begin_session;
use crate::{
    ui::{Ago, Fact, Form, Hidden, Pill, words},
    web::{
        site,
        visit::{Done, Visit, answer},
    },
};

pub async fn page(visit: &Visit) -> Result<Response> {
    show(visit, None).await
}

#[derive(Deserialize)]
pub struct NewToken {
    name: String,
    role: Role,
}

/// Answers a post directly, because a token is never stored, not even in a session.
pub async fn with_new_token(visit: &Visit, Posted(new): Posted<NewToken>) -> Result<Response> {
    show(visit, Some(tokens::create(&visit.engine.db, &visit.actor, &new.name, &[new.role], &[]).await?)).await
}

async fn show(visit: &Visit, token: Option<Secret>) -> Result<Response> {
    let (db, actor) = (&visit.engine.db, &visit.actor);
    let mut system = None;
    if actor.may(Permission::Administer) {
        let (users, tokens) =
            (accounts::list(db, actor, AccountKind::User), accounts::list(db, actor, AccountKind::Token));
        system = Some(tokio::try_join!(users, tokens, scheduler::health(db, actor))?);
    }
    let content = move || {
        let token = token.map(|token| token.expose().to_owned()).map(|token| {
            view! {
                <div class="card stack tight" role="status">
                    <h2>"The new token, shown only now"</h2>
                    <div class="row"><code class="secret grow">{token.clone()}</code> <CopyButton text=token /></div>
                </div>
            }
        });
        let body = match system {
            None => view! { <div class="medium">{own_password()}</div> }.into_any(),
            Some((users, tokens, health)) => view! {
                <div class="split">
                    <div class="stack">{account_list(AccountKind::User, users)} {account_list(AccountKind::Token, tokens)}</div>
                    <div class="stack">{system_card(health)} {own_password()}</div>
                </div>
            }
            .into_any(),
        };
        view! { <h1>"Settings"</h1> {token} {body} }.into_any()
    };
    visit.page("Settings", content).await
}

fn own_password() -> AnyView {
    let name = use_context::<Actor>().map(|actor| actor.name);
    view! {
        <Form action="change_password" class="card stack tight">
            <h2>"Your password"</h2>
            <input hidden autocomplete="username" value=name />
            <label>"Current" <input name="current" type="password" required autocomplete="current-password" /></label>
            <label>"New, 8 characters or more" <input name="new" type="password" required minlength="8" autocomplete="new-password" /></label>
            <div class="row"><button class="end">"Change password"</button></div>
        </Form>
    }
    .into_any()
}

fn account_list(kind: AccountKind, accounts: Vec<Account>) -> AnyView {
    let is_user = kind == AccountKind::User;
    let row = |account: Account| {
        let (name, roles) = (account.name.clone(), words::roles(&account));
        let warning = format!("{name} loses access for good, and its download links stop working.");
        let (popover, verb) = (format!("account-{}", account.id), if is_user { "Disable" } else { "Revoke" });
        let end = match account.disabled_at {
            Some(_) => view! { <Pill word=if is_user { "disabled" } else { "revoked" } /> }.into_any(),
            None => view! {
                <button class="bad" popovertarget=popover.clone()>{format!("{verb}…")}</button>
                <div id=popover popover class="card narrow">
                    <Form action="disable_account" class="stack">
                        <p>{warning}</p>
                        <Hidden name="kind" value=kind /> <Hidden name="name" value=name />
                        <button class="primary danger">{verb}</button>
                    </Form>
                </div>
            }
            .into_any(),
        };
        view! {
            <tr>
                <td class="wide"><div><b>{account.name}</b></div> <div class="soft">{roles}</div></td>
                <td class="extra soft">{account.last_used_at.map_or("never used".into_any(), |time| view! { "used " <Ago time /> }.into_any())}</td>
                <td class="num">{end}</td>
            </tr>
        }
    };
    let roles = Role::ALL.iter().filter(|role| !is_user || **role != Role::Producer);
    let options =
        roles.map(|role| view! { <option selected=*role == Role::Producer>{role.as_str()}</option> }).collect_view();
    view! {
        <div class="card flush">
            <div class="bar heading"><h2>{if is_user { "Users" } else { "API tokens" }}</h2></div>
            <table><tbody>{accounts.into_iter().map(row).collect_view()}</tbody></table>
            <form method="post" action=site::href(if is_user { "/actions/add_user" } else { "/settings/token" }) class="bar last row wrap bottom">
                <label class="grow">"Name" <input name="name" required autocomplete="off" /></label>
                <label>"Role" <select name="role">{options}</select></label>
                {is_user.then(|| view! { <label>"First password" <input name="password" type="password" required minlength="8" autocomplete="new-password" /></label> })}
                <button>{if is_user { "Add user" } else { "Create token" }}</button>
            </form>
        </div>
    }
    .into_any()
}

fn system_card(Health { is_listening, postgres, partitions, inbox, duties }: Health) -> AnyView {
    let duty = |DutyHealth { name, succeeded_at, error }| {
        view! {
            <Fact name>{succeeded_at.map(|time| view! { <Ago time /> })} {error.map(|error: String| view! { <div class="bad">{error}</div> })}</Fact>
        }
    };
    view! {
        <div class="card stack tight">
            <h2>"Database"</h2>
            <dl class="facts">
                <Fact name="PostgreSQL">{postgres.split(' ').next().map(String::from)}</Fact>
                <Fact name="Wake-ups"><Pill word=if is_listening { "listening" } else { "polling" } /></Fact>
                <Fact name="Partitions">{partitions}</Fact>
                <Fact name="In the inbox">{words::number(inbox)}</Fact>
            </dl>
            <h2>"Duties, and when each last passed"</h2>
            <dl class="facts">{duties.into_iter().map(duty).collect_view()}</dl>
        </div>
    }
    .into_any()
}

#[server(prefix = "/actions", endpoint = "change_password")]
async fn change_password(
    #[server(default)] current: String,
    #[server(default)] new: String,
) -> Result<(), ServerFnError> {
    answer(|visit| async move {
        begin_session(
            &visit,
            users::change_password(&visit.engine.db, &visit.actor, &current.into(), &new.into()).await?,
        )
        .await?;
        Ok(Done::at(site::href("/settings")).saying("Your password is changed, and your other sessions have ended."))
    })
    .await
}

#[server(prefix = "/actions", endpoint = "add_user")]
async fn add_user(
    #[server(default)] name: String,
    role: String,
    #[server(default)] password: String,
) -> Result<(), ServerFnError> {
    answer(|visit| async move {
        let user = users::add(&visit.engine.db, &visit.actor, &name, &[role.parse()?], &password.into()).await?;
        Ok(Done::at(site::href("/settings")).saying(format!("Added {}.", user.name)))
    })
    .await
}

#[server(prefix = "/actions", endpoint = "disable_account")]
async fn disable_account(kind: String, name: String) -> Result<(), ServerFnError> {
    answer(|visit| async move {
        accounts::disable(&visit.engine.db, &visit.actor, kind.parse()?, &name).await?;
        Ok(Done::at(site::href("/settings")))
    })
    .await
}
