//! Operation: what am I about to do, and how is it going?

use axum::{extract::Path, response::Response};
use leptos::prelude::*;
use restante_engine::{
    Error, Result,
    entries::{EntryId, search::Summary},
    filter::Filter,
    operations::{self, Action, Draft, Operation, OperationId, Reply, Start, State},
    sources::{self, Source},
    text,
};
use restante_islands::Live;

use crate::{
    ui::{self, Ago, EntryRows, Figure, Form, Hidden, Pill, Reason, UnknownSources, entries_href, words},
    web::{
        site,
        typed::typed,
        visit::{Done, Visit, answer},
    },
};

pub fn title(operation: &Operation) -> String {
    format!(
        "{} {}",
        words::sentence(operation.action.as_str()).trim_end_matches('.'),
        words::count(operation.count, "entry")
    )
}

pub fn entry_ids(ids: &[String]) -> Result<Vec<EntryId>> {
    ids.iter().map(|id| super::id(id).map(EntryId)).collect()
}

pub async fn page(visit: &Visit, Path(id): Path<OperationId>) -> Result<Response> {
    let (db, actor) = (&visit.engine.db, &visit.actor);
    let operation = operations::get(db, actor, id).await?;
    let (sample, failures, mut sources) = tokio::try_join!(
        operations::sample(db, actor, &operation),
        operations::failures(db, actor, id),
        sources::list(db, actor)
    )?;
    let is_sending =
        operation.action == Action::Retry && matches!(operation.state, State::Draft | State::Running | State::Halted);
    sources.retain(|source| is_sending && operation.preview.sources.contains_key(&source.name));
    visit.page(title(&operation), move || content(operation, sample, failures, sources)).await
}

fn content(operation: Operation, sample: Vec<Summary>, failures: Vec<Reply>, sources: Vec<Source>) -> AnyView {
    let (id, state, may_act) = (operation.id, operation.state, ui::may(operation.action.permission()));
    let all = entries_href(format!("operation:{id} status:dead,waiting,retrying,resent,resolved,purged"));
    let hold_up = |source: Source| {
        let why = if source.paused {
            "is paused, so nothing is sent until it is resumed".into()
        } else {
            format!("cannot be reached: {}", source.trouble?)
        };
        Some(
            view! { <p class="notice warn"><a class="link" href=site::href("/sources")>{source.name}</a> " " {why}</p> },
        )
    };
    let cancel = (may_act && matches!(state, State::Running | State::Halted)).then(|| view! {
        <Form action="cancel_operation" class="end"><Hidden name="id" value=id /> <button class="bad">"Cancel the rest"</button></Form>
    });
    let undo =
        (may_act && operation.action == Action::Purge && state != State::Running && operation.outcomes.succeeded > 0)
            .then(|| {
                view! {
                    <Form action="undo_purge" class="end"><Hidden name="id" value=id /> <button>"Undo"</button></Form>
                }
            });
    let (actor, time) = (operation.actor.clone(), operation.started_at.unwrap_or(operation.created_at));
    view! {
        <div class="row wrap"><h1>{title(&operation)}</h1> <Pill word=if state == State::Draft { "preview" } else { state.as_str() } /> {cancel} {undo}</div>
        <p class="soft">
            <code>{text::start(&operation.q, 300).to_owned()}</code> " · " {actor} " · " <Ago time />
            {operation.reason.as_ref().map(|reason| format!(" · “{reason}”"))}
        </p>
        <UnknownSources names=operation.preview.unknown_sources.clone() />
        <div class="stack" id="hold-ups" data-live>{sources.into_iter().filter_map(hold_up).collect_view()}</div>
        {(state != State::Draft).then(|| view! { <div class="stack" id="progress" data-live>{progress(&operation, failures)}</div> })}
        {(may_act && operation.count > 0 && matches!(state, State::Draft | State::Halted)).then(|| start_form(&operation))}
        <div class="split">
            <div class="card flush">
                <div class="bar row heading"><h2>"A sample"</h2> <a class="end accent" href=all>"See them all"</a></div>
                <div id="sample" data-live><EntryRows entries=sample /></div>
            </div>
            {the_set(&operation)}
        </div>
        {(state == State::Running).then(|| view! { <Live stage="running".into() millis=500 /> })}
    }
    .into_any()
}

