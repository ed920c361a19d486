//! Replay to Kafka: to the topic and partition that a record came from, with its key and headers.

use std::{
    path::Path,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use rdkafka::{
    ClientConfig, ClientContext,
    config::RDKafkaLogLevel,
    consumer::ConsumerContext,
    error::{KafkaError, RDKafkaErrorCode as Code},
    message::{Header, OwnedHeaders},
    producer::{FutureProducer, FutureRecord, Producer},
};
use serde::{Deserialize, Serialize};

use super::{CONNECT_TIMEOUT, Destination, KafkaSettings, Message, Outcome, Verdict};
use crate::{Error, Result};

/// The client's settings: `usual`, then the file's own options, and last those that safety rests on.
pub(crate) fn client_config(
    settings: &KafkaSettings,
    base: &Path,
    usual: &[(&str, &str)],
    fixed: &[(&str, &str)],
) -> ClientConfig {
    let (mut config, options) = (ClientConfig::new(), settings.options());
    config.set("client.id", "restante").set("allow.auto.create.topics", "false");
    // Otherwise a certificate or a user name is ignored in silence.
    let has = |prefix| options.iter().any(|(name, _)| name.starts_with(prefix));
    if has("sasl.") {
        config.set("security.protocol", "SASL_SSL").set("sasl.mechanism", "PLAIN");
    } else if has("ssl.") {
        config.set("security.protocol", "SSL");
    }
    let own = options.iter().map(|(name, value)| (name.as_str(), value.expose()));
    for (name, value) in usual.iter().copied().chain(own).chain(fixed.iter().copied()) {
        let is_path = name.starts_with("ssl.") && name.ends_with(".location") && value != "probe";
        let value = if is_path { base.join(value).display().to_string() } else { value.into() };
        config.set(name.replace("sasl.mechanisms", "sasl.mechanism"), value);
    }
    config.set("bootstrap.servers", settings.brokers.replace(' ', ""));
    config
}

impl From<KafkaError> for Error {
    fn from(error: KafkaError) -> Self {
        match error {
            // Its own message would quote the value, which may be a password.
            KafkaError::ClientConfig(_, why, name, _) => Self::Invalid(format!("the option `{name}`: {why}")),
            other => Self::Unavailable(format!("Kafka failed: {other}")),
        }
    }
}

/// Keeps the client's latest complaint, which says more than the error of the call that then fails.
#[derive(Clone, Default)]
pub(crate) struct Complaints(Arc<Mutex<Option<String>>>);

impl Complaints {
    pub fn explain(&self, error: KafkaError) -> Error {
        match self.0.lock().unwrap_or_else(PoisonError::into_inner).as_ref() {
            Some(complaint) => Error::Unavailable(format!("{}; {complaint}", Error::from(error))),
            None => error.into(),
        }
    }
}

impl ClientContext for Complaints {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!(facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        if error.rdkafka_error_code() != Some(Code::AllBrokersDown) {
            *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(reason.into());
        }
    }
}

impl ConsumerContext for Complaints {}

/// What a replay needs besides the body and the headers.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Envelope {
    topic: Option<String>,
    partition: Option<i32>,
    key_base64: Option<String>,
}

impl Envelope {
    pub fn seal(topic: Option<String>, partition: Option<i32>, key: Option<&[u8]>) -> String {
        let key_base64 = key.map(|key| BASE64_STANDARD.encode(key));
        serde_json::json!({ "kafka": Self { topic, partition, key_base64 } }).to_string()
    }
}

pub(super) struct Publisher {
    config: ClientConfig,
    complaints: Complaints,
    origin: Option<String>,
    /// Made at first use, since it connects as soon as it exists.
    producer: tokio::sync::OnceCell<FutureProducer<Complaints>>,
}

impl Publisher {
    pub fn new(settings: &KafkaSettings, base: &Path) -> Result<Self> {
        let timeout = settings.timeout.0.as_millis().clamp(1000, 1 << 30).to_string();
        // Keys hash as in Java's client, and the broker alone decides what is too large.
        let usual = [
            ("partitioner", "murmur2_random"),
            ("message.max.bytes", "1000000000"),
            ("linger.ms", "1"),
            ("topic.metadata.propagation.max.ms", "3000"),
        ];
        let config = client_config(settings, base, &usual, &[("acks", "all"), ("message.timeout.ms", &timeout)]);
        config.create_native_config()?;
        Ok(Self {
            config,
            complaints: Complaints::default(),
            origin: settings.origin.clone(),
            producer: Default::default(),
        })
    }

    async fn producer(&self) -> Result<&FutureProducer<Complaints>> {
        Ok(self.producer.get_or_try_init(async || self.config.create_with_context(self.complaints.clone())).await?)
    }
}

#[async_trait::async_trait]
impl Destination for Publisher {
    async fn send(&self, message: &Message) -> Outcome {
        let Envelope { topic, partition, key_base64 } = message.envelope_of("kafka").unwrap_or_default();
        let Some(topic) = topic.as_ref().or(self.origin.as_ref()).filter(|topic| !topic.contains('\0')) else {
            return Outcome::new(
                Verdict::Rejected,
                "it does not say which topic it came from; set `origin` in the configuration",
            );
        };
        let producer = match self.producer().await {
            Ok(producer) => producer,
            Err(error) => return Outcome::new(Verdict::Unreachable, &error.to_string()),
        };
        let theirs = message.headers.iter().map(|header| (header.name.as_str(), header.bytes()));
        let ours = message.own_headers().map(|(name, value)| (name, Some(value.into_bytes())));
        let headers = theirs
            .chain(ours)
            .fold(OwnedHeaders::new(), |headers, (key, value)| headers.insert(Header { key, value: value.as_ref() }));
        let key = key_base64.and_then(|key| BASE64_STANDARD.decode(key).ok());
        let record = FutureRecord {
            topic,
            partition,
            payload: message.body.as_deref(),
            key: key.as_ref(),
            timestamp: None,
            headers: Some(headers),
        };
        match producer.send(record, Duration::ZERO).await {
            Ok(taken) => Outcome::new(
                Verdict::Resent,
                &format!("written to {topic}, partition {}, offset {}", taken.partition, taken.offset),
            ),
            Err((error, _)) => match error.rdkafka_error_code() {
                Some(Code::MessageTimedOut) => {
                    Outcome::new(Verdict::Unreachable, &self.complaints.explain(error).to_string())
                }
                Some(Code::QueueFull | Code::NotEnoughReplicas) => {
                    Outcome::new(Verdict::Busy, &format!("{topic}: {error}"))
                }
                Some(Code::MessageSizeTooLarge | Code::InvalidRecord) => {
                    Outcome::new(Verdict::Rejected, &format!("{topic}: {error}"))
                }
                _ => Outcome::new(Verdict::Failed, &format!("{topic}: {error}")),
            },
        }
    }

    async fn check(&self) -> Result<()> {
        let producer = self.producer().await?.clone();
        let asked =
            tokio::task::spawn_blocking(move || producer.client().fetch_metadata(None, CONNECT_TIMEOUT).map(drop));
        asked.await?.map_err(|error| self.complaints.explain(error))
    }
}
