//! The firing alerts on the Overview.

use leptos::prelude::*;
use restante_engine::alerts::Alert;

use crate::{
    ui::{Ago, words},
    web::site,
};

/// The rest are folded away, so that they do not push the figures off the screen.
const SHOWN: usize = 4;

pub fn card(mut alerts: Vec<Alert>) -> Option<AnyView> {
    let heading = format!("{} firing", words::count(alerts.len(), "alert"));
    let rest = alerts.split_off(if alerts.len() > SHOWN + 1 { SHOWN } else { alerts.len() });
    let lines = |alerts: Vec<Alert>| alerts.into_iter().map(line).collect_view();
    let rest = (!rest.is_empty()).then(|| {
        let more = format!("{} more", words::number(rest.len()));
        view! { <details><summary class="soft">{more}</summary> {lines(rest)}</details> }
    });
    (!alerts.is_empty()).then(|| {
        view! { <section class="card alerts"><h2 class="bad">{heading}</h2> {lines(alerts)} {rest}</section> }
            .into_any()
    })
}

fn line(alert: Alert) -> AnyView {
    view! { <a class="facet" href=site::href(&alert.path)><span>{alert.title}</span> <span class="soft"><Ago time=alert.since /></span></a> }.into_any()
}
