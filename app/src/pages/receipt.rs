//! An export's receipt, which prints on one page.

use axum::{extract::Path, response::Response};
use leptos::prelude::*;
use restante_engine::{
    Result,
    exports::{Delivery, Export, ExportId, State},
};

use super::{
    export::{amount, downloader, events},
    exports::state_pill,
};
use crate::{
    ui::{Fact, words},
    web::{site, visit::Visit},
};

/// The most lines of any one kind, so that it keeps to its page.
const MOST_LINES: usize = 8;

pub async fn page(visit: &Visit, Path(id): Path<ExportId>) -> Result<Response> {
    let export = visit.engine.exports.get(&visit.actor, id).await?;
    visit.page(format!("Receipt for export {id}"), move || content(&export)).await
}

fn lines(lines: Vec<String>) -> AnyView {
    let more = (lines.len() > MOST_LINES).then(|| format!("and {} more, in the full record", lines.len() - MOST_LINES));
    lines.into_iter().take(MOST_LINES).chain(more).map(|line| view! { <div>{line}</div> }).collect_view().into_any()
}

fn content(export: &Export) -> AnyView {
    let delivery = match export.delivery {
        Delivery::Never => "was never downloaded",
        Delivery::Partly => "was downloaded in part",
        Delivery::InFull => "was downloaded in full",
    };
    let verdict = match export.state {
        State::Expired => format!("This package was generated, {delivery}, and has been destroyed."),
        State::Ready if export.is_overdue() => format!(
            "This package was generated and {delivery}. It can no longer be downloaded, but its destruction is overdue."
        ),
        State::Ready => format!("This package was generated and {delivery}. It has not been destroyed yet."),
        State::Failed => format!("No package was made: {}.", export.error.as_deref().unwrap_or_default()),
        State::Pending | State::Running => "This package is still being built.".into(),
    };
    let fact =
        |name: &'static str, value: Option<String>| value.map(|value| view! { <Fact name><code>{value}</code></Fact> });
    let mut events = events(export);
    events.drain(export.requests.len().min(3)..export.requests.len());
    let event = |(_, title, time, detail): (_, &'static str, _, String)| {
        view! {
            <Fact name=title>{words::instant(time)} {(!detail.is_empty()).then(|| format!(" · {}", restante_engine::text::start(&detail, 300)))}</Fact>
        }
    };
    let contents: Vec<_> =
        export.contents.items.iter().map(|item| format!("{}: {}", item.path, amount(item))).collect();
    let missing = (export.contents.missing_count > 0).then(|| words::count(export.contents.missing_count, "file"));
    let download = |download: &restante_engine::exports::Download| {
        let (from, to) = (words::number(download.first_byte), words::number(download.first_byte + download.sent));
        format!("{} · {} · bytes {from} to {to}", words::instant(download.started_at), downloader(download))
    };
    let downloads: Vec<_> = export.downloads.iter().map(download).collect();
    let (subject, title) = (export.subject.clone(), format!("{} ({})", export.title, export.recipe));
    view! {
        <article class="card medium stack receipt">
            <div class="row wrap">
                <h1>{format!("Receipt for export {}", export.id)}</h1> {state_pill(export)}
                <a class="end accent screen" href=site::href(&format!("/exports/{}", export.id))>"Full record"</a>
            </div>
            <strong class="subject">{verdict}</strong>
            <dl class="facts">
                <Fact name="Subject">{subject}</Fact>
                <Fact name="Recipe">{title}</Fact>
                {fact("Recipe's SHA-256", export.recipe_hash.clone())}
                {events.into_iter().map(event).collect_view()}
                {fact("Size", export.size.map(|size| words::count(size, "byte")))}
                {fact("SHA-256", export.sha256.clone())}
                {fact("Store", export.location.clone())}
                {(!contents.is_empty()).then(|| view! { <Fact name="Contents">{lines(contents)}</Fact> })}
                {fact("Not found", missing)}
                {(!downloads.is_empty()).then(|| view! { <Fact name="Downloads">{lines(downloads)}</Fact> })}
            </dl>
            <p class="soft small">{format!("From {} on {}.", site::url("/"), words::instant(chrono::Utc::now()))}</p>
        </article>
    }
    .into_any()
}
