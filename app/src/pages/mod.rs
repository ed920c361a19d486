//! The pages, each with the server functions that its forms post to.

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

use axum::{
    Router,
    response::Response,
    routing::{get, post},
};
use restante_engine::{Error, Paging, Result, scheduler::Engines};

use crate::web::visit::Visit;

/// Makes a handler of a function that takes the visit and any extractors, and whose failure is shown as a page.
macro_rules! page {
    ($page:path $(, $input:ident)*) => {
        |visit: Visit $(, $input)*| async move { visit.or_explain($page(&visit $(, $input)*)).await }
    };
}

pub fn routes() -> Router<Engines> {
    Router::new()
        .route("/login", get(page!(login::login, query)))
        .route("/setup/{secret}", get(page!(login::setup, path)))
        .route("/", get(page!(overview::page, query)))
        .route("/entries", get(page!(entries::page, query)))
        .route("/entries/completions", get(entries::completions))
        .route("/entries/arrivals", get(entries::arrivals))
        .route("/entries/{id}", get(page!(entry::page, path, query)))
        .route("/entries/{id}/body", get(page!(entry::body, path)))
        .route("/entries/{id}/edit", get(page!(edit::form, path)).post(page!(edit::review, path, form)))
        .route("/causes/{id}", get(page!(cause::page, path, query)))
        .route("/operations", get(page!(operations::page, query)))
        .route("/operations/{id}", get(page!(operation::page, path)))
        .route("/sources", get(page!(sources::page)))
        .route("/exports", get(page!(exports::page, query, cursor)))
        .route("/exports/new", get(page!(request::page, query)))
        .route("/exports/{id}", get(page!(export::page, path)))
        .route("/exports/{id}/link", post(page!(export::with_new_link, path)))
        .route("/exports/{id}/receipt", get(page!(receipt::page, path)))
        .route("/audit", get(page!(audit::records, query, cursor)))
        .route("/audit/log", get(page!(audit::log, query, cursor)))
        .route("/settings", get(page!(settings::page)))
        .route("/settings/token", post(page!(settings::with_new_token, form)))
}

pub async fn not_found(visit: Visit) -> Response {
    visit.or_explain(async { Err(Error::NotFound("this page".into())) }).await
}

/// A number from a form, where it may be blank or have spaces and commas.
fn number<T: std::str::FromStr>(what: &str, text: &str) -> Result<Option<T>> {
    let digits = text.trim().replace([',', ' '], "");
    (!digits.is_empty())
        .then(|| digits.parse().map_err(|_| Error::Invalid(format!("{what} is `{text}`, which is not a whole number"))))
        .transpose()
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