fn the_set(operation: &Operation) -> AnyView {
    let line = |name: String, count: i64| view! { <div class="facet"><span class="clip">{name}</span> <span>{words::number(count)}</span></div> };
    let preview = &operation.preview;
    let included = preview.sources.iter().flat_map(|(source, statuses)| {
        statuses.iter().map(move |(status, count)| line(format!("{source}, {status}"), *count))
    });
    let skipped = preview.skipped.iter().map(|skipped| line(skipped.reason.clone(), skipped.count)).collect_view();
    let package = |id: &String| view! { " " <a class="link" href=site::href(&format!("/exports/{id}"))>{format!("export {id}")}</a> };
    view! {
        <div class="card stack">
            <div>
                <h2>"Counted in the preview"</h2>
                {included.collect_view()}
                {(operation.count == 0).then(|| view! { <p>"Nothing that matches can be acted on in this way."</p> })}
            </div>
            {(!preview.skipped.is_empty()).then(|| view! { <div><h2>"Matched, and skipped"</h2> {skipped}</div> })}
            {(!preview.packages.is_empty()).then(|| view! { <p class="warn">"Copies may remain in these READY packages:" {preview.packages.iter().map(package).collect_view()}</p> })}
        </div>
    }
    .into_any()
}

fn start_form(operation: &Operation) -> AnyView {
    let (id, action, is_halted) = (operation.id, operation.action, operation.state == State::Halted);
    let is_destructive = matches!(action, Action::Purge | Action::Erase);
    let effect = match action {
        _ if is_halted => "Most of the trial failed, so the rest were not sent. Resume once the cause is fixed.",
        Action::Retry => "Each gets one attempt now. Entries that arrive from here on are not included.",
        Action::Resolve => "They will be marked as handled, and not sent.",
        Action::Purge => {
            "They will be hidden. Until retention removes them they can be restored, unresolved ones as dead."
        }
        Action::Restore => "They will go back to resolved if they were, and otherwise to dead.",
        Action::Erase => "They and their attempts will be removed at once. This cannot be undone.",
    };
    let trial = typed("trial").or((operation.count > 100).then(|| "20".into()));
    let rate = typed("rate").or(operation.rate.map(|rate| rate.to_string()));
    let pace = (action == Action::Retry && operation.count > 1).then(|| view! {
        <label title="It halts if most of these fail">"Try this many first" <input name="trial" inputmode="numeric" size="8" placeholder="no trial" value=trial /></label>
        <label>"Rate, a second" <input name="rate" inputmode="numeric" size="8" placeholder="no limit" value=rate /></label>
    });
    let words = if is_halted {
        format!("Resume the other {}", words::number(operation.outcomes.pending))
    } else {
        title(operation)
    };
    view! {
        <Form action="start_operation" class="card stack tight">
            <p>{effect}</p>
            <Hidden name="id" value=id />
            <div class="row wrap bottom">
                <Reason required=is_destructive />
                {pace}
                <button class=if is_destructive { "primary danger" } else { "primary" }>{words}</button>
            </div>
        </Form>
    }
    .into_any()
}

