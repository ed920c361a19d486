//! The list of operations.

use axum::{extract::Query, response::Response};
use leptos::prelude::*;
use restante_engine::{
    Result,
    operations::{self, Operation},
};

use super::{Cursor, operation::title};
use crate::{
    ui::{Ago, Empty, Older, Pill, words},
    web::{site, visit::Visit},
};

pub async fn page(visit: &Visit, Query(cursor): Query<Cursor>) -> Result<Response> {
    let listing = operations::list(&visit.engine.db, &visit.actor, cursor.paging()).await?;
    let content = move || {
        let list = if listing.items.is_empty() {
            view! {
                <Empty title="No operations yet">
                    "Select some " <a class="link" href=site::href("/entries")>"entries"</a> " to retry, resolve or purge, and it will show here."
                </Empty>
            }
            .into_any()
        } else {
            view! {
                <table>
                    <thead><tr>
                        <th>"Operation"</th> <th>"State"</th> <th class="extra num">"Succeeded"</th> <th class="extra num">"Failed"</th>
                        <th class="extra">"By"</th> <th class="extra num">"Started"</th>
                    </tr></thead>
                    <tbody>{listing.items.into_iter().map(row).collect_view()}</tbody>
                </table>
            }
            .into_any()
        };
        let older = listing.next.map(|cursor| site::href_with("/operations", [("cursor", cursor.as_str())]));
        view! { <h1>"Operations"</h1> <div class="card flush">{list} <Older href=older /></div> }.into_any()
    };
    visit.page("Operations", content).await
}

fn row(operation: Operation) -> AnyView {
    let (title, outcomes) = (title(&operation), operation.outcomes);
    view! {
        <tr>
            <td class="wide">
                <a class="open" href=site::href(&format!("/operations/{}", operation.id))>
                    <div><b>{title}</b> {operation.reason.map(|reason| format!(" · {reason}"))}</div>
                    <div class="mono soft">{restante_engine::text::start(&operation.q, 300).to_owned()}</div>
                </a>
            </td>
            <td><Pill word=operation.state.as_str() /></td>
            <td class="extra num">{words::number(outcomes.succeeded)}</td>
            <td class=if outcomes.failed == 0 { "extra num soft" } else { "extra num bad" }>{words::number(outcomes.failed)}</td>
            <td class="extra soft"><div class="clip">{operation.actor}</div></td>
            <td class="extra soft num"><Ago time=operation.started_at.unwrap_or(operation.created_at) /></td>
        </tr>
    }
    .into_any()
}
