//! Bar charts, drawn as SVG attributes on the server. Labels are HTML, so that they do not stretch with the bars.

use std::fmt::Write;

use chrono::TimeDelta;
use leptos::prelude::*;
use restante_engine::Time;

use super::words;

pub struct Series {
    pub name: &'static str,
    /// A colour class.
    pub tone: &'static str,
    pub values: Vec<i64>,
}

/// The smallest round and even number that is at least `most`.
fn scale(most: i64) -> i64 {
    let rounds = (0..18).flat_map(|power| [2, 4, 6, 8, 10].map(|digit| digit * 10_i64.pow(power)));
    rounds.into_iter().find(|round| *round >= most).unwrap_or(most)
}

/// Bars in a box that is one unit wide for each and 100 high. Nothing above zero is too small to see.
fn bars(values: &[i64], top: i64, offset: f64, width: f64) -> String {
    let mut path = String::new();
    for (index, value) in values.iter().enumerate().filter(|(_, value)| **value > 0) {
        let height = (*value as f64 * 100.0 / top as f64).max(2.5);
        _ = write!(path, "M{:.2} 100v-{height:.1}h{width:.2}V100z", index as f64 + offset);
    }
    path
}

/// `link` gives the page for the time that a bar covers.
#[component]
pub fn Chart(
    label: &'static str,
    start: Time,
    bar_seconds: i64,
    series: Vec<Series>,
    link: impl Fn(Time, Time) -> String,
    #[prop(optional)] low: bool,
) -> impl IntoView {
    let count = series.first().map_or(0, |series| series.values.len());
    let top = scale(series.iter().flat_map(|series| series.values.iter().copied()).max().unwrap_or(0));
    let time = |bar: usize| start + TimeDelta::seconds(bar as i64 * bar_seconds);
    let is_long = count as i64 * bar_seconds > 86_400;

    let width = 0.8 / series.len() as f64;
    let path = |(index, series): (usize, &Series)| view! { <path class=series.tone d=bars(&series.values, top, 0.1 + index as f64 * width, width) /> };
    let hover = |bar: usize| {
        let values: Vec<_> =
            series.iter().map(|series| format!("{} {}", words::number(series.values[bar]), series.name)).collect();
        let title = format!(
            "{}\n{} to {} UTC",
            values.join(", "),
            time(bar).format("%-d %b %H:%M"),
            time(bar + 1).format(if is_long { "%-d %b %H:%M" } else { "%H:%M" })
        );
        let has_any = series.iter().any(|series| series.values[bar] > 0);
        view! { <a href=has_any.then(|| link(time(bar), time(bar + 1))) title=title tabindex="-1"></a> }
    };
    let tick = |quarter: usize| {
        let format = match (is_long, bar_seconds >= 7200) {
            (true, true) => "%-d %b",
            (true, false) => "%-d %b %H:%M",
            (false, _) => "%H:%M",
        };
        view! { <span>{format!("{}{}", time(count * quarter / 4).format(format), if quarter == 4 { " UTC" } else { "" })}</span> }
    };
    view! {
        <div class=if low { "chart low" } else { "chart" }>
            <div class="scale">{[top, top / 2, 0].map(|value| view! { <span>{words::number(value)}</span> })}</div>
            <div class="plot">
                <svg viewBox=format!("0 0 {count} 100") preserveAspectRatio="none" role="img" aria-label=label>
                    {series.iter().enumerate().map(path).collect_view()}
                </svg>
                <div class="hovers" aria-hidden="true">{(0..count).map(hover).collect_view()}</div>
            </div>
            <div class="ticks">{(0..=4).map(tick).collect_view()}</div>
        </div>
    }
    .into_any()
}

#[component]
pub fn Sparkline(values: Vec<i64>, tone: &'static str) -> impl IntoView {
    let values: Vec<i64> = values.chunks(values.len().div_ceil(24).max(1)).map(|chunk| chunk.iter().sum()).collect();
    let top = values.iter().copied().max().unwrap_or(0).max(1);
    let label = format!("{} failed in this period", words::number(values.iter().sum::<i64>()));
    view! {
        <span class="sparkline" title=label.clone()>
            <svg viewBox=format!("0 0 {} 100", values.len()) preserveAspectRatio="none" role="img" aria-label=label.clone()>
                <path class=tone d=bars(&values, top, 0.0, 0.72) />
            </svg>
        </span>
    }
    .into_any()
}