fn progress(operation: &Operation, failures: Vec<Reply>) -> AnyView {
    let outcomes = operation.outcomes;
    let took = operation
        .started_at
        .map(|start| (operation.ended_at.unwrap_or_else(chrono::Utc::now) - start).num_milliseconds())
        .unwrap_or(0);
    let stage = match operation.state {
        State::Running if operation.on_trial => "Trying a few first".into(),
        State::Running => format!("Running for {}", words::millis(took)),
        State::Halted => "Halted after its trial".into(),
        State::Cancelled => format!("Cancelled after {}; the rest were left as they were", words::millis(took)),
        _ => format!("Ended after {}", words::millis(took)),
    };
    let done = operation.count - if operation.state == State::Cancelled { outcomes.skipped } else { outcomes.pending };
    let reply = |Reply { reply, count }| view! { <div class="facet"><code class="clip">{reply}</code> <span>{words::number(count)}</span></div> };
    let failed = entries_href(format!("operation:{} status:dead,waiting attempts>0", operation.id));
    view! {
        <div class="card stack tight">
            <div class="row heading"><h2>{stage}</h2> <span class="end soft">{format!("{} of {}", words::number(done), words::number(operation.count))}</span></div>
            <progress value=done max=operation.count.max(1) aria-label="Progress"></progress>
        </div>
        <div class="figures">
            <Figure name="Succeeded" value=words::number(outcomes.succeeded) />
            <Figure name="Failed" value=words::number(outcomes.failed) />
            <Figure name="Skipped" value=words::number(outcomes.skipped) />
            <Figure name="To go" value=words::number(outcomes.pending) />
        </div>
        {(!failures.is_empty()).then(|| view! {
            <div class="card">
                <div class="row heading"><h2>"Replies to the first failures"</h2> <a class="end accent" href=failed>"See the entries"</a></div>
                {failures.into_iter().map(reply).collect_view()}
            </div>
        })}
    }
    .into_any()
}

fn at_operation(id: OperationId) -> Done {
    Done::at(site::href(&format!("/operations/{id}")))
}

/// Previews an action on the ticked entries, or with `all` on whatever matches `q`.
#[server(prefix = "/actions", endpoint = "preview")]
async fn preview(
    action: String,
    #[server(default)] q: String,
    #[server(default)] all: String,
    #[server(default)] ids: Vec<String>,
) -> Result<(), ServerFnError> {
    answer(|visit| async move {
        let include_resolved = action == "send_again";
        let q = match (all.is_empty(), entry_ids(&ids)?) {
            (false, _) if q.trim().is_empty() => "*".into(),
            (false, _) => q,
            (true, ids) if ids.is_empty() => {
                return Err(Error::Invalid("tick some entries first, or “All that match”".into()));
            }
            (true, ids) => Filter::ids(&ids).to_string(),
        };
        if action == "export" {
            return Ok(Done::at(super::request::href("entries", [("q", q)])));
        }
        let draft = Draft {
            action: if include_resolved { Action::Retry } else { action.parse()? },
            q,
            ids: Vec::new(),
            include_resolved,
        };
        Ok(at_operation(operations::draft(&visit.engine.db, &visit.actor, &draft).await?.id))
    })
    .await
}

#[server(prefix = "/actions", endpoint = "start_operation")]
async fn start_operation(
    id: String,
    #[server(default)] reason: String,
    #[server(default)] rate: String,
    #[server(default)] trial: String,
) -> Result<(), ServerFnError> {
    answer(|visit| async move {
        let start = Start {
            reason: Some(reason),
            rate: super::number("the rate", &rate)?,
            trial: super::number("the trial", &trial)?.or(Some(0)),
        };
        Ok(at_operation(
            operations::start(&visit.engine.db, &visit.actor, OperationId(super::id(&id)?), &start).await?.id,
        ))
    })
    .await
}

#[server(prefix = "/actions", endpoint = "cancel_operation")]
async fn cancel_operation(id: String) -> Result<(), ServerFnError> {
    answer(|visit| async move {
        Ok(at_operation(operations::cancel(&visit.engine.db, &visit.actor, OperationId(super::id(&id)?)).await?.id))
    })
    .await
}

#[server(prefix = "/actions", endpoint = "undo_purge")]
async fn undo_purge(id: String) -> Result<(), ServerFnError> {
    answer(|visit| async move {
        Ok(at_operation(operations::undo(&visit.engine.db, &visit.actor, OperationId(super::id(&id)?)).await?.id))
    })
    .await
}
