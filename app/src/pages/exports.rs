//! Exports: where is my package?

use axum::{extract::Query, response::Response};
use leptos::prelude::*;
use restante_engine::{
    Result,
    exports::{Export, ExportQuery, State},
};
use restante_islands::Live;

use super::{Cursor, request::ParamsForm};
use crate::{
    ui::{Ago, Empty, Older, Pill, Tabs, words},
    web::{site, visit::Visit},
};

const TABS: &[(&str, &str)] = &[
    ("All", ""),
    ("In progress", "PENDING,RUNNING"),
    ("Ready", "READY"),
    ("Expired", "EXPIRED"),
    ("Failed", "FAILED"),
];

pub async fn page(visit: &Visit, Query(query): Query<ExportQuery>, Query(cursor): Query<Cursor>) -> Result<Response> {
    let exports = &visit.engine.exports;
    let (recipes, listing) =
        (exports.recipes(&visit.actor)?, exports.list(&visit.actor, &query, cursor.paging()).await?);
    let content = move || {
        let href = |state: &str, cursor: &str| site::href_with("/exports", [("state", state), ("cursor", cursor)]);
        let tabs = TABS
            .iter()
            .map(|(name, state)| (*name, href(state, ""), query.state.eq_ignore_ascii_case(state)))
            .collect();
        let older = listing.next.map(|cursor| href(&query.state, &cursor));
        let is_moving = listing.items.iter().any(|export| matches!(export.state, State::Pending | State::Running));
        let list = match (listing.items.is_empty(), query.state.is_empty()) {
            (true, true) => view! { <Empty title="No exports yet">"Ask for one above. It is built in the background, and waits here for you."</Empty> }.into_any(),
            (true, false) => view! { <Empty title="None in this state">"The other tabs may have what you are looking for."</Empty> }.into_any(),
            (false, _) => view! {
                <table>
                    <thead><tr>
                        <th>"Package"</th> <th>"State"</th> <th class="extra num">"Size"</th> <th class="extra">"SHA-256"</th>
                        <th class="extra">"Requested"</th> <th class="extra">"Expiry"</th>
                    </tr></thead>
                    <tbody>{listing.items.into_iter().map(row).collect_view()}</tbody>
                </table>
            }
            .into_any(),
        };
        let none = recipes.is_empty().then(|| view! { <div class="card"><Empty title="No recipe is open to you">"An admin adds recipes in the configuration file."</Empty></div> });
        let card = |recipe: restante_engine::exports::RecipeCard| {
            view! {
                <section class="card stack tight recipe">
                    <h2 class="title">{recipe.title.clone()}</h2>
                    <p class="soft">{recipe.description.clone()}</p>
                    <ParamsForm recipe params=Default::default() />
                </section>
            }
        };
        view! {
            <h1>"Exports"</h1>
            {none}
            <div class="cards small-cards">{recipes.into_iter().map(card).collect_view()}</div>
            <div class="card flush"><div class="bar"><Tabs label="State" tabs /></div> <div id="list" data-live>{list}</div> <Older href=older /></div>
            // The stage stays the same, so that the page is never reloaded under someone who is typing.
            <Live stage="list".into() millis=if is_moving { 1000 } else { 15_000 } />
        }
        .into_any()
    };
    visit.page("Exports", content).await
}

pub fn state_pill(export: &Export) -> AnyView {
    view! { <Pill word=if export.is_overdue() { "overdue" } else { export.state.as_str() } /> }.into_any()
}

/// The cell that names an export and links to `href`.
pub fn title_cell(export: &Export, href: String) -> AnyView {
    let requesters: Vec<_> = export.requests.iter().map(|request| request.requester.as_str()).collect();
    view! {
        <td class="wide">
            <a class="open" href=href>
                <div><b>{export.subject.clone()}</b></div>
                <div class="soft">{format!("{} · {} · export {}", export.title, requesters.join(", "), export.id)}</div>
            </a>
        </td>
    }
    .into_any()
}

fn row(export: Export) -> AnyView {
    view! {
        <tr>
            {title_cell(&export, site::href(&format!("/exports/{}", export.id)))}
            <td>{state_pill(&export)}</td>
            <td class="extra num">{export.size.map(words::bytes)}</td>
            <td class="extra mono soft" title=export.sha256.clone()>{export.sha256.as_ref().map(|sha256| format!("{}…", &sha256[..12]))}</td>
            <td class="extra soft"><Ago time=export.requested_at /></td>
            <td class="extra soft">{export.expires_at.map(|time| view! { <Ago time /> })}</td>
        </tr>
    }
    .into_any()
}
