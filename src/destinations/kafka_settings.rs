//! How to reach Kafka. These are read even by a build without it, which can then say what is missing.

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{Secret, Span};

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KafkaSettings {
    pub brokers: String,
    /// librdkafka's own.
    #[serde(default)]
    pub options: Map<String, Value>,
    /// The topic for entries that do not say where they came from.
    pub origin: Option<String>,
    #[serde(default = "super::default_timeout")]
    pub timeout: Span,
}

impl std::fmt::Debug for KafkaSettings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("KafkaSettings")
            .field("brokers", &self.brokers)
            .field("options", &self.options())
            .finish_non_exhaustive()
    }
}

impl KafkaSettings {
    /// TOML reads `sasl.username` without quotes as a table in a table, so the names are put together again.
    pub(crate) fn options(&self) -> Vec<(String, Secret)> {
        fn flatten(prefix: &str, table: &Map<String, Value>) -> Vec<(String, Secret)> {
            let option = |(name, value): (&String, &Value)| match value {
                Value::Object(inner) => flatten(&format!("{prefix}{name}."), inner),
                Value::String(text) => vec![(format!("{prefix}{name}"), text.into())],
                other => vec![(format!("{prefix}{name}"), other.to_string().into())],
            };
            table.iter().flat_map(option).collect()
        }
        flatten("", &self.options)
    }
}

#[cfg(not(feature = "kafka"))]
pub(crate) fn no_kafka() -> crate::Error {
    crate::Error::Invalid(
        "this build has no Kafka support; use a release archive, or build with `--features kafka`".into(),
    )
}
