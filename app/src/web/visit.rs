//! One request from a browser: rendering its page, or answering its form.

use std::ops::Deref;

use axum::{
    body::Body,
    extract::{FromRequestParts, Request},
    http::{HeaderValue, StatusCode, header, request::Parts},
    response::{IntoResponse, Redirect, Response},
};
use futures::StreamExt;
use leptos::prelude::*;
use leptos_axum::ResponseOptions;
use restante_engine::{Error, Result};
use serde::{Deserialize, Serialize};
use tower_sessions::{Expiry, Session, cookie::time::Duration};

use super::{
    failure::{Problem, explain},
    guard::{self, Caller},
    site,
    typed::Typed,
};
use crate::ui::{Frame, Trouble, words};

const FLASH: &str = "flash";
/// Anyone can make the server keep a message, so that of someone who is not logged in is not kept for long.
const STRANGERS_FLASH: Duration = Duration::minutes(1);

/// What the last form did, shown once on the next page.
#[derive(Clone, Serialize, Deserialize)]
pub struct Flash {
    pub is_error: bool,
    pub text: String,
    pub typed: Option<Typed>,
}

impl Flash {
    /// For the form in `request`, which leads `back` to its page.
    fn failure(error: &Error, request: &Parts, back: &str) -> Self {
        Self { is_error: true, text: words::sentence(&explain(error).1), typed: Typed::of(request, back) }
    }
}

/// Where a form leads when it has worked, and what to say there.
#[derive(Default)]
pub struct Done {
    to: Option<String>,
    saying: Option<String>,
    cookie: Option<String>,
}

impl Done {
    /// Back to the page that the form was on.
    pub fn here() -> Self {
        Self::default()
    }

    pub fn at(href: String) -> Self {
        Self { to: Some(href), ..Self::default() }
    }

    pub fn setting_cookie(self, cookie: impl ToString) -> Self {
        Self { cookie: Some(cookie.to_string()), ..self }
    }

    pub fn saying(self, text: impl Into<String>) -> Self {
        Self { saying: Some(text.into()), ..self }
    }
}

#[derive(Clone)]
pub struct Visit {
    caller: Caller,
    pub session: Session,
    pub request: Parts,
}

impl Deref for Visit {
    type Target = Caller;

    fn deref(&self) -> &Caller {
        &self.caller
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Visit {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Response> {
        let caller = Caller::from_request_parts(parts, state).await.map_err(IntoResponse::into_response)?;
        let session = Session::from_request_parts(parts, state).await.map_err(IntoResponse::into_response)?;
        Ok(Self { caller, session, request: parts.clone() })
    }
}

impl Visit {
    /// Renders `content` within the frame that all pages share.
    pub async fn page(
        &self,
        title: impl Into<String>,
        content: impl FnOnce() -> AnyView + Send + 'static,
    ) -> Result<Response> {
        // An island that is refreshing its page must not use up a message meant for a person.
        let mut flash: Option<Flash> = if guard::is_refresh(&self.request.headers) {
            None
        } else {
            self.session.remove(FLASH).await.ok().flatten()
        };
        let (title, actor, path) = (title.into(), self.actor.clone(), self.request.uri.path().to_owned());
        let typed = flash.as_mut().and_then(|flash| flash.typed.take()).filter(|typed| typed.is_for(&path));
        let page = move || {
            provide_context(actor);
            typed.into_iter().for_each(provide_context);
            let policy = format!(
                "default-src 'none'; script-src 'self' 'nonce-{}' 'wasm-unsafe-eval'; style-src 'self'; img-src 'self'; \
                 connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
                use_nonce().map(|nonce| nonce.to_string()).unwrap_or_default()
            );
            if let (Some(response), Ok(policy)) = (use_context::<ResponseOptions>(), HeaderValue::try_from(policy)) {
                response.insert_header(header::CONTENT_SECURITY_POLICY, policy);
            }
            view! { <Frame title path flash>{content()}</Frame> }
        };
        let request = Request::from_parts(self.request.clone(), Body::empty());
        let rendered = leptos_axum::handle_response_inner(
            || {},
            page,
            request,
            |page, rest, _| Box::pin(async move { page.to_html_stream_in_order().chain(rest()).boxed() as _ }),
        );
        Ok(rendered.await)
    }

    /// Answers a form whose success is a page of its own. A failure leads back to the form, with its message.
    pub async fn or_go_back(&self, back: &str, page: impl Future<Output = Result<Response>>) -> Result<Response> {
        match page.await {
            Err(error) if !matches!(error, Error::Forbidden(_)) => {
                let back = site::href(back);
                let flash = Flash::failure(&error, &self.request, &back);
                self.session.insert(FLASH, flash).await.map_err(std::io::Error::other)?;
                Ok(Redirect::to(&back).into_response())
            }
            other => other,
        }
    }

    /// The response, or a page that says why there is none.
    pub async fn or_explain(&self, response: impl Future<Output = Result<Response>>) -> Response {
        let (status, message) = match response.await {
            Ok(response) => return response,
            Err(error) => explain(&error),
        };
        let title = match status {
            StatusCode::NOT_FOUND => "Not found",
            StatusCode::FORBIDDEN => "Not open to you",
            StatusCode::GONE => "No longer available",
            _ => "That failed",
        };
        let page = self.page(title, move || view! { <Trouble title message /> }.into_any()).await;
        (status, page.map_err(Problem)).into_response()
    }
}

/// Runs the body of a server function, and redirects to where its outcome is shown.
pub async fn answer<F: Future<Output = Result<Done>>>(action: impl FnOnce(Visit) -> F) -> Result<(), ServerFnError> {
    let (Some(visit), Some(response)) = (use_context::<Visit>(), use_context::<ResponseOptions>()) else {
        return Err(ServerFnError::new("the request has ended"));
    };
    let back = site::referrer(&visit.request);
    let (to, flash) = match action(visit.clone()).await {
        Ok(Done { to, saying, cookie }) => {
            if let Some(cookie) = cookie {
                response.append_header(header::SET_COOKIE, cookie.try_into()?);
            }
            (to, saying.map(|text| Flash { is_error: false, text, typed: None }))
        }
        Err(Error::Forbidden(_)) => {
            response.set_status(StatusCode::FORBIDDEN);
            return Ok(());
        }
        Err(error) => (None, Some(Flash::failure(&error, &visit.request, &back))),
    };
    if let Some(flash) = flash {
        visit.session.insert(FLASH, flash).await?;
        if visit.session.get_value(guard::LOGIN).await?.is_none() {
            visit.session.set_expiry(Some(Expiry::OnInactivity(STRANGERS_FLASH)));
        }
    }
    response.insert_header(header::LOCATION, to.unwrap_or(back).try_into()?);
    response.set_status(StatusCode::SEE_OTHER);
    Ok(())
}

pub async fn call_server_function(visit: Visit, request: Request) -> Response {
    let provide = move || provide_context(visit.clone());
    leptos_axum::handle_server_fns_with_context(provide, request).await.into_response()
}
