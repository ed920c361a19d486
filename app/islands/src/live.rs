//! Keeps parts of a page current by fetching them from the server again.

use std::time::Duration;

use leptos::{ev, prelude::*, task::spawn_local};
use web_sys::{Document, DomParser, Element, SupportedType};

use crate::dom::{fetch, find_all};

async fn fetch_page(url: &str) -> Option<Document> {
    DomParser::new().ok()?.parse_from_string(&fetch(url).await?, SupportedType::TextHtml).ok()
}

/// Copies each `data-live` element of `page` over the one with the same id here.
fn replace_regions(page: &Document) {
    for fresh in find_all::<Element>(page, "[data-live]") {
        if let Some(shown) =
            document().get_element_by_id(&fresh.id()).filter(|shown| shown.inner_html() != fresh.inner_html())
        {
            shown.set_inner_html(&fresh.inner_html());
        }
    }
}

/// Runs `work` again and again, `pause` after it last ended, while the tab is visible.
fn repeat<F: Future<Output = ()> + 'static>(pause: Duration, work: impl Fn() -> F + 'static) {
    let turn = move || {
        spawn_local(async move {
            if !document().hidden() {
                work().await;
            }
            repeat(pause, work);
        });
    };
    set_timeout(turn, pause);
}

/// Refreshes the page's live regions, and reloads it when its `stage` is no longer this one.
#[island]
pub fn Live(stage: String, millis: u32) -> impl IntoView {
    let current = StoredValue::new(stage.clone());
    let refresh = move || async move {
        let Some(page) = fetch_page(&window().location().href().unwrap_or_default()).await else { return };
        let stage =
            find_all::<Element>(&page, "[data-stage]").first().and_then(|marker| marker.get_attribute("data-stage"));
        if stage == Some(current.get_value()) { replace_regions(&page) } else { drop(window().location().reload()) }
    };
    Effect::new(move || repeat(Duration::from_millis(millis.into()), refresh));
    view! { <span hidden data-stage=stage></span> }
}

/// The style sheet draws a moving bar if this lasts.
fn show_waiting(is_waiting: bool) {
    drop(document().body().map(|body| body.toggle_attribute_with_force("data-waiting", is_waiting)));
}

/// Shows that a form has been sent, until its answer replaces the page.
#[island]
pub fn Waiting() -> impl IntoView {
    Effect::new(|| {
        window_event_listener(ev::submit, |_| show_waiting(true));
        // The browser's Back button brings a page back as it was left.
        window_event_listener(ev::pagehide, |_| show_waiting(false));
    });
    view! { <span hidden></span> }
}

/// Replaces the page's live regions, once, with those of a page that takes longer to make.
#[island]
pub fn Fill(url: String) -> impl IntoView {
    Effect::new(move || {
        let url = url.clone();
        spawn_local(async move {
            show_waiting(true);
            fetch_page(&url).await.iter().for_each(replace_regions);
            show_waiting(false);
        });
    });
    view! { <span hidden></span> }
}

/// Says how many entries have arrived since the page was made, without moving its rows.
#[island]
pub fn Arrivals(count_url: String, show_url: String) -> impl IntoView {
    let (count, url) = (RwSignal::new(0_u32), StoredValue::new(count_url));
    let refresh = move || async move {
        if let Some(found) = fetch(&url.get_value()).await.and_then(|text| text.parse().ok()) {
            count.set(found);
        }
    };
    Effect::new(move || repeat(Duration::from_secs(3), refresh));
    let words = move || if count.get() < 1000 { format!("{} new, show", count.get()) } else { "Many new, show".into() };
    view! { <a class="accent" href=show_url hidden=move || count.get() == 0>{words}</a> }
}
