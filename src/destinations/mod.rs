//! Where retries go. A destination sends one message and says what came of it.

mod headers;
mod http;
mod sql;

use std::{collections::BTreeMap, path::Path, sync::Arc, time::Duration};

use bytes::Bytes;
pub use headers::Header;
pub(crate) use http::Webhook;
pub use http::{HttpSettings, sign};
use serde::Deserialize;
pub use sql::SqlSettings;
use sqlx::PgPool;

use crate::Result;

/// How much of a reply is kept with its attempt.
pub(crate) const REPLY_BYTES: usize = 1000;

/// One delivery of an entry.
#[derive(Clone, Debug)]
pub struct Message {
    pub entry: i64,
    pub attempt: i32,
    pub event_type: Option<String>,
    pub content_type: Option<String>,
    pub headers: Vec<Header>,
    /// Absent for a tombstone.
    pub body: Option<Bytes>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Delivered,
    /// A broker took it; whether its consumer will is not known.
    Resent,
    Failed,
    /// Trying again would not help.
    Rejected,
    /// It answered, but only to say that it cannot serve now.
    Busy,
    Unreachable,
}

#[derive(Clone, Debug)]
pub struct Outcome {
    pub verdict: Verdict,
    pub reply: String,
    pub retry_after: Option<Duration>,
}

impl Outcome {
    pub fn new(verdict: Verdict, reply: &str) -> Self {
        let reply = crate::text::storable(crate::text::start(reply.trim(), REPLY_BYTES).into());
        Self { verdict, reply, retry_after: None }
    }
}

/// What came of sending a made-up event.
#[derive(Clone, Debug, serde::Serialize, utoipa::ToSchema)]
pub struct TestResult {
    pub delivered: bool,
    pub reply: String,
}

impl From<Outcome> for TestResult {
    fn from(outcome: Outcome) -> Self {
        Self { delivered: outcome.verdict == Verdict::Delivered, reply: outcome.reply }
    }
}

#[async_trait::async_trait]
pub trait Destination: Send + Sync {
    /// Ends within the destination's own time limit.
    async fn send(&self, message: &Message) -> Outcome;

    /// Whether a made-up event may be sent. A statement or a broker would take it for a real one.
    fn takes_tests(&self) -> bool {
        false
    }

    /// Checks what can be checked without delivering anything.
    async fn check(&self) -> Result<()>;
}

word_enum!(Kind { Http = "http", Sql = "sql", Pull = "pull" });

/// A source's `destination`.
#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase", deny_unknown_fields)]
pub enum DestinationSettings {
    Http(HttpSettings),
    Sql(SqlSettings),
    Pull {},
}

impl DestinationSettings {
    /// Its kind, and where it leads in words that hold no secret.
    pub fn describe(&self) -> (Kind, String) {
        match self {
            Self::Http(http) => (Kind::Http, http.url.origin().ascii_serialization()),
            Self::Sql(sql) => (Kind::Sql, sql.database.clone()),
            Self::Pull {} => (Kind::Pull, String::new()),
        }
    }

    /// Nothing for `pull`, whose workers come to us.
    pub(crate) fn open(
        &self,
        databases: &BTreeMap<String, PgPool>,
        base: &Path,
    ) -> Result<Option<Arc<dyn Destination>>> {
        Ok(match self {
            Self::Http(settings) => Some(Arc::new(http::Webhook::new(settings, base)?)),
            Self::Sql(settings) => Some(Arc::new(sql::Statement::new(settings, databases)?)),
            Self::Pull {} => None,
        })
    }
}

pub(crate) fn default_timeout() -> crate::Span {
    crate::Span::seconds(30)
}
