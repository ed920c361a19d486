//! Overview: is anything wrong now?

use axum::{
    extract::Query,
    response::{IntoResponse, Redirect, Response},
};
use leptos::prelude::*;
use restante_engine::{
    Result,
    actor::Permission,
    duties::{self, DutyHealth},
    entries::{
        Status,
        overview::{self, CauseTrend, Overview, Period, Trend},
    },
    exports::{self, figures::RecipeFigures},
    filter::{Field, Filter, Term},
    sources::{self, Source},
};
use serde::Deserialize;

use super::{alerts, facets::between, sources::FirstEntry, system::replica_notice};
use crate::{
    ui::{self, Ago, Chart, Empty, Figure, Form, Headline, Hidden, Pill, Series, Sparkline, Tabs, entries_href, words},
    web::{site, visit::Visit},
};

#[derive(Deserialize)]
pub struct Over {
    period: Option<Period>,
}

impl Over {
    pub fn period(&self) -> Period {
        self.period.unwrap_or(Period::Day)
    }
}

pub async fn page(visit: &Visit, Query(over): Query<Over>) -> Result<Response> {
    if !visit.actor.may(Permission::ReadEntries) {
        let first = [("/audit", Permission::Audit), ("/exports", Permission::UseExports)]
            .into_iter()
            .find(|(_, needs)| visit.actor.may(*needs));
        return Ok(Redirect::to(&site::href(first.map_or("/settings", |(path, _)| path))).into_response());
    }
    let (engine, actor, period) = (&visit.engine, &visit.actor, over.period());
    let (overview, sources, alerts) = tokio::try_join!(
        engine.read(actor, |db| overview::overview(db, actor, period)),
        sources::list(&engine.db, actor),
        engine.alerts.firing(actor)
    )?;
    let (exports, duties) = tokio::try_join!(
        exports::figures::since(&engine.db, actor, overview.trend.start),
        duties::health(&engine.db, actor)
    )?;
    let replica = replica_notice(visit);
    let content = move || {
        let above = (replica(), alerts::card(alerts)).into_any();
        (content(overview, sources, period, above), background(&exports, &duties)).into_any()
    };
    visit.page("Overview", content).await
}

fn background(exports: &[RecipeFigures], duties: &[DutyHealth]) -> AnyView {
    let recipe = |figures: &RecipeFigures| {
        let took = figures
            .mean_build_seconds()
            .map(|seconds| format!(" in {} on average", words::millis((seconds * 1000.0) as i64)));
        let RecipeFigures { recipe, built, failed, .. } = figures;
        format!(
            " · Exports of {recipe}: {} built{}, {} failed",
            words::number(built),
            took.unwrap_or_default(),
            words::number(failed)
        )
    };
    let duties = match duties.iter().filter(|duty| duty.is_stalled || duty.error.is_some()).count() {
        _ if duties.is_empty() => "No server has run the background duties yet".into(),
        0 => format!("All {} background duties are on time", duties.len()),
        unwell => format!("Background duties that are failing or stalled: {unwell} of {}", duties.len()),
    };
    view! { <p class="soft small">{duties} {exports.iter().map(recipe).collect::<String>()}</p> }.into_any()
}

fn content(overview: Overview, sources: Vec<Source>, period: Period, above: AnyView) -> AnyView {
    if sources.iter().all(|source| source.entries.is_empty()) {
        return view! { <h1>"Overview"</h1> {above} <div class="card"><FirstEntry /></div> }.into_any();
    }
    let troubles =
        sources.into_iter().filter(|source| source.down_since.is_some() || source.paused).take(5).map(|source| {
            let (tone, words) =
                if source.paused { ("pill warn", "is paused") } else { ("pill bad", "cannot reach its destination") };
            view! { <a class=tone href=site::href("/sources")>{format!("{} {words}", source.name)}</a> }
        });
    let figures = figures(&overview);
    let Overview { trend, causes, open_causes, .. } = overview;
    let more = (open_causes > causes.len()).then(|| {
        view! { <div class="bar last soft">{format!("The {} largest of {}.", causes.len(), words::count(open_causes, "cause"))}</div> }
    });
    let causes = if causes.is_empty() {
        view! { <Empty title="All clear">"Every entry has been resolved or purged."</Empty> }.into_any()
    } else {
        view! {
            <table>
                <thead><tr>
                    <th>"Cause"</th> <th class="extra">"Trend"</th> <th class="num">"Unresolved"</th>
                    <th class="extra">"First seen"</th> <th class="extra">"Last seen"</th> <td class="extra"></td>
                </tr></thead>
                <tbody>{causes.into_iter().map(cause_row).collect_view()}</tbody>
            </table>
        }
        .into_any()
    };
    view! {
        <div class="row wrap"><h1>"Overview"</h1> {troubles.collect_view()} <div class="end"><Periods path="/".into() period /></div></div>
        {above} {figures}
        <TrendCard trend filter=Filter::default() />
        <div class="card flush">{causes} {more}</div>
    }
    .into_any()
}

