//! A router that can list its routes, so that a test can hold each of them against the roles.

use axum::{Router, handler::Handler, routing};
use restante_engine::scheduler::Engines;

#[derive(Default)]
pub struct Routes {
    router: Router<Engines>,
    /// Each as `METHOD /path`.
    list: Vec<String>,
}

impl Routes {
    /// For routes that come with a list of their own.
    pub fn listed(router: Router<Engines>, list: Vec<String>) -> Self {
        Self { router, list }
    }

    pub fn get<T: 'static>(self, path: &str, handler: impl Handler<T, Engines>) -> Self {
        self.merge(Self::listed(Router::new().route(path, routing::get(handler)), vec![format!("GET {path}")]))
    }

    pub fn post<T: 'static>(self, path: &str, handler: impl Handler<T, Engines>) -> Self {
        self.merge(Self::listed(Router::new().route(path, routing::post(handler)), vec![format!("POST {path}")]))
    }

    pub fn merge(self, other: Self) -> Self {
        Self { router: self.router.merge(other.router), list: [self.list, other.list].concat() }
    }

    /// Puts layers around the routes so far.
    pub fn wrapped(self, wrap: impl FnOnce(Router<Engines>) -> Router<Engines>) -> Self {
        Self { router: wrap(self.router), ..self }
    }

    pub fn list(&self) -> &[String] {
        &self.list
    }

    pub fn into_router(self) -> Router<Engines> {
        self.router
    }
}
