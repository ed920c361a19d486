//! Reads a record of a dead-letter topic, with the headers of Kafka Connect, of Spring Kafka, or of neither.

use serde_json::json;

use super::Taken;
use crate::{
    Time,
    destinations::{Header, KafkaEnvelope},
    entries::{Failure, Report},
};

const CONNECT: &str = "__connect.errors.";
/// Headers that describe this failure, and would pile up if they were replayed.
const LEFT_OFF_PREFIXES: &[&str] = &[
    CONNECT,
    "kafka_dlt-",
    "kafka_original-",
    "kafka_exception-",
    "kafka_key-exception-",
    "retry_topic-",
    "restante-",
];

#[derive(Clone, Debug, Default)]
pub struct KafkaRecord {
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
    /// In milliseconds.
    pub timestamp: Option<i64>,
    pub key: Option<Vec<u8>>,
    /// Absent for a tombstone.
    pub value: Option<Vec<u8>>,
    /// In order. One that could not be read is absent.
    pub headers: Vec<Option<(String, Option<Vec<u8>>)>>,
}

/// Spring writes numbers as big-endian bytes.
fn binary(bytes: &[u8]) -> Option<i64> {
    bytes
        .try_into()
        .map(i64::from_be_bytes)
        .or_else(|_| bytes.try_into().map(|bytes| i32::from_be_bytes(bytes).into()))
        .ok()
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

impl KafkaRecord {
    fn values(&self, prefix: &str, name: &str) -> impl DoubleEndedIterator<Item = &[u8]> {
        let named = self.headers.iter().flatten().filter(move |(key, _)| key.strip_prefix(prefix) == Some(name));
        named.filter_map(|(_, value)| value.as_deref())
    }

    fn last(&self, prefix: &str, name: &str) -> Option<String> {
        self.values(prefix, name).next_back().map(text)
    }

    /// Spring's retry topics use the shorter prefix. They append at each hop, so the first value is the true origin.
    fn spring_origin(&self, name: &str) -> Option<&[u8]> {
        self.values("kafka_original-", name).chain(self.values("kafka_dlt-original-", name)).next()
    }

    fn spring_exception(&self, name: &str) -> Option<String> {
        self.last("kafka_dlt-exception-", name).or_else(|| self.last("kafka_exception-", name))
    }

    pub fn read(self, source: &str) -> Taken {
        let number = |name| self.last(CONNECT, name).and_then(|text| text.trim().parse::<i64>().ok());
        let (topic, partition, offset, error) = match self.last(CONNECT, "topic") {
            Some(topic) => {
                let [kind, message, stack] =
                    ["class.name", "message", "stacktrace"].map(|name| self.last("__connect.errors.exception.", name));
                (
                    Some(topic),
                    number("partition"),
                    number("offset"),
                    Failure { kind, message: message.unwrap_or_default(), stack },
                )
            }
            None => {
                let [cause, class, message, stack] =
                    ["cause-fqcn", "fqcn", "message", "stacktrace"].map(|name| self.spring_exception(name));
                let [partition, offset] = ["partition", "offset"].map(|name| self.spring_origin(name).and_then(binary));
                let error = Failure { kind: cause.or(class), message: message.unwrap_or_default(), stack };
                (self.spring_origin("topic").map(text), partition, offset, error)
            }
        };
        let partition =
            partition.and_then(|number| i32::try_from(number).ok()).filter(|number| *number >= 0 && topic.is_some());
        let mut context = json!({
            "topic": topic,
            "partition": partition,
            "offset": offset,
            "key": self.key.as_deref().and_then(|key| str::from_utf8(key).ok()),
            "group": self.spring_origin("consumer-group").map(text),
            "connector": self.last(CONNECT, "connector.name"),
            "stage": self.last(CONNECT, "stage"),
            "dead_letter": { "topic": self.topic, "partition": self.partition, "offset": self.offset },
        });
        context.as_object_mut().into_iter().for_each(|context| context.retain(|_, value| !value.is_null()));

        let kept = self
            .headers
            .iter()
            .flatten()
            .filter(|(name, _)| !LEFT_OFF_PREFIXES.iter().any(|prefix| name.starts_with(prefix)));
        let (entry, attempt) = (self.last("restante-", "entry"), self.last("restante-", "attempt"));
        let report = Report {
            source: source.into(),
            content_type: self.last("", "content-type"),
            error,
            headers: kept.map(|(name, value)| Header::of_bytes(name, value.as_deref())).collect(),
            context: Some(context.to_string()),
            failed_at: self.timestamp.and_then(Time::from_timestamp_millis),
            envelope: Some(KafkaEnvelope::seal(topic, partition, self.key.as_deref())),
            body: self.value.map(Into::into),
            ..Report::default()
        };
        let unreadable = self.headers.contains(&None).then(|| "a header whose name is not UTF-8 was dropped".into());
        let identity = format!("{} {} {} {:?}", self.topic, self.partition, self.offset, self.timestamp);
        Taken {
            report: report.of_broker(entry.as_deref(), attempt.as_deref()).unusable(Vec::from_iter(unreadable)),
            identity: Some(identity),
            is_first_delivery: false,
        }
    }
}
