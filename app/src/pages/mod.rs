//! The pages, each with the server functions that its forms post to.

mod accounts;
mod alerts;
mod audit;
mod cause;
mod edit;
mod entries;
mod entry;
mod export;
mod exports;
mod facets;
mod login;
mod operation;
mod operations;
mod overview;
mod receipt;
mod request;
mod settings;
mod sources;
mod syntax;
mod system;

use axum::response::Response;
use restante_engine::{Error, Paging, Result};

use crate::web::{routes::Routes, visit::Visit};

/// Makes a handler of a function that takes the visit and any extractors, and whose failure is shown as a page.
macro_rules! page {
    ($page:path $(, $input:ident)*) => {
        |visit: Visit $(, $input)*| async move { visit.or_explain($page(&visit $(, $input)*)).await }
    };
}

pub fn routes() -> Routes {
    Routes::default()
        .get("/login", page!(login::login, query))
        .get("/setup/{secret}", page!(login::setup, path))
        .get("/", page!(overview::page, query))
        .get("/entries", page!(entries::page, query))
        .get("/entries/completions", entries::completions)
        .get("/entries/arrivals", entries::arrivals)
        .get("/entries/{id}", page!(entry::page, path, query))
        .get("/entries/{id}/body", page!(entry::body, path))
        .get("/entries/{id}/edit", page!(edit::form, path))
        .post("/entries/{id}/edit", page!(edit::review, path, form))
        .get("/causes/{id}", page!(cause::page, path, query))
        .get("/operations", page!(operations::page, query))
        .get("/operations/{id}", page!(operation::page, path))
        .get("/sources", page!(sources::page))
        .get("/exports", page!(exports::page, query, cursor))
        .get("/exports/new", page!(request::page, query))
        .get("/exports/{id}", page!(export::page, path))
        .post("/exports/{id}/link", page!(export::with_new_link, path))
        .get("/exports/{id}/receipt", page!(receipt::page, path))
        .get("/audit", page!(audit::records, query, cursor))
        .get("/audit/log", page!(audit::log, query, cursor))
        .get("/settings", page!(settings::page))
        .post("/settings/token", page!(settings::with_new_token, form))
        .post("/settings/invitation", page!(settings::with_invitation, form))
        .post("/settings/reset", page!(settings::with_reset, form))
}

pub async fn not_found(visit: Visit) -> Response {
    visit.or_explain(async { Err(Error::NotFound("this page".into())) }).await
}

/// A number from a form, where it may be blank or have a space or a comma between its thousands.
fn number<T: std::str::FromStr>(what: &str, text: &str) -> Result<Option<T>> {
    let groups: Vec<_> = text.trim().split([',', ' ']).collect();
    match groups.concat().parse() {
        _ if groups == [""] => Ok(None),
        Ok(number) if groups[1..].iter().all(|group| group.len() == 3) && !text.trim().starts_with("0,") => {
            Ok(Some(number))
        }
        _ => Err(Error::Invalid(format!("{what} is `{text}`, which is not a whole number"))),
    }
}

fn id(text: &str) -> Result<i64> {
    number("the id", text)?.ok_or_else(|| Error::Invalid("the id is missing".into()))
}

#[derive(Clone, Copy, Default, serde::Deserialize)]
pub struct Cursor {
    cursor: Option<i64>,
}

impl Cursor {
    fn paging(self) -> Paging {
        Paging { limit: None, cursor: self.cursor }
    }
}
