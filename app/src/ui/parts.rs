//! Small components.

use leptos::prelude::*;
use restante_engine::{Time, sources::UnknownSource};

use super::words;
use crate::web::{site, typed::typed};

/// A form that posts to the server function named `action`.
#[component]
pub fn Form(action: &'static str, #[prop(optional)] class: &'static str, children: Children) -> impl IntoView {
    view! { <form method="post" action=site::href(&format!("/actions/{action}")) class=class>{children()}</form> }
        .into_any()
}

/// A button that opens a form over the page.
#[component]
pub fn Confirm(
    #[prop(into)] id: String,
    label: &'static str,
    action: &'static str,
    children: Children,
) -> impl IntoView {
    view! {
        <button popovertarget=id.clone()>{label}</button>
        <div id=id popover class="card narrow"><Form action class="stack">{children()}</Form></div>
    }
    .into_any()
}

#[component]
pub fn Hidden(#[prop(into)] name: String, value: impl ToString) -> impl IntoView {
    view! { <input type="hidden" name=name value=value.to_string() /> }.into_any()
}

/// A pattern refuses a text that is too long, where `maxlength` would cut a pasted one in silence.
#[component]
pub fn Reason(#[prop(optional)] required: bool, #[prop(optional)] placeholder: &'static str) -> impl IntoView {
    view! {
        <label class="grow">
            {if required { "Reason" } else { "Reason, optional" }}
            <input name="reason" value=typed("reason") required=required pattern=r"(?=.*\S).{1,1000}" title="Some words, up to 1,000 characters" placeholder=placeholder autofocus />
        </label>
    }
    .into_any()
}

/// Leptos writes a textarea's children unescaped, so all text for one comes through here.
#[component]
pub fn TextArea(name: &'static str, label: &'static str, rows: usize, text: String) -> impl IntoView {
    let text = typed(name).unwrap_or(text);
    // HTML drops one line break at the start.
    let escaped = format!("\n{}", html_escape::encode_text(&text));
    view! { <textarea name=name aria-label=label rows=rows spellcheck="false" inner_html=escaped></textarea> }
        .into_any()
}

/// Text in which backticks mark code.
#[component]
pub fn Message(text: String) -> impl IntoView {
    let part = |(index, part): (usize, &str)| match index % 2 {
        0 => part.to_owned().into_any(),
        _ => view! { <code>{part.to_owned()}</code> }.into_any(),
    };
    text.split('`').enumerate().filter(|(_, part)| !part.is_empty()).map(part).collect_view()
}

/// A status or state, in the colour that it has everywhere.
#[component]
pub fn Pill(word: &'static str) -> impl IntoView {
    let tone = match word {
        "dead" | "FAILED" | "halted" | "failed" | "rejected" | "down" | "overdue" | "new" | "stalled" => "bad",
        "waiting" | "resent" | "PENDING" | "paused" | "lapsed" | "interrupted" | "partly" | "polling"
        | "no password yet" | "too far behind" => "warn",
        "retrying" | "RUNNING" | "running" => "accent",
        "resolved" | "READY" | "done" | "delivered" | "complete" | "in full" | "listening" | "in use" | "reachable"
        | "draining" => "good",
        _ => "soft",
    };
    view! { <span class=format!("pill {tone}")>{word}</span> }.into_any()
}

#[component]
pub fn Ago(time: Time) -> impl IntoView {
    view! { <time datetime=time.to_rfc3339() title=words::instant(time)>{words::relative(time)}</time> }.into_any()
}

#[component]
pub fn Figure(
    #[prop(into)] name: String,
    #[prop(into)] value: String,
    #[prop(optional)] children: Option<Children>,
) -> impl IntoView {
    view! {
        <div class="card figure">
            <h2>{name}</h2>
            <strong>{value}</strong>
            {children.map(|children| view! { <span class="soft">{children()}</span> })}
        </div>
    }
    .into_any()
}

/// One line of a `<dl class="facts">`.
#[component]
pub fn Fact(#[prop(into)] name: String, children: Children) -> impl IntoView {
    view! { <dt>{name}</dt> <dd>{children()}</dd> }.into_any()
}

#[component]
pub fn Empty(title: &'static str, children: Children) -> impl IntoView {
    view! { <div class="empty"><b>{title}</b> <div class="soft">{children()}</div></div> }.into_any()
}

#[component]
pub fn Trouble(title: &'static str, message: String) -> impl IntoView {
    view! {
        <div class="card narrow stack">
            <h1>{title}</h1>
            <p><Message text=words::sentence(&message) /></p>
            <a class="accent" href=site::href("/")>"Go to the front page"</a>
        </div>
    }
    .into_any()
}

#[component]
pub fn UnknownSources(names: Vec<UnknownSource>) -> impl IntoView {
    let notice = |UnknownSource { name, suggestion }| {
        view! {
            <p class="notice warn" role="status">
                "There is no source " <code>{name}</code> ", so that name includes and excludes nothing."
                {suggestion.map(|suggestion: String| view! { " Did you mean " <code>{suggestion}</code> "?" })}
            </p>
        }
    };
    names.into_iter().map(notice).collect_view().into_any()
}

/// Links of which one is the current view: each a name, a link, and whether it is that one.
#[component]
pub fn Tabs(label: &'static str, tabs: Vec<(&'static str, String, bool)>) -> impl IntoView {
    let tab = |(name, href, is_current): (&'static str, String, bool)| view! { <a href=href aria-current=is_current.then_some("true")>{name}</a> };
    view! { <nav class="tabs" aria-label=label>{tabs.into_iter().map(tab).collect_view()}</nav> }.into_any()
}

/// The link to a list's next page.
#[component]
pub fn Older(href: Option<String>) -> impl IntoView {
    href.map(|href| view! { <div class="bar last row"><a class="button end" href=href>"Older"</a></div> }).into_any()
}

/// Preformatted text that scrolls, and so must take the keyboard's focus.
pub fn scroller(text: impl Into<String>) -> AnyView {
    view! { <pre tabindex="0">{text.into()}</pre> }.into_any()
}
