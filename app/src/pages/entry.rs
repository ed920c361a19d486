//! Entry: what happened to this one?

use axum::{
    extract::{Path, Query},
    response::Response,
};
use bytes::Bytes;
use leptos::prelude::*;
use restante_engine::{
    Result, Time,
    actor::Permission,
    entries::{
        EntryId, Failure, Status,
        detail::{self, Entry},
        json,
    },
    filter::{Field, Root, Term},
    operations::{self, Action, Draft, Start},
    text,
};
use restante_islands::Live;
use serde::Deserialize;

use super::{edit, sources::NoDestination};
use crate::{
    ui::{self, Ago, BodyView, Fact, Form, Headline, Hidden, Pill, Tabs, Tree, entries_href, scroller, words},
    web::{
        download, site,
        visit::{Done, Visit, answer},
    },
};

const MOST_ERROR: usize = 20_000;

#[derive(Deserialize)]
pub struct Shown {
    #[serde(default)]
    view: String,
}

pub async fn page(visit: &Visit, Path(id): Path<EntryId>, Query(shown): Query<Shown>) -> Result<Response> {
    let (db, actor) = (&visit.engine.db, &visit.actor);
    let (entry, body) = tokio::try_join!(detail::get(db, actor, id), detail::body(db, actor, id))?;
    visit.page(format!("Entry {id}"), move || content(entry, body.bytes, shown.view == "raw")).await
}

pub async fn body(visit: &Visit, Path(id): Path<EntryId>) -> Result<Response> {
    download::entry_body(visit, id).await
}

fn entry_link(id: EntryId) -> AnyView {
    view! { <a class="accent" href=site::href(&format!("/entries/{id}"))>{format!("entry {id}")}</a> }.into_any()
}

fn content(entry: Entry, body: Option<Bytes>, is_raw: bool) -> AnyView {
    let (summary, is_editable) = (&entry.summary, body.as_ref().is_some_and(|body| edit::as_text(body).is_some()));
    let live = matches!(summary.status, Status::Waiting | Status::Retrying).then(|| {
        let is_soon = summary.next_retry_at.is_none_or(|time| (time - chrono::Utc::now()).num_seconds() < 10);
        view! { <Live stage=format!("{} {}", summary.status, summary.attempts) millis=if is_soon { 500 } else { 5000 } /> }
    });
    let no_destination =
        (summary.max_attempts.is_none() && summary.status.is_unresolved() && ui::may(Permission::Operate))
            .then(|| view! { <div class="card"><NoDestination source=summary.source.clone() /></div> });
    let context = entry.context.as_ref().map(|context| view! { <div class="card"><h2>"Context"</h2> <Tree root=Root::Context json=context.get().into() /></div> });
    view! {
        <div class="row wrap">
            <h1>{format!("Entry {}", summary.id)}</h1>
            <Pill word=summary.status.as_str() />
            {ui::may(Permission::Operate).then(|| actions(&entry, is_editable))}
        </div>
        {(entry.source_is_paused && summary.status == Status::Waiting).then(|| view! {
            <p class="notice warn">"Its source is paused, so it is not sent until that is " <a class="link" href=site::href("/sources")>"resumed"</a> "."</p>
        })}
        <div class="split">
            <div class="stack">{error(&entry)} {payload(summary.id, body, is_raw)} {headers(&entry)} {context}</div>
            <div class="stack">{facts(&entry)} {timeline(&entry)} {no_destination}</div>
        </div>
        {live}
    }
    .into_any()
}

