//! The one-screen guide to the filter language.

use leptos::prelude::*;

const EXAMPLES: &[(&str, &str)] = &[
    ("source:orders status:dead,waiting", "All of the terms; any value of a list"),
    ("payload.customer.id:42", "The number 42 or the string \"42\". Also context. and header."),
    ("payload.items.sku:A-1", "Any element of an array; items[0].sku for one"),
    ("payload.total>=100 attempts>3", "Ranges"),
    ("failed>-2h failed<2027-01-31", "Times; a bare date is UTC"),
    ("payload.email:*@example.com", "A wildcard, ignoring case"),
    ("error:timeout", "Text within the error"),
    ("has:payload.coupon -source:emails", "Presence; negation"),
    ("(type:order.paid OR priority>0)", "Alternatives"),
    ("timeout \"order 81\"", "Free text in the error, key or body"),
    ("payload@>'{\"a\":1}'", "PostgreSQL's containment"),
    ("payload@?'$.items[*] ? (@.qty > 3)'", "PostgreSQL's JSONPath"),
];

const KEYS: &[(&str, &str)] = &[
    ("/", "search"),
    ("j k", "move"),
    ("x", "select"),
    ("Shift-click", "a range"),
    ("Enter", "open"),
    ("r", "retry"),
    ("?", "this guide"),
];

#[component]
pub fn Syntax() -> impl IntoView {
    let example = |(filter, meaning): &(&'static str, &'static str)| view! { <dt><code>{*filter}</code></dt> <dd class="soft">{*meaning}</dd> };
    let key = |(key, meaning): &(&'static str, &'static str)| view! { <span><kbd>{*key}</kbd> " " {*meaning}</span> };
    view! {
        <div id="syntax" popover class="card">
            <div class="stack">
                <div class="row"><h2 class="title">"Filters"</h2> <button class="end" popovertarget="syntax" popovertargetaction="hide">"Close"</button></div>
                <dl class="facts">{EXAMPLES.iter().map(example).collect_view()}</dl>
                <p class="soft">
                    "Fields: " <code>"id source status type key cause error error.type stack attempts priority failed operation"</code>
                    ". Purged entries show only with " <code>"status:purged"</code> " or by id."
                </p>
                <p class="row wrap soft">{KEYS.iter().map(key).collect_view()}</p>
            </div>
        </div>
    }
    .into_any()
}