fn figures(overview: &Overview) -> AnyView {
    let (total, count) = (overview.trend.total, |status| words::number(overview.statuses.get(&status).unwrap_or(&0)));
    let next = overview
        .next_retry_at
        .map_or("none scheduled".into(), |time| format!("next {}", words::relative(time.max(chrono::Utc::now()))));
    let (age, oldest) = match overview.oldest_unresolved.clone() {
        Some(oldest) => (
            words::span(oldest.age_seconds(), 2),
            view! { <a class="accent clip" href=site::href(&format!("/entries/{}", oldest.id))>{oldest.source}</a> }
                .into_any(),
        ),
        None => ("–".into(), "nothing is unresolved".into_any()),
    };
    let rate = match overview.rates.retry_rate * 60.0 {
        rate @ 10.0.. => format!("{} retries a minute", words::number(rate.round())),
        rate @ 0.1.. => format!("{} an hour", words::count((rate * 60.0).round(), "retry")),
        rate => format!("{} a day", words::count((rate * 1440.0).round(), "retry")),
    };
    let wait = overview.rates.time_to_retry.map_or("–".into(), |seconds| words::millis((seconds * 1000.0) as i64));
    let success = overview.rates.success_rate.map_or("–".into(), words::percent);
    view! {
        <div class="figures">
            <Figure name="Dead" value=count(Status::Dead)><a class="accent" href=entries_href("status:dead")>"need a person"</a></Figure>
            <Figure name="Waiting to retry" value=count(Status::Waiting)>{next}</Figure>
            <Figure name="Oldest unresolved" value=age>{oldest}</Figure>
            <Figure name="Mean time to retry" value=wait>{rate}</Figure>
            <Figure name="Success after retry" value=success>{format!("of {}", words::count(total.attempts, "attempt"))}</Figure>
        </div>
    }
    .into_any()
}

#[component]
pub fn Periods(path: String, period: Period) -> impl IntoView {
    let tab = |each: &Period| (each.as_str(), site::href_with(&path, [("period", each.as_str())]), *each == period);
    view! { <Tabs label="Period" tabs=Period::ALL.iter().map(tab).collect() /> }
}

#[component]
pub fn TrendCard(trend: Trend, filter: Filter, #[prop(optional)] children: Option<Children>) -> impl IntoView {
    let Trend { start, bar_seconds, failed, recovered, total } = trend;
    let series = vec![
        Series { name: "failed", tone: "bad", values: failed },
        Series { name: "recovered", tone: "good", values: recovered },
    ];
    view! {
        <div class="card">
            <div class="row wrap heading">
                <h2>{format!("Entries every {}", words::span(bar_seconds, 1))}</h2>
                <span class="end bad">{format!("■ {} failed", words::number(total.failed))}</span>
                <span class="good">{format!("■ {} recovered", words::number(total.recovered))}</span>
                {children.map(|children| children())}
            </div>
            <Chart label="Failures and recoveries over time" start bar_seconds series link=move |from, to| entries_href(between(&filter, from, to)) />
        </div>
    }
    .into_any()
}

fn cause_row(CauseTrend { cause, failed }: CauseTrend) -> AnyView {
    let is_new = (chrono::Utc::now() - cause.first_seen).num_hours() < 24;
    view! {
        <tr>
            <td class="wide">
                <a class="open" href=site::href(&format!("/causes/{}", cause.id))>
                    <div><Headline kind=Some(cause.error_type) message=cause.pattern /></div>
                    <div class="soft">{is_new.then(|| view! { <Pill word="new" /> " " })} {cause.source} {cause.note.map(|note| format!(" · {note}"))}</div>
                </a>
            </td>
            <td class="extra"><Sparkline values=failed tone=if is_new { "bad" } else { "soft" } /></td>
            <td class="num"><b>{words::number(cause.unresolved)}</b></td>
            <td class="extra soft"><Ago time=cause.first_seen /></td>
            <td class="extra soft"><Ago time=cause.last_seen /></td>
            <td class="extra">
                {ui::may(Permission::Operate).then(|| view! {
                    <Form action="preview">
                        <Hidden name="q" value=Term::is(Field::Cause, cause.id) />
                        <Hidden name="all" value="on" />
                        <button name="action" value="retry">"Retry…"</button>
                    </Form>
                })}
            </td>
        </tr>
    }
    .into_any()
}
