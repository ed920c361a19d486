//! The users and tokens on Settings.

use leptos::prelude::*;
use restante_engine::{
    Result,
    accounts::{self, Account, AccountKind, users},
    actor::{Actor, Role},
};

use crate::{
    ui::{Ago, Form, Hidden, Pill, words},
    web::{
        site,
        typed::Typed,
        visit::{Done, answer},
    },
};

pub fn account_list(kind: AccountKind, mut accounts: Vec<Account>) -> AnyView {
    accounts.sort_by_key(|account| account.disabled_at.is_some());
    let (title, verb, path, usual) = match kind {
        AccountKind::User => ("Users", "Invite", "/settings/invitation", Role::Viewer),
        AccountKind::Token => ("API tokens", "Create token", "/settings/token", Role::Producer),
    };
    let failed = use_context::<Typed>().filter(|typed| typed.form == path);
    let typed = |name| failed.as_ref().and_then(|typed| typed.get(name));
    let roles = failed.as_ref().map_or(vec![usual], |typed| typed.all("roles[]").flat_map(str::parse).collect());
    let lifetimes =
        [("", "Never"), ("1d", "In a day"), ("30d", "In 30 days"), ("90d", "In 90 days"), ("365d", "In a year")];
    let lifetimes = lifetimes.map(|(span, words)| view! { <option value=span selected=typed("expires_in").is_some_and(|typed| typed == span)>{words}</option> });
    let (name, sources) = (typed("name"), typed("sources"));
    let limits = (kind == AccountKind::Token).then(|| view! {
        <label>"Sources, if a producer is for some only" <input name="sources" value=sources placeholder="orders, emails" autocomplete="off" /></label>
        <label>"Expires" <select name="expires_in">{lifetimes}</select></label>
    });
    let id = format!("new-{kind}");
    let form = view! {
        <form method="post" action=site::href(path) class="stack">
            <h2 class="title">{format!("New {kind}")}</h2>
            <label>"Name" <input name="name" value=name required autofocus autocomplete="off" /></label>
            {role_boxes(kind, &roles)} {limits}
            <button class="primary">{verb}</button>
        </form>
    };
    // Only a click opens a popover, so a form that failed stands on the page.
    let (open, closed) = match failed {
        Some(_) => (Some(view! { <div class="card">{form}</div> }), None),
        None => (
            None,
            Some(
                view! { <button class="end" popovertarget=id.clone()>{format!("{verb}…")}</button> <div id=id popover class="card narrow">{form}</div> },
            ),
        ),
    };
    view! {
        {open}
        <div class="card flush">
            <div class="bar row heading"><h2>{title}</h2> {closed}</div>
            {accounts.is_empty().then(|| view! { <p class="bar soft">"None yet."</p> })}
            <table><tbody>{accounts.into_iter().map(|account| row(kind, account)).collect_view()}</tbody></table>
        </div>
    }
    .into_any()
}

fn role_boxes(kind: AccountKind, held: &[Role]) -> AnyView {
    let roles = Role::ALL.iter().filter(|role| kind == AccountKind::Token || role.is_for_people());
    let tick = |role: &Role| view! { <label class="row"><input type="checkbox" name="roles[]" value=role.as_str() checked=held.contains(role) /> {role.as_str()}</label> };
    view! { <fieldset class="roles"><legend>"Roles"</legend> {roles.map(tick).collect_view()}</fieldset> }.into_any()
}

fn row(kind: AccountKind, account: Account) -> AnyView {
    let standing = words::standing(kind, &account);
    let expiry = account.expires_at.filter(|_| standing.is_none()).map(|time| view! { " · expires " <Ago time /> });
    let used = account.last_used_at.map_or("never used".into_any(), |time| view! { "used " <Ago time /> }.into_any());
    view! {
        <tr>
            <td class="wide">
                <div><b>{account.name.clone()}</b> " " {standing.map(|word| view! { <Pill word /> })}</div>
                <div class="soft">{words::roles(&account)} {expiry}</div>
            </td>
            <td class="extra soft num">{used}</td>
            <td class="num">{account.disabled_at.is_none().then(|| controls(kind, &account))}</td>
        </tr>
    }
    .into_any()
}

fn controls(kind: AccountKind, account: &Account) -> AnyView {
    let (id, is_user) = (format!("account-{}", account.id), kind == AccountKind::User);
    let name = || view! { <Hidden name="name" value=account.name.clone() /> };
    let is_self = use_context::<Actor>().is_some_and(|actor| actor.account == Some(account.id));
    let roles = is_user.then(|| (name(), role_boxes(kind, &account.roles))).map(|(name, boxes)| {
        view! {
            <Form action="set_roles" class="stack tight">{name} {boxes} <button>"Save roles"</button></Form>
        }
    });
    let (effect, verb) = match account.awaits_password {
        true => ("Their earlier link stops working.", "Make a new link"),
        false => {
            ("Their password and sessions end now, and you get a link for them to choose another.", "Reset password")
        }
    };
    let reset = (is_user && !is_self).then(|| view! {
        <form method="post" action=site::href("/settings/reset") class="stack tight">{name()} <p>{effect}</p> <button>{verb}</button></form>
    });
    let (opener, verb, name) =
        (if is_user { "Manage" } else { "Revoke" }, if is_user { "Disable" } else { "Revoke" }, name());
    view! {
        <button popovertarget=id.clone() aria-label=format!("{opener} {}", account.name)>{format!("{opener}…")}</button>
        <div id=id popover class="card narrow">
            <div class="stack parted">
                <h2 class="title">{account.name.clone()}</h2>
                {roles} {reset}
                <Form action="disable_account" class="stack tight">
                    <label class="row"><input type="checkbox" required /> <span class="grow">"End its access for good, with the links that it made"</span></label>
                    <Hidden name="kind" value=kind /> {name}
                    <button class="bad">{verb}</button>
                </Form>
            </div>
        </div>
    }
    .into_any()
}

#[server(prefix = "/actions", endpoint = "set_roles")]
async fn set_roles(name: String, #[server(default)] roles: Vec<String>) -> Result<(), ServerFnError> {
    answer(|visit| async move {
        let roles = roles.iter().map(|role| role.parse()).collect::<Result<Vec<_>>>()?;
        let user = users::set_roles(&visit.engine.db, &visit.actor, &name, &roles).await?;
        Ok(Done::at(site::href("/settings")).saying(format!("{} is now: {}.", user.name, words::roles(&user))))
    })
    .await
}

#[server(prefix = "/actions", endpoint = "disable_account")]
async fn disable_account(kind: String, name: String) -> Result<(), ServerFnError> {
    answer(|visit| async move {
        accounts::disable(&visit.engine.db, &visit.actor, kind.parse()?, &name).await?;
        Ok(Done::at(site::href("/settings")).saying(format!("{name} no longer has access.")))
    })
    .await
}
