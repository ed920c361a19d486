//! Audit: who had what, and is it gone?

use axum::{extract::Query, response::Response};
use leptos::prelude::*;
use restante_engine::{
    Paging, Result,
    actor::Permission,
    audit::{self, AuditQuery, AuditRecord},
    exports::{Delivery, Export, ExportQuery},
};

use super::{
    Cursor,
    exports::{state_pill, title_cell},
};
use crate::{
    ui::{Ago, Empty, Hidden, Older, Pill, Tabs, words},
    web::{site, visit::Visit},
};

const EVERY_STATE: &str = "PENDING,RUNNING,READY,EXPIRED,FAILED";
const STATES: &[(&str, &str)] =
    &[("Expired", "EXPIRED"), ("Overdue", "overdue"), ("Ready", "READY"), ("Failed", "FAILED"), ("All", EVERY_STATE)];

/// The inputs of a search form: each a name, a label and a value.
type Fields = Vec<(&'static str, &'static str, String)>;

fn href(path: &str, fields: &Fields, more: [(&'static str, &str); 2]) -> String {
    site::href_with(path, fields.iter().map(|(name, _, value)| (*name, value.as_str())).chain(more))
}

fn heading(path: &'static str, fields: Fields, state: Option<String>) -> AnyView {
    let tabs = [("Packages", "/audit"), ("Log of actions", "/audit/log")]
        .map(|(name, to)| (name, site::href(to), to == path))
        .into();
    let field = |(name, label, value): (&'static str, &'static str, String)| {
        let is_date = matches!(name, "from" | "to");
        view! { <label class=if is_date { "" } else { "grow" }>{label} <input name=name value=value type=if is_date { "date" } else { "text" } /></label> }
    };
    view! {
        <div class="row wrap"><h1>"Audit"</h1> <div class="end"><Tabs label="Audit" tabs /></div>
            <a class="button" href=site::href_with("/exports/new", [("recipe", "audit")])>"Export all…"</a></div>
        <form class="card row wrap bottom" role="search" action=site::href(path)>
            {state.map(|state| view! { <Hidden name="state" value=state /> })}
            {fields.into_iter().map(field).collect_view()}
            <button>"Search"</button>
        </form>
    }
    .into_any()
}

pub async fn records(
    visit: &Visit,
    Query(mut query): Query<ExportQuery>,
    Query(cursor): Query<Cursor>,
) -> Result<Response> {
    let (exports, actor) = (&visit.engine.exports, &visit.actor);
    actor.require(Permission::Audit)?;
    if query.state.is_empty() {
        query.state = "EXPIRED".into();
    }
    let overdue = ExportQuery { state: "overdue".into(), ..Default::default() };
    let (listing, overdue) = tokio::try_join!(
        exports.list(actor, &query, cursor.paging()),
        exports.list(actor, &overdue, Paging::default())
    )?;
    let content = move || {
        let ExportQuery { state, recipe, requester, subject, from, to } = query;
        let fields = vec![
            ("subject", "Subject", subject),
            ("requester", "Requested by", requester),
            ("recipe", "Recipe", recipe),
            ("from", "From", from),
            ("to", "To", to),
        ];
        let link = |state: &str, cursor: &str| href("/audit", &fields, [("state", state), ("cursor", cursor)]);
        let tabs =
            STATES.iter().map(|(name, each)| (*name, link(each, ""), state.eq_ignore_ascii_case(each))).collect();
        let older = listing.next.map(|cursor| link(&state, &cursor));
        let warning = (!overdue.items.is_empty()).then(|| view! {
            <p class="notice bad">
                <a class="link" href=site::href_with("/audit", [("state", "overdue")])>{words::count(overdue.items.len(), "package")}</a>
                " past the expiry and not yet seen to be gone. Downloads are refused meanwhile."
            </p>
        });
        let list = if listing.items.is_empty() {
            view! { <Empty title="No export in this state matches">"The All tab has every state."</Empty> }.into_any()
        } else {
            view! {
                <table>
                    <thead><tr>
                        <th>"Package"</th> <th>"State"</th> <th class="extra">"Downloaded"</th> <th class="extra num">"Size"</th>
                        <th class="extra">"Requested"</th> <th class="extra">"Destroyed"</th>
                    </tr></thead>
                    <tbody>{listing.items.iter().map(record_row).collect_view()}</tbody>
                </table>
            }
            .into_any()
        };
        view! {
            {heading("/audit", fields, Some(state))} {warning}
            <div class="card flush"><div class="bar"><Tabs label="State" tabs /></div> {list} <Older href=older /></div>
        }
        .into_any()
    };
    visit.page("Audit", content).await
}

fn record_row(export: &Export) -> AnyView {
    let delivery = match export.delivery {
        Delivery::InFull => "in full",
        other => other.as_str(),
    };
    view! {
        <tr>
            {title_cell(export, site::href(&format!("/exports/{}/receipt", export.id)))}
            <td>{state_pill(export)}</td>
            <td class="extra"><Pill word=delivery /></td>
            <td class="extra num">{export.size.map(words::bytes)}</td>
            <td class="extra soft"><Ago time=export.requested_at /></td>
            <td class="extra soft">{export.ended_at.filter(|_| export.size.is_some()).map(|time| view! { <Ago time /> })}</td>
        </tr>
    }
    .into_any()
}

pub async fn log(visit: &Visit, Query(query): Query<AuditQuery>, Query(cursor): Query<Cursor>) -> Result<Response> {
    let listing = audit::list(&visit.engine.db, &visit.actor, &query, cursor.paging()).await?;
    let content = move || {
        let AuditQuery { actor, action, target, from, to } = query;
        let fields = vec![
            ("actor", "Who", actor),
            ("action", "Did what", action),
            ("target", "To what", target),
            ("from", "From", from),
            ("to", "To", to),
        ];
        let older = listing.next.map(|cursor| href("/audit/log", &fields, [("cursor", &cursor), ("", "")]));
        let list = if listing.items.is_empty() {
            view! { <Empty title="No action matches">"Try fewer conditions."</Empty> }.into_any()
        } else {
            view! {
                <table>
                    <thead><tr><th>"What"</th> <th>"Who"</th> <th class="extra">"From"</th> <th class="extra">"When"</th></tr></thead>
                    <tbody>{listing.items.into_iter().map(log_row).collect_view()}</tbody>
                </table>
            }
            .into_any()
        };
        view! { {heading("/audit/log", fields, None)} <div class="card flush">{list} <Older href=older /></div> }
            .into_any()
    };
    visit.page("Audit log", content).await
}

fn log_row(record: AuditRecord) -> AnyView {
    let details = record.detail.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    let details = details
        .map(|(name, value)| format!("{name} {}", value.as_str().map_or_else(|| value.to_string(), String::from)));
    let details: Vec<_> = record.reason.map(|reason| format!("“{reason}”")).into_iter().chain(details).collect();
    view! {
        <tr>
            <td class="wide">
                <div><b>{record.action}</b> " " {record.target}</div>
                {(!details.is_empty()).then(|| view! { <div class="soft" title=details.join(" · ")>{details.join(" · ")}</div> })}
            </td>
            <td><div class="clip">{record.actor}</div></td>
            <td class="extra soft">{record.address}</td>
            <td class="extra soft"><Ago time=record.at /></td>
        </tr>
    }
    .into_any()
}
