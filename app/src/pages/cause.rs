//! Cause: what do these entries have in common?

use axum::{
    extract::{Path, Query},
    response::Response,
};
use leptos::prelude::*;
use restante_engine::{
    Paging, Result,
    actor::Permission,
    entries::{
        CauseId, causes, overview,
        search::{Search, search},
        traits::{self, Trait, Traits},
    },
    filter::{Field, Filter, Term},
};

use super::{
    overview::{Over, Periods, TrendCard},
    system::replica_notice,
};
use crate::{
    ui::{self, Ago, EntryRows, Fact, Form, Headline, Hidden, Pill, TextArea, entries_href, words},
    web::visit::{Done, Visit, answer},
};

pub async fn page(visit: &Visit, Path(id): Path<CauseId>, Query(over): Query<Over>) -> Result<Response> {
    let (actor, period, filter) = (&visit.actor, over.period(), Filter::from(Term::is(Field::Cause, id)));
    let latest = Search::new(&filter, Paging { limit: Some(5), cursor: None });
    let load = |db| {
        let (cause, trend) = (causes::get(db, actor, id), overview::cause_trend(db, actor, id, period));
        futures::future::try_join4(cause, trend, traits::traits(db, actor, id), search(db, actor, latest.clone()))
    };
    let ((cause, statuses), trend, traits, latest) = visit.engine.read(actor, load).await?;
    let replica = replica_notice(visit);
    let content = move || {
        let (q, source_href) = (filter.to_string(), entries_href(Term::is(Field::Source, &cause.source)));
        let actions = ui::may(Permission::Operate).then(|| {
            view! {
                <Form action="preview" class="end row">
                    <Hidden name="q" value=format!("cause:{id}") /> <Hidden name="all" value="on" />
                    <button name="action" value="retry" class="primary">"Retry all…"</button>
                    <button name="action" value="resolve">"Resolve all…"</button>
                    <button name="action" value="purge" class="bad">"Purge all…"</button>
                </Form>
            }
        });
        let status = |(status, count): (_, i64)| {
            view! {
                <a class="facet" href=entries_href(filter.and(Term::is(Field::Status, status)))>
                    <Pill word=restante_engine::entries::Status::as_str(status) /> <span>{words::number(count)}</span>
                </a>
            }
        };
        let statuses = statuses.into_iter().map(status).collect_view();
        view! {
            <div class="row wrap"><h1 class="cause"><Headline kind=Some(cause.error_type) message=cause.pattern /></h1> {actions}</div>
            <div class="split">
                <div class="stack">
                    {in_common(traits, &cause.source)}
                    <TrendCard trend filter><Periods path=format!("/causes/{id}") period /></TrendCard>
                    <div class="card flush">
                        <div class="bar row heading"><h2>"The latest"</h2> <a class="end accent" href=entries_href(q)>{format!("All {}", words::number(cause.count))}</a></div>
                        <EntryRows entries=latest.listing.items />
                    </div>
                </div>
                <div class="stack">
                    <div class="card stack tight">
                        <dl class="facts">
                            <Fact name="Source"><a class="accent" href=source_href>{cause.source}</a></Fact>
                            <Fact name="First seen"><Ago time=cause.first_seen /></Fact>
                            <Fact name="Last seen"><Ago time=cause.last_seen /></Fact>
                        </dl>
                        <div>{statuses}</div>
                    </div>
                    {note(id, cause.note)}
                </div>
            </div>
        }
        .into_any()
    };
    visit.page(format!("Cause {id}"), move || (replica(), content()).into_any()).await
}

fn in_common(Traits { traits, sampled, others_sampled }: Traits, source: &str) -> AnyView {
    let basis = match (traits.is_empty(), sampled, others_sampled) {
        (_, 0, _) => "These entries have no JSON payload to compare.".into(),
        (_, _, 0) => format!("{source} has no other entries to compare these with."),
        (true, ..) => format!(
            "No payload value stands out, in a sample of {sampled} of these and {others_sampled} other entries of {source}."
        ),
        (false, ..) => format!("From a sample of {sampled} of these and {others_sampled} other entries of {source}."),
    };
    let item = |Trait { path, value, filter, share, share_of_others }| {
        view! {
            <li>
                <a href=entries_href(filter)>
                    <span>
                        <code class="accent">{path.trim_start_matches("payload.").to_owned()}</code> " is "
                        {value.map_or("missing".into_any(), |value: String| view! { <code><b>{if value.is_empty() { "\"\"".into() } else { value }}</b></code> }.into_any())}
                        {format!(" in {} of these and {} of the rest", words::percent(share), words::percent(share_of_others))}
                    </span>
                    <svg viewBox="0 0 100 5" preserveAspectRatio="none" aria-hidden="true">
                        <rect class="bad" width=share * 100.0 height="2" />
                        <rect class="soft" y="3" width=(share_of_others * 100.0).max(0.5) height="2" />
                    </svg>
                </a>
            </li>
        }
    };
    view! {
        <div class="card stack tight">
            <h2>"What these have in common"</h2>
            {(!traits.is_empty()).then(|| view! { <ul class="traits">{traits.into_iter().map(item).collect_view()}</ul> })}
            <p class="soft small">{basis}</p>
        </div>
    }
    .into_any()
}

fn note(id: CauseId, note: Option<String>) -> AnyView {
    if !ui::may(Permission::Operate) {
        return note
            .map(|note| view! { <div class="card"><h2>"Note"</h2> <p class="error">{note}</p></div> })
            .into_any();
    }
    view! {
        <Form action="set_note" class="card stack tight">
            <h2>"Note for colleagues"</h2>
            <Hidden name="id" value=id />
            <TextArea name="note" label="Note for colleagues" rows=4 text=note.unwrap_or_default() />
            <div class="row"><button class="end">"Save note"</button></div>
        </Form>
    }
    .into_any()
}

#[server(prefix = "/actions", endpoint = "set_note")]
async fn set_note(id: String, #[server(default)] note: String) -> Result<(), ServerFnError> {
    answer(|visit| async move {
        causes::set_note(&visit.engine.db, &visit.actor, CauseId(super::id(&id)?), &note).await?;
        Ok(Done::here().saying("The note is saved."))
    })
    .await
}
