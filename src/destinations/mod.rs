//! Where retries go. A destination sends one message and says what came of it.

mod headers;
mod http;
#[cfg(feature = "kafka")]
mod kafka;
mod kafka_settings;
mod rabbitmq;
mod sql;

use std::{collections::BTreeMap, path::Path, sync::Arc, time::Duration};

use bytes::Bytes;
pub use headers::Header;
pub(crate) use http::Webhook;
pub use http::{HttpSettings, sign};
#[cfg(feature = "kafka")]
pub(crate) use kafka::{Complaints, Envelope as KafkaEnvelope, client_config};
pub use kafka_settings::KafkaSettings;
#[cfg(not(feature = "kafka"))]
pub(crate) use kafka_settings::no_kafka;
pub use rabbitmq::RabbitSettings;
pub(crate) use rabbitmq::{Envelope as RabbitEnvelope, Rabbit, queue_name};
use serde::{Deserialize, de::DeserializeOwned};
pub use sql::SqlSettings;
use sqlx::PgPool;

use crate::Result;

/// How much of a reply is kept with its attempt.
pub(crate) const REPLY_BYTES: usize = 1000;

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// One delivery of an entry.
#[derive(Clone, Debug, Default)]
pub struct Message {
    pub entry: i64,
    /// Tells it from an entry that had the same id in another database, or before a backup was restored.
    pub received_at: crate::Time,
    pub attempt: i32,
    pub event_type: Option<String>,
    pub content_type: Option<String>,
    pub headers: Vec<Header>,
    /// Absent for a tombstone.
    pub body: Option<Bytes>,
    /// If it came from a broker, what a replay to that needs.
    pub envelope: Option<String>,
}

impl Message {
    /// The headers by which a delivery that fails is known again.
    fn own_headers(&self) -> [(&'static str, String); 2] {
        [("restante-entry", self.entry.to_string()), ("restante-attempt", self.attempt.to_string())]
    }

    /// Nothing, if it did not come from this kind of broker.
    fn envelope_of<T: DeserializeOwned>(&self, broker: &str) -> Option<T> {
        serde_json::from_str::<BTreeMap<String, T>>(self.envelope.as_ref()?).ok()?.remove(broker)
    }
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

word_enum!(Kind { Http = "http", Sql = "sql", Pull = "pull", Rabbitmq = "rabbitmq", Kafka = "kafka" });

impl Kind {
    pub fn is_broker(self) -> bool {
        matches!(self, Self::Rabbitmq | Self::Kafka)
    }
}

/// A source's `destination`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase", deny_unknown_fields)]
pub enum DestinationSettings {
    Http(HttpSettings),
    Sql(SqlSettings),
    Pull {},
    Rabbitmq(RabbitSettings),
    Kafka(KafkaSettings),
}

impl DestinationSettings {
    /// Its kind, and where it leads in words that hold no secret.
    pub fn describe(&self) -> (Kind, String) {
        match self {
            Self::Http(http) => (Kind::Http, http.url.origin().ascii_serialization()),
            Self::Sql(sql) => (Kind::Sql, sql.database.clone()),
            Self::Pull {} => (Kind::Pull, String::new()),
            Self::Rabbitmq(rabbit) => (Kind::Rabbitmq, rabbit.host()),
            Self::Kafka(kafka) => (Kind::Kafka, kafka.brokers.clone()),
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
            Self::Rabbitmq(settings) => Some(Arc::new(rabbitmq::Publisher::new(settings, base)?)),
            #[cfg(feature = "kafka")]
            Self::Kafka(settings) => Some(Arc::new(kafka::Publisher::new(settings, base)?)),
            #[cfg(not(feature = "kafka"))]
            Self::Kafka(_) => return Err(no_kafka()),
        })
    }
}

pub(crate) fn default_timeout() -> crate::Span {
    crate::Span::seconds(30)
}
