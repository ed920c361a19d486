//! The facets and the histogram of the Entries page. A click on either edits the filter.

use chrono::SecondsFormat;
use leptos::prelude::*;
use restante_engine::{
    Time,
    entries::survey::Survey,
    filter::{Field, Filter, Order, Subject, Term, Value},
};

use super::entries::Listed;
use crate::ui::{Chart, Series, words};

const MOST_VALUES: usize = 8;

/// `filter`, for the entries that failed in this time alone.
pub fn between(filter: &Filter, from: Time, to: Time) -> Filter {
    let bound = |order, time: Time| {
        let value = Value { text: time.to_rfc3339_opts(SecondsFormat::Secs, true).replace(":00Z", "Z"), quoted: false };
        Term::Compare(Subject::Field(Field::Failed), order, value)
    };
    filter.without(Field::Failed).and(bound(Order::AtLeast, from)).and(bound(Order::Below, to))
}

/// "9,214", or "9,214+" if not all were counted.
fn counted(survey: &Survey, count: i64) -> String {
    format!("{}{}", words::number(count), if survey.is_exact { "" } else { "+" })
}

pub fn all_that_match(survey: &Survey) -> String {
    if survey.is_exact { format!("All {} that match", words::number(survey.count)) } else { "All that match".into() }
}

pub fn facets(survey: &Survey, filter: &Filter, listed: &Listed) -> AnyView {
    let group = |title: &'static str, field, mut values: Vec<(String, String, i64)>| {
        if field != Field::Status {
            values.sort_by_key(|(value, _, count)| (!filter.picks(field, value), -count));
        }
        let facet = |(value, name, count): (String, String, i64)| {
            view! {
                <a class="facet" href=listed.with_filter(&filter.toggle(field, &value)) aria-current=filter.picks(field, &value).then_some("true") title=name.clone()>
                    <span class="clip">{name.clone()}</span>
                    <span class="soft">{counted(survey, count)}</span>
                </a>
            }
        };
        (!values.is_empty()).then(|| {
            view! { <div><h2>{title}</h2> {values.into_iter().take(MOST_VALUES).map(facet).collect_view()}</div> }
                .into_any()
        })
    };
    let statuses = survey.statuses.iter().map(|(status, count)| (status.to_string(), status.to_string(), *count));
    let sources = survey.sources.iter().map(|(source, count)| (source.clone(), source.clone(), *count));
    let causes = survey.causes.iter().map(|cause| (cause.id.to_string(), cause.title.clone(), cause.count));
    [
        group("Status", Field::Status, statuses.collect()),
        group("Source", Field::Source, sources.collect()),
        group("Cause", Field::Cause, causes.collect()),
    ]
    .into_any()
}

pub fn count(survey: &Survey, listed: &Listed) -> AnyView {
    let noun = if survey.is_exact && survey.count == 1 { "entry" } else { "entries" };
    let caveat = match (survey.is_exact, survey.histogram.is_complete) {
        (true, true) => None,
        (true, false) => {
            Some(format!("the chart has the newest {}", words::number(survey.histogram.bars.iter().sum::<i64>())))
        }
        (false, _) => Some("counted among the newest only".into()),
    };
    let further = (caveat.is_some() && !listed.is_thorough())
        .then(|| view! { <a class="accent" href=listed.thorough()>"Count further"</a> });
    view! {
        <h2>{format!("{} {noun}", counted(survey, survey.count))}</h2>
        {caveat.map(|caveat| view! { <span class="soft small">{caveat} " " {further}</span> })}
    }
    .into_any()
}

pub fn histogram(survey: &Survey, filter: &Filter, listed: &Listed) -> AnyView {
    let (histogram, filter, listed) = (survey.histogram.clone(), filter.clone(), listed.clone());
    let series = vec![Series { name: "failed", tone: "bad", values: histogram.bars }];
    let link = move |from, to| listed.with_filter(&between(&filter, from, to));
    view! { <Chart label="When the matching entries failed" start=histogram.start bar_seconds=histogram.bar_seconds series link low=true /> }.into_any()
}