fn actions(entry: &Entry, is_editable: bool) -> AnyView {
    let (id, status, can_send) = (entry.summary.id, entry.summary.status, entry.summary.max_attempts.is_some());
    let allows = |action: Action| action.statuses().contains(&status);
    let button = |function, action: &'static str, words: &'static str, class: &'static str| {
        view! {
            <Form action=function><Hidden name="ids[]" value=id /> <button name="action" value=action class=class>{words}</button></Form>
        }
    };
    let was_sent = matches!(status, Status::Resolved | Status::Resent);
    view! {
        <div class="end row wrap">
            {(can_send && allows(Action::Retry)).then(|| button("act_now", "retry", "Retry", "primary"))}
            {(can_send && was_sent).then(|| button("preview", "send_again", "Send again…", ""))}
            {(can_send && is_editable && allows(Action::Resolve)).then(|| view! { <a class="button" href=site::href(&format!("/entries/{id}/edit"))>"Edit and retry…"</a> })}
            {allows(Action::Resolve).then(|| button("act_now", "resolve", "Resolve", ""))}
            {allows(Action::Purge).then(|| button("preview", "purge", "Purge…", "bad"))}
            {allows(Action::Restore).then(|| button("act_now", "restore", "Restore", "primary"))}
            {(allows(Action::Erase) && ui::may(Permission::Erase)).then(|| button("preview", "erase", "Erase…", "bad"))}
        </div>
    }
    .into_any()
}

fn cut(text: &str) -> String {
    let more = if text.len() > MOST_ERROR {
        format!("… ({} in all; the API has the whole)", words::bytes(text.len()))
    } else {
        String::new()
    };
    format!("{}{more}", text::start(text, MOST_ERROR))
}

fn error(entry: &Entry) -> AnyView {
    let headline =
        |error: &Failure| view! { <Headline kind=error.kind.as_deref().map(cut) message=cut(&error.message) /> };
    let error = &entry.summary.error;
    view! {
        <div class="card stack tight">
            <div class="row heading">
                <h2>"Error"</h2>
                <a class="end accent" href=site::href(&format!("/causes/{}", entry.summary.cause))>"Others with this cause"</a>
            </div>
            <p class="error" tabindex="0">{headline(error)}</p>
            {entry.first_error.as_ref().map(|first| view! { <p class="error soft" tabindex="0">"It first failed with: " {headline(first)}</p> })}
            {error.stack.as_ref().map(|stack| view! { <details><summary class="soft">{if entry.first_error.is_some() { "Stack of the first failure" } else { "Stack" }}</summary> {scroller(cut(stack))}</details> })}
        </div>
    }
    .into_any()
}

fn payload(id: EntryId, body: Option<Bytes>, is_raw: bool) -> AnyView {
    let here = format!("/entries/{id}");
    let json = body
        .as_deref()
        .and_then(|body| str::from_utf8(body).ok())
        .filter(|text| json::is_valid(text))
        .map(String::from);
    let tabs = json.is_some().then(|| {
        let tabs =
            vec![("Tree", site::href(&here), !is_raw), ("Raw", site::href_with(&here, [("view", "raw")]), is_raw)];
        view! { <Tabs label="View of the payload" tabs /> }
    });
    let download = body.as_ref().map(|body| view! { <a class="button" href=site::href(&format!("{here}/body"))>{format!("Download, {}", words::bytes(body.len()))}</a> });
    let shown = match (body, json.filter(|_| !is_raw)) {
        (None, _) => view! { <p class="soft">"A tombstone: there is no body at all."</p> }.into_any(),
        (Some(body), _) if body.is_empty() => view! { <p class="soft">"The body is empty."</p> }.into_any(),
        (_, Some(json)) => view! { <Tree root=Root::Payload json /> }.into_any(),
        (Some(body), None) => view! { <BodyView body /> }.into_any(),
    };
    view! { <div class="card stack tight"><div class="row wrap heading"><h2>"Payload"</h2> <div class="end row">{tabs} {download}</div></div> {shown}</div> }.into_any()
}

fn headers(entry: &Entry) -> Option<AnyView> {
    let fact = |header: &restante_engine::destinations::Header| {
        let value =
            header.value.as_deref().map(cut).or_else(|| Some(format!("base64 {}", cut(header.value_base64.as_ref()?))));
        view! { <Fact name=cut(&header.name)>{value.unwrap_or("null".into())}</Fact> }
    };
    let facts = entry.headers.iter().take(200).map(fact).collect_view();
    (!entry.headers.is_empty())
        .then(|| view! { <div class="card"><h2>"Headers"</h2> <dl class="facts mono">{facts}</dl></div> }.into_any())
}

