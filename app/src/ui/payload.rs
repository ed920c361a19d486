//! A body as a tree, as text or as hex. Numbers and keys are shown as they came.

use bytes::Bytes;
use leptos::prelude::*;
use restante_engine::{
    entries::json,
    filter::{MAX_DEPTH, Root, Step, Subject, Term},
    text,
};

use super::{entries_href, scroller, words};

const MOST_NODES: usize = 1500;
const MOST_TEXT: usize = 200_000;
const MOST_HEX: usize = 4096;
const LONGEST_VALUE: usize = 2000;

/// JSON in which each value links to the entries that share it.
#[component]
pub fn Tree(root: Root, json: String) -> impl IntoView {
    let mut walk = Walk { root, path: Vec::new(), depth: 0, nodes: 0 };
    view! { <div class="tree mono">{walk.contents(json.trim())}</div> }.into_any()
}

struct Walk {
    root: Root,
    /// Without indexes, so that a link matches any element of an array.
    path: Vec<Step>,
    depth: usize,
    nodes: usize,
}

/// The parts of an object or array: each with its key, if it has one, and its JSON.
fn parts(json: &str) -> Option<Vec<(Option<String>, &str)>> {
    let members =
        json::members(json).map(|members| members.into_iter().map(|(key, value)| (Some(key), value.get())).collect());
    members.or_else(|| Some(json::elements(json)?.into_iter().map(|element| (None, element.get())).collect()))
}

impl Walk {
    fn contents(&mut self, json: &str) -> AnyView {
        match parts(json) {
            Some(parts) if !parts.is_empty() => self.list(parts),
            _ => self.value(json),
        }
    }

    fn list(&mut self, parts: Vec<(Option<String>, &str)>) -> AnyView {
        let (total, mut items) = (parts.len(), Vec::new());
        // A long array deep inside must leave room for the members that follow it.
        for (index, (key, json)) in parts.into_iter().enumerate().take(if self.depth == 0 { MOST_NODES } else { 100 }) {
            if self.nodes >= MOST_NODES && (self.depth > 0 || index >= 200) {
                break;
            }
            let name = view! { <span class="key">{key.as_deref().map_or_else(|| index.to_string(), |key| text::start(key, 200).into())}</span> };
            let before = self.path.len();
            self.path.extend(key.map(Step::Key));
            (self.nodes, self.depth) = (self.nodes + 1, self.depth + 1);
            items.push(match self::parts(json).filter(|parts| !parts.is_empty() && self.depth < MAX_DEPTH) {
                Some(parts) => {
                    let size = if json.starts_with('[') { format!("[{}]", parts.len()) } else { format!("{{{}}}", parts.len()) };
                    let open = self.depth < 4 && parts.len() <= 30;
                    view! { <li><details open=open><summary>{name}<span class="soft">{size}</span></summary>{self.list(parts)}</details></li> }.into_any()
                }
                None => view! { <li>{name}{self.value(json)}</li> }.into_any(),
            });
            self.path.truncate(before);
            self.depth -= 1;
        }
        let rest = (items.len() < total).then(|| view! { <li class="soft">{format!("{} more, in the download", words::number(total - items.len()))}</li> });
        view! { <ul>{items}{rest}</ul> }.into_any()
    }

    fn value(&self, json: &str) -> AnyView {
        if json.len() > 300 || json.starts_with(['{', '[']) {
            let more = (json.len() > LONGEST_VALUE)
                .then(|| view! { <span class="soft">{format!(" … {} in all", words::bytes(json.len()))}</span> });
            return view! { <span>{text::start(json, LONGEST_VALUE).to_owned()}</span>{more} }.into_any();
        }
        let term = Term::Is(Subject::Path(self.root, self.path.clone()), vec![json::filter_value(json)]);
        let class = if json.starts_with('"') { "value" } else { "value literal" };
        view! { <a class=class href=entries_href(&term) title=format!("Find {term}")>{json.to_owned()}</a> }.into_any()
    }
}

/// The start of a body, as text if it is text and otherwise as hex.
#[component]
pub fn BodyView(body: Bytes) -> impl IntoView {
    let (shown, length) = match str::from_utf8(&body) {
        Ok(text) if !text.contains('\0') => (text::start(text, MOST_TEXT).to_owned(), MOST_TEXT),
        _ => (body.chunks(16).take(MOST_HEX / 16).enumerate().map(hex_line).collect(), MOST_HEX),
    };
    let rest =
        format!("The first {} of {}. The download has all of it.", words::bytes(length), words::bytes(body.len()));
    view! { {scroller(shown)} {(body.len() > length).then(|| view! { <p class="soft">{rest}</p> })} }.into_any()
}

fn hex_line((line, bytes): (usize, &[u8])) -> String {
    let hex: Vec<_> = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    let text: String = bytes.iter().map(|byte| if byte.is_ascii_graphic() { char::from(*byte) } else { '·' }).collect();
    format!("{:06x}  {:47}  {text}\n", line * 16, hex.join(" "))
}
