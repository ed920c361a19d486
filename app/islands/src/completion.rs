//! The filter's input, with suggestions for the term being typed.

use std::time::Duration;

use leptos::{ev::KeyboardEvent, html::Input, prelude::*, task::spawn_local};
use serde::Deserialize;

use crate::dom::fetch;

#[derive(Clone, Deserialize)]
struct Suggestion {
    term: String,
    /// What the text before the caret becomes.
    text: String,
    hint: String,
}

/// The input's text before and after the caret.
fn around_caret(input: &web_sys::HtmlInputElement) -> (String, String) {
    let units: Vec<u16> = input.value().encode_utf16().collect();
    let caret = input.selection_start().ok().flatten().map_or(units.len(), |caret| units.len().min(caret as usize));
    (String::from_utf16_lossy(&units[..caret]), String::from_utf16_lossy(&units[caret..]))
}

#[island]
pub fn Completion(value: String, url: String) -> impl IntoView {
    let (input, url, turn) = (NodeRef::<Input>::new(), StoredValue::new(url), StoredValue::new(0_u32));
    let (suggestions, active) = (RwSignal::new(Vec::<Suggestion>::new()), RwSignal::new(None::<usize>));

    // Each turn makes the replies to earlier ones stale.
    let close = move || {
        turn.update_value(|turn| *turn += 1);
        suggestions.set(Vec::new());
        active.set(None);
    };
    let suggest = move || {
        turn.update_value(|turn| *turn += 1);
        active.set(None);
        let ours = turn.get_value();
        let ask = async move {
            let Some(input) = input.get_untracked().filter(|_| turn.get_value() == ours) else { return };
            let typed = String::from(web_sys::js_sys::encode_uri_component(&around_caret(&input).0));
            let found = fetch(&format!("{}?q={typed}", url.get_value()))
                .await
                .and_then(|json| serde_json::from_str(&json).ok());
            if turn.get_value() == ours {
                suggestions.set(found.unwrap_or_default());
            }
        };
        set_timeout(move || spawn_local(ask), Duration::from_millis(60));
    };
    let accept = move |index: usize| {
        let (Some(input), Some(chosen)) = (input.get_untracked(), suggestions.read_untracked().get(index).cloned())
        else {
            return;
        };
        let after = around_caret(&input).1;
        input.set_value(&format!(
            "{}{}",
            chosen.text,
            after.trim_start_matches(|c: char| !c.is_whitespace() && c != ')')
        ));
        let caret = chosen.text.encode_utf16().count() as u32;
        drop(input.set_selection_range(caret, caret));
        close();
        if !chosen.text.ends_with(' ') {
            suggest();
        }
    };
    let on_key = move |event: KeyboardEvent| {
        let count = suggestions.read_untracked().len();
        match (event.key().as_str(), active.get_untracked()) {
            ("ArrowDown", _) if count == 0 => suggest(),
            ("Escape", _) if count == 0 => drop(input.get_untracked().map(|input| input.blur())),
            _ if count == 0 => return,
            ("ArrowDown", now) => active.set(Some(now.map_or(0, |now| (now + 1) % count))),
            ("ArrowUp", now) => active.set(Some((now.unwrap_or(0) + count - 1) % count)),
            ("Enter", Some(index)) => accept(index),
            ("Tab", index) if !event.shift_key() => accept(index.unwrap_or(0)),
            ("Escape", _) => close(),
            _ => return,
        }
        event.prevent_default();
    };
    let option = move |(index, suggestion): (usize, Suggestion)| {
        let choose = move |event: leptos::ev::MouseEvent| {
            event.prevent_default();
            accept(index);
        };
        view! {
            <li role="option" id=format!("suggestion-{index}") aria-selected=move || (active.get() == Some(index)).to_string() on:mousedown=choose>
                <code>{suggestion.term}</code>
                <span class="soft">{suggestion.hint}</span>
            </li>
        }
    };
    view! {
        <input
            node_ref=input id="filter" name="q" value=value type="text" autocomplete="off" autocapitalize="off" spellcheck="false"
            placeholder="source:orders status:dead payload.customer.id:42" aria-label="Filter" role="combobox"
            aria-autocomplete="list" aria-controls="suggestions"
            aria-expanded=move || (!suggestions.read().is_empty()).to_string()
            aria-activedescendant=move || active.get().map(|index| format!("suggestion-{index}"))
            on:input=move |_| suggest() on:click=move |_| suggest() on:blur=move |_| close() on:keydown=on_key
        />
        <ul id="suggestions" role="listbox" aria-label="Suggestions" hidden=move || suggestions.read().is_empty()>
            {move || suggestions.get().into_iter().enumerate().map(option).collect_view()}
        </ul>
    }
}
