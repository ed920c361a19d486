//! Edit and retry, which shows the difference before it sends.

use std::time::Duration;

use axum::{Form as Posted, extract::Path, response::Response};
use leptos::prelude::*;
use restante_engine::{
    Error, Result,
    actor::Permission,
    entries::{EntryId, detail},
    operations,
};
use serde::Deserialize;
use similar::{ChangeTag, TextDiff};

use crate::{
    ui::{Form, Hidden, Reason, TextArea, words},
    web::{
        site,
        visit::{Done, Visit, answer},
    },
};

const LARGEST: usize = 1 << 20;

/// How much unchanged text is shown on each side of a change.
const CONTEXT: usize = 200;

/// The body, if a browser can edit it without changing what the person leaves alone.
pub fn as_text(body: &[u8]) -> Option<&str> {
    str::from_utf8(body)
        .ok()
        .filter(|text| text.len() <= LARGEST && !text.contains('\0') && as_typed(text, text) == *text)
}

/// Browsers send every line end as CRLF; this gives them back the original's kind.
fn as_typed(posted: &str, original: &str) -> String {
    let text = posted.replace("\r\n", "\n").replace('\r', "\n");
    if original.contains("\r\n") { text.replace('\n', "\r\n") } else { text }
}

async fn original(visit: &Visit, id: EntryId) -> Result<String> {
    visit.actor.require(Permission::Operate)?;
    let body = detail::body(&visit.engine.db, &visit.actor, id).await?.bytes;
    let refusal = || Error::Invalid("only text of up to 1 MiB can be edited here; the API takes any body".into());
    body.as_deref().and_then(as_text).map(String::from).ok_or_else(refusal)
}

pub async fn form(visit: &Visit, Path(id): Path<EntryId>) -> Result<Response> {
    let text = original(visit, id).await?;
    visit.page(format!("Edit entry {id}"), move || editor(id, text, None)).await
}

fn heading(id: EntryId) -> AnyView {
    view! {
        <h1>{format!("Edit and retry entry {id}")}</h1>
        <p class="soft">"A linked copy is sent with the new body. The original is marked resolved, and its bytes never change."</p>
    }
    .into_any()
}

fn editor(id: EntryId, text: String, above: Option<AnyView>) -> AnyView {
    view! {
        {heading(id)}
        {above}
        <form method="post" action=site::href(&format!("/entries/{id}/edit")) class="card stack editor">
            <TextArea name="body" label="Body" rows=20 text />
            <div class="row">
                <a class="button end" href=site::href(&format!("/entries/{id}"))>"Cancel"</a>
                <button class="primary">"Show the difference"</button>
            </div>
        </form>
    }
    .into_any()
}

#[derive(Deserialize)]
pub struct Edited {
    body: String,
    /// Set to go from the difference back to the editor.
    back: Option<String>,
}

pub async fn review(visit: &Visit, Path(id): Path<EntryId>, Posted(edited): Posted<Edited>) -> Result<Response> {
    let old = original(visit, id).await?;
    let new = as_typed(&edited.body, &old);
    let trouble = match operations::check_edit(old.as_bytes(), new.as_bytes()) {
        Ok(()) => (new == old).then(|| "nothing has changed".to_owned()),
        Err(error) => Some(error.to_string()),
    };
    let content = move || match trouble {
        Some(trouble) => editor(
            id,
            new,
            Some(view! { <p class="notice bad" role="alert">{words::sentence(&trouble)}</p> }.into_any()),
        ),
        None if edited.back.is_some() => editor(id, new, None),
        None => confirmation(id, &old, new),
    };
    visit.page(format!("Edit entry {id}"), content).await
}

/// Words, numbers and single other characters, so that a change within a long line of JSON stands alone.
fn tokens(text: &str) -> Vec<&str> {
    text.split_inclusive(|c: char| !c.is_alphanumeric())
        .flat_map(|token| {
            let word = token.trim_end_matches(|c: char| !c.is_alphanumeric());
            [word, &token[word.len()..]]
        })
        .filter(|token| !token.is_empty())
        .collect()
}

fn confirmation(id: EntryId, old: &str, new: String) -> AnyView {
    let (before, after) = (tokens(old), tokens(&new));
    let diff = TextDiff::configure().timeout(Duration::from_millis(300)).diff_slices(&before, &after);
    let changes: Vec<_> = diff.iter_all_changes().collect();
    let run = |run: &[similar::Change<&str>]| {
        let text: String = run.iter().map(|change| change.value()).collect();
        match run[0].tag() {
            ChangeTag::Delete => view! { <del>{text}</del> }.into_any(),
            ChangeTag::Insert => view! { <ins>{text}</ins> }.into_any(),
            ChangeTag::Equal if text.len() <= 3 * CONTEXT => text.into_any(),
            ChangeTag::Equal => format!(
                "{} … {}",
                &text[..text.floor_char_boundary(CONTEXT)],
                &text[text.floor_char_boundary(text.len() - CONTEXT)..]
            )
            .into_any(),
        }
    };
    let difference = changes.chunk_by(|a, b| a.tag() == b.tag()).map(run).collect_view();
    let new = new.clone();
    view! {
        {heading(id)}
        <Form action="edit_and_retry" class="card stack">
            <h2>"The difference"</h2>
            <pre tabindex="0">{difference}</pre>
            <Hidden name="id" value=id /> <Hidden name="body" value=new />
            <div class="row wrap bottom">
                <Reason />
                <button class="primary">"Send the edited copy"</button>
                <button formaction=site::href(&format!("/entries/{id}/edit")) name="back" value="on">"Back to editing"</button>
            </div>
        </Form>
    }
    .into_any()
}

#[server(prefix = "/actions", endpoint = "edit_and_retry")]
async fn edit_and_retry(
    id: String,
    #[server(default)] body: String,
    #[server(default)] reason: String,
) -> Result<(), ServerFnError> {
    answer(|visit| async move {
        let id = EntryId(super::id(&id)?);
        let body = as_typed(&body, &original(&visit, id).await?);
        let copy = operations::edit_and_retry(&visit.engine.db, &visit.actor, id, body.into(), Some(&reason)).await?;
        Ok(Done::at(site::href(&format!("/entries/{copy}")))
            .saying(format!("This is the edited copy. Entry {id} is resolved.")))
    })
    .await
}
