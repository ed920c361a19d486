//! What was in the fields of a form that failed, so that the page it leads back to can fill them in again.

use axum::{body::Bytes, http::request::Parts};
use leptos::prelude::use_context;
use serde::{Deserialize, Serialize};

use super::{guard, site};

/// It waits in the session, which is stored. So no password is listed, and nothing is kept of a public form, where
/// a password may have been typed as the name.
const KEPT: &[&str] = &["body", "csv", "expires_in", "name", "note", "rate", "reason", "roles[]", "sources", "trial"];

/// A request's body, among its extensions.
#[derive(Clone)]
pub(super) struct Sent(pub Bytes);

#[derive(Clone, Serialize, Deserialize)]
pub struct Typed {
    /// The path that it was posted to.
    pub form: String,
    /// The link to the page that it was on, without its query.
    page: String,
    fields: Vec<(String, String)>,
}

impl Typed {
    pub(super) fn of(request: &Parts, back: &str) -> Option<Self> {
        let form = request.uri.path();
        let Sent(body) = request.extensions.get().filter(|_| !guard::is_public(form))?;
        let fields = url::form_urlencoded::parse(body).into_owned().filter(|(name, _)| KEPT.contains(&name.as_str()));
        Some(Self { form: form.into(), page: back.split('?').next()?.into(), fields: fields.collect() })
    }

    /// Another tab may load its page first, and must not get this one's text.
    pub(super) fn is_for(&self, path: &str) -> bool {
        self.page == site::href(path)
    }

    pub fn get(&self, name: &str) -> Option<String> {
        self.all(name).next().map(String::from)
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.fields.iter().filter(move |field| field.0 == name).map(|field| field.1.as_str())
    }
}

/// What this field held, if a form of the page being rendered has just failed.
pub fn typed(name: &str) -> Option<String> {
    use_context::<Typed>()?.get(name)
}