fn facts(entry: &Entry) -> AnyView {
    let linked = |name: &'static str, field, value: Option<&String>| {
        value
            .map(|value| (entries_href(Term::is(field, text::start(value, 500))), cut(value)))
            .map(|(href, value)| view! { <Fact name><a class="accent" href=href>{value}</a></Fact> })
    };
    let (summary, content_type, priority) = (&entry.summary, entry.content_type.as_deref().map(cut), entry.priority);
    view! {
        <div class="card">
            <dl class="facts">
                {linked("Source", Field::Source, Some(&summary.source))}
                {linked("Type", Field::Type, summary.event_type.as_ref())}
                {linked("Key", Field::Key, entry.key.as_ref())}
                {content_type.map(|content_type| view! { <Fact name="Content type">{content_type}</Fact> })}
                {(priority != 0).then(|| view! { <Fact name="Priority">{priority}</Fact> })}
                {entry.edit_of.map(|original| view! { <Fact name="Edited from">{entry_link(original)}</Fact> })}
                {entry.edits.iter().copied().map(|copy| view! { <Fact name="Edited into">{entry_link(copy)}</Fact> }).collect_view()}
            </dl>
        </div>
    }
    .into_any()
}

fn timeline(entry: &Entry) -> AnyView {
    let step = |tone: &'static str, title: AnyView, time: Time, detail: String| {
        (time, view! { <li class=tone>{title} <div class="soft"><Ago time /> {(!detail.is_empty()).then(|| format!(" · {detail}"))}</div></li> }.into_any())
    };
    let attempts = entry.attempt_log.iter().map(|attempt| {
        let title = view! { <b>{format!("Attempt {} ", attempt.number)}</b> <Pill word=attempt.result.as_str() /> };
        let by = if attempt.operation.is_some() { "by hand" } else { "on schedule" };
        let detail = [by, &words::millis(attempt.duration_ms.into()), &attempt.reply]
            .into_iter()
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
            .join(" · ");
        step(
            if attempt.result.is_success() { "passed" } else { "failed" },
            title.into_any(),
            attempt.started_at,
            detail,
        )
    });
    let actions = entry.actions.iter().map(|action| {
        let title = format!("{} by {}", words::sentence(&action.action).trim_end_matches('.'), action.actor);
        let title =
            view! { <a class="accent" href=site::href(&format!("/operations/{}", action.operation))>{title}</a> };
        step("human", title.into_any(), action.at, action.reason.clone().unwrap_or_default())
    });
    let mut steps: Vec<_> = actions.chain(attempts).collect();
    steps.sort_by_key(|(time, _)| *time);
    let first = step(
        "failed",
        view! { <b>{if entry.edit_of.is_some() { "Made by an edit" } else { "Failed" }}</b> }.into_any(),
        entry.summary.failed_at,
        String::new(),
    );
    let next = entry.summary.next_retry_at.map(|time| {
        step("next", view! { <b>"Next attempt"</b> }.into_any(), time.max(chrono::Utc::now()), String::new())
    });
    let steps = [first].into_iter().chain(steps).chain(next).map(|(_, step)| step).collect_view();
    view! { <div class="card"><h2>"Timeline"</h2> <ol class="steps" id="timeline" data-live>{steps}</ol></div> }
        .into_any()
}

/// Retries, resolves or restores without a preview.
#[server(prefix = "/actions", endpoint = "act_now")]
async fn act_now(action: String, ids: Vec<String>) -> Result<(), ServerFnError> {
    answer(|visit| async move {
        let (db, actor) = (&visit.engine.db, &visit.actor);
        let draft = Draft {
            action: action.parse()?,
            q: String::new(),
            ids: super::operation::entry_ids(&ids)?,
            include_resolved: false,
        };
        let operation = operations::draft(db, actor, &draft).await?;
        if operation.count == 0 || matches!(draft.action, Action::Purge | Action::Erase) {
            return Ok(Done::at(site::href(&format!("/operations/{}", operation.id))));
        }
        operations::start(db, actor, operation.id, &Start::default()).await?;
        Ok(Done::here())
    })
    .await
}
