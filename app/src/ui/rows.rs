//! Entries as rows that lead with the error.

use leptos::prelude::*;
use restante_engine::entries::search::Summary;

use super::{Ago, Pill, words};
use crate::web::site;

/// An error's type in bold, and its message.
#[component]
pub fn Headline(kind: Option<String>, message: String) -> impl IntoView {
    let kind = kind.filter(|kind| !kind.is_empty());
    let is_blank = kind.is_none() && message.trim().is_empty();
    view! {
        {kind.map(|kind| view! { <b>{kind}</b> " " })}
        {if is_blank { view! { <span class="soft">"No error given"</span> }.into_any() } else { message.into_any() }}
    }
    .into_any()
}

#[component]
pub fn EntryRows(
    entries: Vec<Summary>,
    #[prop(optional)] selectable: bool,
    #[prop(optional)] columns: Vec<AnyView>,
) -> impl IntoView {
    let head = (!columns.is_empty()).then(|| {
        view! {
            <thead>
                <tr>
                    {selectable.then(|| view! { <td></td> })}
                    <th>"Error"</th>
                    {columns.into_iter().map(|column| view! { <th class="extra">{column}</th> }).collect_view()}
                    <th class="extra">"Source"</th>
                    <th>"Status"</th>
                    <th class="extra">"Attempts"</th>
                    <th class="extra num">"Failed"</th>
                </tr>
            </thead>
        }
    });
    view! { <table class="entries">{head}<tbody>{entries.into_iter().map(|entry| row(entry, selectable)).collect_view()}</tbody></table> }.into_any()
}

fn row(entry: Summary, selectable: bool) -> AnyView {
    let Summary { id, attempts, error, .. } = entry;
    let excerpt = match entry.excerpt {
        _ if entry.size == 0 => "No body".into(),
        Some(text) => String::from_utf8_lossy(&text).into_owned(),
        None => format!("Binary, {}", words::bytes(entry.size)),
    };
    let attempts = match entry.max_attempts {
        Some(most) if most >= attempts.into() && most > 0 => format!("{attempts} of {most}"),
        _ => words::count(attempts, "try"),
    };
    let column = |values: Option<String>| {
        let values = values.unwrap_or_default();
        view! { <td class="extra mono clip">{values.strip_prefix('[').map_or("", |rest| rest.strip_suffix(']').unwrap_or(rest)).to_owned()}</td> }
    };
    view! {
        <tr>
            {selectable.then(|| view! {
                <td class="tick"><input type="checkbox" name="ids[]" value=id.to_string() aria-label=format!("Select entry {id}") /></td>
            })}
            <td class="wide">
                <a class="open" href=site::href(&format!("/entries/{id}"))>
                    <div><Headline kind=error.kind message=error.message /></div>
                    <div class="mono soft">{excerpt}</div>
                </a>
            </td>
            {entry.columns.into_iter().map(column).collect_view()}
            <td class="extra"><div class="clip">{entry.source}</div><div class="clip soft">{entry.event_type}</div></td>
            <td><Pill word=entry.status.as_str() /></td>
            <td class="extra soft">{attempts}</td>
            <td class="extra soft num"><Ago time=entry.failed_at /></td>
        </tr>
    }
    .into_any()
}
