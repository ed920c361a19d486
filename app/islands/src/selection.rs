//! Selecting rows of the list of entries, by range and by keys.

use leptos::{ev, prelude::*};
use wasm_bindgen::JsCast;
use web_sys::{HtmlElement, HtmlInputElement};

use crate::dom::{find, find_all};

const BOXES: &str = "input[name='ids[]']";
const LINKS: &str = "a.open";

fn boxes() -> Vec<HtmlInputElement> {
    find_all(&document(), BOXES)
}

/// The box that selects the whole page, and the count of what is selected. Also listens for the page's keys.
#[island]
pub fn Selection() -> impl IntoView {
    let (selected, works, anchor) = (RwSignal::new(0), RwSignal::new(false), StoredValue::new(None::<usize>));
    let recount = move || selected.set(boxes().iter().filter(|tick| tick.checked()).count());
    let tick_all = move |checked: bool| {
        boxes().iter().for_each(|tick| tick.set_checked(checked));
        recount();
    };

    let on_click = move |event: ev::MouseEvent| {
        let Some(target) = event.target().and_then(|target| target.dyn_into::<HtmlInputElement>().ok()) else { return };
        let boxes = boxes();
        if target.name() == "all" {
            tick_all(target.checked());
        } else if let Some(clicked) = boxes.iter().position(|tick| *tick == target) {
            let from = anchor.get_value().filter(|_| event.shift_key()).unwrap_or(clicked);
            boxes[from.min(clicked)..=from.max(clicked)].iter().for_each(|tick| tick.set_checked(target.checked()));
            anchor.set_value(Some(clicked));
            untick_everything();
            recount();
        }
    };
    Effect::new(move || {
        window_event_listener(ev::click, on_click);
        window_event_listener(ev::keydown, on_key);
        works.set(true);
        recount();
    });
    let on_page_box = move |event| {
        untick_everything();
        tick_all(event_target_checked(&event));
    };
    view! {
        <label class="row selection" hidden=move || !works.get() || boxes().is_empty()>
            <input type="checkbox" aria-label="Select this page" on:change=on_page_box
                prop:checked=move || { selected.get() > 0 && selected.get() == boxes().len() } />
            <b>{move || if selected.get() == 0 { "This page".into() } else { format!("{} selected", selected.get()) }}</b>
        </label>
    }
}

/// Choosing rows one by one is not choosing all that match.
fn untick_everything() {
    if let Some(all) = find::<HtmlInputElement>("input[name=all]") {
        all.set_checked(false);
    }
}

fn on_key(event: ev::KeyboardEvent) {
    let focus = document().active_element();
    let is_typing = focus
        .as_ref()
        .is_some_and(|focus| focus.matches("input:not([type=checkbox]), textarea, select").unwrap_or(false));
    if is_typing || event.ctrl_key() || event.meta_key() || event.alt_key() {
        return;
    }
    let links = find_all::<HtmlElement>(&document(), LINKS);
    let row = focus.and_then(|focus| focus.closest("tr").ok()?);
    let current = links.iter().position(|link| row.as_ref().is_some_and(|row| row.contains(Some(link))));
    let current_box = || boxes().into_iter().nth(current?);
    let click = |selector| find::<HtmlElement>(selector).iter().for_each(HtmlElement::click);
    match event.key().as_str() {
        "j" => drop(links.get(current.map_or(0, |current| current + 1)).map(HtmlElement::focus)),
        "k" => drop(links.get(current.unwrap_or(0).saturating_sub(1)).map(HtmlElement::focus)),
        "x" => current_box().iter().for_each(|tick| tick.click()),
        "r" => {
            current_box()
                .filter(|_| !boxes().iter().any(HtmlInputElement::checked))
                .iter()
                .for_each(|tick| tick.click());
            click("button[value=retry]");
        }
        "/" => {
            if let Some(filter) = find::<HtmlInputElement>("#filter") {
                drop(filter.focus().and(filter.set_selection_range(u32::MAX >> 1, u32::MAX >> 1)));
            }
        }
        "?" => click("button[popovertarget=syntax]"),
        _ => return,
    }
    event.prevent_default();
}
