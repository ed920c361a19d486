//! Completes the last term of a filter: fields, then paths, then values, from recent entries.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{
    Status, causes,
    search::{Search, search},
    traits::Census,
};
use crate::{
    Paging, Result,
    actor::{Actor, Permission},
    db::Db,
    filter::{Field, Filter, Root, Subject, Term, Value},
    sources,
};

const MOST: usize = 12;
const RECENT: usize = 100;

#[derive(Clone, Debug, PartialEq, Serialize, utoipa::ToSchema)]
pub struct Suggestion {
    /// The term as it would read.
    pub term: String,
    /// The whole text, with the term in place of what was being typed.
    pub text: String,
    pub hint: String,
}

/// Suggestions for the end of `typed`.
pub async fn complete(db: &Db, actor: &Actor, typed: &str) -> Result<Vec<Suggestion>> {
    actor.require(Permission::ReadEntries)?;
    let (before, word) = typed.split_at(start_of_last_term(typed));
    // The terms before narrow the sample, where they can be answered at once.
    let scope = before.trim_end_matches(['-', '(', ' ']).parse::<Filter>().ok().filter(|filter| {
        filter.terms().iter().all(|(term, _)| {
            matches!(term.subject(), Some(Subject::Field(Field::Source | Field::Status | Field::Cause)))
        })
    });
    let scope = scope.unwrap_or_default();
    let subject = |name: &str| {
        format!("has:{name}").parse().ok().and_then(|filter| match filter {
            Filter::Term(Term::Has(subject)) => Some(subject),
            _ => None,
        })
    };

    let (kept, needle, candidates) = match word.split_once(':') {
        Some((has, path)) if has.eq_ignore_ascii_case("has") => ("has:", path, paths(db, &scope, path, "").await?),
        Some((name, listed)) => {
            let needle = listed.rsplit(',').next().unwrap_or_default();
            let candidates = match subject(name) {
                Some(subject) => values(db, actor, &scope, subject).await?,
                None => Vec::new(),
            };
            (&word[..word.len() - needle.len()], needle, candidates)
        }
        None if word.contains('.') && !word.starts_with("error") => ("", word, paths(db, &scope, word, ":").await?),
        None => ("", word, fields()),
    };
    let needle = needle.trim_matches('"').to_lowercase();
    let tail = needle.split_once('.').map_or(needle.as_str(), |(_, tail)| tail);
    let rank = |(text, hint): &(String, String)| {
        let text = text.trim_start_matches('"').to_lowercase();
        let elsewhere = !kept.is_empty() && hint.to_lowercase().contains(&needle)
            || word.contains(['.', ':']) && text.contains(tail);
        (text.starts_with(&needle) || elsewhere).then_some(!text.starts_with(&needle))
    };
    let mut ranked: Vec<_> =
        candidates.into_iter().filter_map(|candidate| Some((rank(&candidate)?, candidate))).collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    let suggestion = |(_, (text, hint)): (bool, (String, String))| {
        let term = format!("{kept}{text}");
        let space = if term.ends_with([':', '.', '>']) { "" } else { " " };
        Suggestion { text: format!("{before}{term}{space}"), term, hint }
    };
    Ok(ranked.into_iter().take(MOST).map(suggestion).collect())
}

fn start_of_last_term(typed: &str) -> usize {
    let (mut start, mut in_quotes) = (0, false);
    for (at, c) in typed.char_indices() {
        in_quotes ^= c == '"';
        if !in_quotes && (c.is_whitespace() || c == '(' || c == '-' && at == start) {
            start = at + c.len_utf8();
        }
    }
    start
}

fn fields() -> Vec<(String, String)> {
    [
        ("source:", "the consumer it failed in"),
        ("status:", "dead, waiting, resolved…"),
        ("payload.", "a value in the payload"),
        ("error:", "text within the error"),
        ("error.type:", "the error's type"),
        ("type:", "the event's type"),
        ("failed>", "when it failed, such as -2h"),
        ("has:", "a path that is present"),
        ("key:", "the event's identity"),
        ("attempts>", "how often it was tried"),
        ("header.", "a header"),
        ("context.", "a value in the context"),
        ("cause:", "one cause"),
        ("priority>", "its priority"),
        ("stack:", "text within the stack"),
        ("operation:", "the entries of an operation"),
        ("id:", "one entry"),
    ]
    .map(|(field, hint)| (field.into(), hint.into()))
    .into()
}

async fn paths(db: &Db, scope: &Filter, typed: &str, suffix: &str) -> Result<Vec<(String, String)>> {
    let root = typed.split('.').next().and_then(|root| root.parse().ok()).unwrap_or(Root::Payload);
    let census = Census::take(db, scope, root, RECENT, RECENT).await?;
    let mut examples = BTreeMap::new();
    for (path, value) in census.counts.into_keys().filter_map(|(path, value)| Some((path, value?))) {
        examples.entry((path.len(), path)).or_insert(value.text);
    }
    Ok(examples
        .into_iter()
        .map(|((_, path), example)| (format!("{}{suffix}", Subject::Path(root, path)), example))
        .collect())
}

async fn values(db: &Db, actor: &Actor, scope: &Filter, subject: Subject) -> Result<Vec<(String, String)>> {
    let (mut counts, many) = (BTreeMap::<Value, usize>::new(), Paging { limit: Some(300), cursor: None });
    match subject {
        Subject::Field(Field::Status) => {
            return Ok(Status::ALL.iter().map(|status| (status.to_string(), String::new())).collect());
        }
        Subject::Field(Field::Cause) => {
            return Ok(causes::list(db, actor, scope, many)
                .await?
                .listing
                .items
                .into_iter()
                .map(|cause| (cause.id.to_string(), cause.title))
                .collect());
        }
        Subject::Field(Field::Source) => {
            counts.extend(sources::list(db, actor).await?.iter().map(|source| (Value::exact(&source.name), 1)))
        }
        Subject::Field(Field::ErrorType) => {
            let causes = causes::list(db, actor, scope, many)
                .await?
                .listing
                .items
                .into_iter()
                .filter(|cause| !cause.error_type.is_empty());
            causes
                .for_each(|cause| *counts.entry(Value::exact(&cause.error_type)).or_default() += cause.count as usize);
        }
        Subject::Field(Field::Type) => {
            let recent = search(db, actor, Search::new(scope, many)).await?.listing.items;
            recent
                .into_iter()
                .filter_map(|entry| entry.event_type)
                .for_each(|name| *counts.entry(Value::exact(&name)).or_default() += 1);
        }
        Subject::Field(_) => {}
        Subject::Path(root, steps) => {
            let census = Census::take(db, scope, root, RECENT, RECENT).await?.counts.into_iter();
            counts.extend(
                census.filter(|((path, _), _)| *path == steps).filter_map(|((_, value), count)| Some((value?, count))),
            );
        }
    }
    let mut values: Vec<_> = counts.into_iter().collect();
    values.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    Ok(values.into_iter().map(|(value, _)| (value.to_string(), String::new())).collect())
}
