//! Where the dashboard is reached. Every link is made here, so a sub-path needs no rebuild.

use std::{net::SocketAddr, sync::OnceLock};

use axum::http::{header, request::Parts};
use restante_engine::accounts::links::Link;
use url::Url;

struct Site {
    origin: String,
    /// Empty, or a path with no slash at its end.
    base: String,
}

static SITE: OnceLock<Site> = OnceLock::new();

pub fn set(public_url: Option<Url>, listening: SocketAddr, has_tls: bool) {
    let scheme = if has_tls { "https" } else { "http" };
    SITE.get_or_init(|| match public_url {
        Some(url) => Site { origin: url.origin().ascii_serialization(), base: url.path().trim_end_matches('/').into() },
        None if listening.ip().is_unspecified() => {
            Site { origin: format!("{scheme}://localhost:{}", listening.port()), base: String::new() }
        }
        None => Site { origin: format!("{scheme}://{listening}"), base: String::new() },
    });
}

pub fn origin() -> &'static str {
    SITE.get().map_or("", |site| &site.origin)
}

pub fn is_secure() -> bool {
    origin().starts_with("https:")
}

pub fn base() -> &'static str {
    SITE.get().map_or("", |site| &site.base)
}

pub fn href(path: &str) -> String {
    if path == "/" && !base().is_empty() { base().into() } else { format!("{}{path}", base()) }
}

/// A link with a query, from which empty values are left out.
pub fn href_with<'a>(path: &str, query: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let pairs = query.into_iter().filter(|(_, value)| !value.is_empty());
    match url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish() {
        query if query.is_empty() => href(path),
        query => format!("{}?{query}", href(path)),
    }
}

pub fn url(path: &str) -> String {
    format!("{}{}", origin(), href(path))
}

pub fn account_link(link: &Link) -> String {
    url(&format!("/setup/{}", link.secret.expose()))
}

/// The path and query of `target`, if that is a page of this site; and otherwise the front page.
pub fn local(target: &str) -> String {
    let here = Url::parse(origin()).ok().and_then(|origin| origin.join(target).ok());
    let path = here.as_ref().map(|url| &url[url::Position::BeforePath..url::Position::AfterQuery]);
    let is_ours =
        |path: &&str| !path.starts_with("//") && path.strip_prefix(base()).is_some_and(|rest| rest.starts_with('/'));
    path.filter(is_ours).map_or_else(|| href("/"), String::from)
}

/// The page that a form was sent from.
pub fn referrer(request: &Parts) -> String {
    local(request.headers.get(header::REFERER).and_then(|referer| referer.to_str().ok()).unwrap_or_default())
}
