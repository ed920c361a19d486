//! A `[bridges.NAME]` table.

use std::{collections::BTreeMap, path::Path};

use serde::Deserialize;
use sqlx::PgPool;

use super::{Inlet, postgres, rabbitmq};
use crate::{
    CaFile, Error, Result, Secret,
    destinations::{DestinationSettings, KafkaSettings, RabbitSettings, default_timeout},
    text,
};

#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase", deny_unknown_fields)]
pub enum BridgeSettings {
    Rabbitmq(RabbitBridge),
    Kafka(KafkaBridge),
    Postgres { database: String },
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RabbitBridge {
    url: Secret,
    ca_file: Option<CaFile>,
    pub(super) queue: String,
    pub(super) source: String,
    origin: Option<String>,
    /// How many messages may be in memory.
    pub(super) prefetch: Option<std::num::NonZeroU16>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KafkaBridge {
    brokers: String,
    #[serde(default)]
    options: serde_json::Map<String, serde_json::Value>,
    pub(super) topic: String,
    pub(super) source: String,
    origin: Option<String>,
    pub(super) group: Option<String>,
}

impl std::fmt::Debug for KafkaBridge {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        (self.broker(), &self.topic, &self.group).fmt(f)
    }
}

impl RabbitBridge {
    pub(super) fn broker(&self) -> RabbitSettings {
        let Self { url, ca_file, origin, .. } = self.clone();
        RabbitSettings { url, ca_file, origin, timeout: default_timeout() }
    }
}

impl KafkaBridge {
    pub(super) fn broker(&self) -> KafkaSettings {
        let Self { brokers, options, origin, .. } = self.clone();
        KafkaSettings { brokers, options, origin, timeout: default_timeout() }
    }
}

impl BridgeSettings {
    /// Its source, and the destination that this has if the file gives it no other.
    pub(crate) fn way_back(&self) -> Result<Option<(String, DestinationSettings)>> {
        let (source, drained, origin, destination) = match self {
            Self::Rabbitmq(bridge) => {
                (&bridge.source, &bridge.queue, &bridge.origin, DestinationSettings::Rabbitmq(bridge.broker()))
            }
            Self::Kafka(bridge) => {
                (&bridge.source, &bridge.topic, &bridge.origin, DestinationSettings::Kafka(bridge.broker()))
            }
            Self::Postgres { .. } => return Ok(None),
        };
        if origin.as_deref().map(str::trim) == Some(drained.trim()) {
            return Err(Error::Invalid("`origin` is what the bridge drains; name what the consumer reads".into()));
        }
        Ok(Some((text::name("the source", source)?, destination)))
    }

    /// Whether all that it takes goes to this source.
    pub fn feeds(&self, name: &str) -> bool {
        matches!(self.way_back(), Ok(Some((source, _))) if text::fold(&source) == text::fold(name))
    }

    pub(super) fn inlet(&self, databases: &BTreeMap<String, PgPool>, base: &Path) -> Result<Box<dyn Inlet>> {
        Ok(match self {
            Self::Rabbitmq(bridge) => Box::new(rabbitmq::Queue::new(bridge, base)?),
            #[cfg(feature = "kafka")]
            Self::Kafka(bridge) => Box::new(super::kafka::Topic::new(bridge, base)?),
            #[cfg(not(feature = "kafka"))]
            Self::Kafka(_) => return Err(crate::destinations::no_kafka()),
            Self::Postgres { database } => {
                let missing = || Error::Invalid(format!("there is no [databases.{database}]"));
                Box::new(postgres::Inbox::new(databases.get(database).ok_or_else(missing)?.clone()))
            }
        })
    }
}
