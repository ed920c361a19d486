//! Replay to RabbitMQ: straight to the queue that a message came from, and counted only when the broker confirms it.

use std::{path::Path, sync::Arc};

use amq_protocol::protocol::basic::{gen_properties, parse_properties};
use base64::{Engine, prelude::BASE64_STANDARD};
use lapin::{
    BasicProperties, Channel, Confirmation, Connection, ConnectionProperties, DefaultConnectionBuilder,
    options::{BasicPublishOptions, QueueDeclareOptions},
    tcp::OwnedTLSConfig,
    types::{AMQPValue, FieldTable, ShortString},
    uri::{AMQPScheme, AMQPUri},
};
use serde::{Deserialize, Serialize};
use tokio::{sync::Mutex, time::timeout};

use super::{CONNECT_TIMEOUT, Destination, Message, Outcome, Verdict};
use crate::{CaFile, Error, Result, Secret, Span};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RabbitSettings {
    pub url: Secret,
    pub ca_file: Option<CaFile>,
    /// The queue for entries that do not say where they came from.
    pub origin: Option<String>,
    #[serde(default = "super::default_timeout")]
    pub timeout: Span,
}

impl RabbitSettings {
    /// The driver's own message may quote the URL.
    fn uri(&self) -> Result<AMQPUri> {
        let invalid = |_| Error::Invalid("the url is not like amqps://USER:PASSWORD@HOST/VHOST".into());
        let mut uri: AMQPUri = self.url.expose().trim().parse().map_err(invalid)?;
        // A URL that ends with a bare slash is meant for the usual virtual host.
        if uri.vhost.is_empty() {
            uri.vhost = "/".into();
        }
        Ok(uri)
    }

    pub(super) fn host(&self) -> String {
        self.uri().map(|uri| format!("{}:{}", uri.authority.host, uri.authority.port)).unwrap_or_default()
    }
}

/// A RabbitMQ server, and how to get in.
#[derive(Clone)]
pub(crate) struct Rabbit {
    pub uri: AMQPUri,
    pub authorities: Option<String>,
}

impl Rabbit {
    pub fn new(settings: &RabbitSettings, base: &Path) -> Result<Self> {
        let uri = settings.uri()?;
        if settings.ca_file.is_some() && uri.scheme != AMQPScheme::AMQPS {
            return Err(Error::Invalid("with a ca_file, the url must begin with amqps://".into()));
        }
        Ok(Self { uri, authorities: settings.ca_file.as_ref().map(|file| file.read(base)).transpose()? })
    }

    pub async fn connect(&self) -> Result<Connection> {
        let builder = DefaultConnectionBuilder::new()?
            .with_uri(self.uri.clone())
            .with_properties(ConnectionProperties::default().with_connection_name("restante".into()))
            .with_tls_config(OwnedTLSConfig { identity: None, cert_chain: self.authorities.clone() });
        let connected = timeout(CONNECT_TIMEOUT, builder.connect()).await;
        Ok(connected.map_err(|_| Error::Unavailable("RabbitMQ does not answer".into()))??)
    }

    /// Logs in, and sees that the queue exists.
    pub async fn check(&self, queue: Option<&str>) -> Result<()> {
        let connection = self.connect().await?;
        if let Some(queue) = queue {
            let passive = QueueDeclareOptions { passive: true, ..Default::default() };
            connection.create_channel().await?.queue_declare(queue_name(queue)?, passive, Default::default()).await?;
        }
        Ok(())
    }
}

pub(crate) fn queue_name(name: &str) -> Result<ShortString> {
    ShortString::try_new(name.trim()).map_err(|error| Error::Invalid(format!("a queue's name: {error}")))
}

impl From<lapin::Error> for Error {
    fn from(error: lapin::Error) -> Self {
        Self::Unavailable(match error.kind() {
            lapin::ErrorKind::ProtocolError(refusal) => format!("RabbitMQ refused: {}", refusal.get_message()),
            _ => format!("RabbitMQ failed: {error}"),
        })
    }
}

/// What a replay needs besides the body.
#[derive(Serialize, Deserialize)]
pub(crate) struct Envelope {
    queue: Option<String>,
    /// As AMQP encodes them, in base64, which keeps every header's type.
    properties: String,
}

impl Envelope {
    pub fn seal(queue: Option<String>, properties: &BasicProperties) -> String {
        let encoded = gen_properties(properties)(Vec::new().into()).map(|done| done.write).unwrap_or_default();
        serde_json::json!({ "rabbitmq": Self { queue, properties: BASE64_STANDARD.encode(encoded) } }).to_string()
    }

    fn properties(&self) -> Option<BasicProperties> {
        let bytes = BASE64_STANDARD.decode(&self.properties).ok()?;
        Some(parse_properties(&bytes[..]).ok()?.1)
    }
}

/// The properties of an entry that did not come from RabbitMQ.
fn plain_properties(message: &Message) -> BasicProperties {
    let mut headers = FieldTable::default();
    for header in &message.headers {
        // The broker would route a copy by these.
        if let Ok(name) = ShortString::try_new(&header.name)
            && !["CC", "BCC"].contains(&name.as_str())
        {
            headers.insert(name, header.bytes().map_or(AMQPValue::Void, |bytes| AMQPValue::LongString(bytes.into())));
        }
    }
    let mut properties = BasicProperties::default().with_delivery_mode(2).with_headers(headers);
    if let Some(content_type) = &message.content_type {
        properties = properties.with_content_type(ShortString::truncated(content_type));
    }
    if let Some(kind) = &message.event_type {
        properties = properties.with_type(ShortString::truncated(kind));
    }
    properties
}

pub(super) struct Publisher {
    rabbit: Rabbit,
    settings: RabbitSettings,
    /// The connection and its idle channels. A channel carries one message at a time, because a returned message
    /// does not say which publication it was.
    link: Mutex<Option<(Arc<Connection>, Vec<Channel>)>>,
}

impl Publisher {
    pub fn new(settings: &RabbitSettings, base: &Path) -> Result<Self> {
        Ok(Self { rabbit: Rabbit::new(settings, base)?, settings: settings.clone(), link: Mutex::default() })
    }

    async fn channel(&self) -> Result<Channel> {
        let mut link = self.link.lock().await;
        let (connection, idle) = match &mut *link {
            Some(live) if live.0.status().connected() => live,
            gone => gone.insert((Arc::new(self.rabbit.connect().await?), Vec::new())),
        };
        if let Some(channel) = std::iter::from_fn(|| idle.pop()).find(|channel| channel.status().connected()) {
            return Ok(channel);
        }
        let connection = connection.clone();
        drop(link);
        let channel = connection.create_channel().await?;
        channel.confirm_select(Default::default()).await?;
        Ok(channel)
    }

    async fn publish(
        &self,
        channel: &Channel,
        queue: ShortString,
        message: &Message,
        properties: BasicProperties,
    ) -> Outcome {
        let mut headers = properties.headers().clone().unwrap_or_default();
        for (name, value) in message.own_headers() {
            headers.insert(name.into(), AMQPValue::LongString(value.into()));
        }
        let (options, body) = (BasicPublishOptions { mandatory: true, immediate: false }, message.body.as_deref());
        let publish = channel.basic_publish(
            "".into(),
            queue.clone(),
            options,
            body.unwrap_or_default(),
            properties.with_headers(headers),
        );
        match async { publish.await?.await }.await {
            Ok(Confirmation::Ack(None)) => Outcome::new(Verdict::Resent, &format!("routed to the queue {queue}")),
            Ok(Confirmation::Ack(Some(_))) => {
                Outcome::new(Verdict::Failed, &format!("not routed: there is no queue {queue}"))
            }
            Ok(_) => Outcome::new(Verdict::Busy, &format!("the queue {queue} refused it, and may be full")),
            Err(error) => Outcome::new(Verdict::Failed, &Error::from(error).to_string()),
        }
    }
}

#[async_trait::async_trait]
impl Destination for Publisher {
    async fn send(&self, message: &Message) -> Outcome {
        let envelope: Option<Envelope> = message.envelope_of("rabbitmq");
        let queue = envelope.as_ref().and_then(|envelope| envelope.queue.as_ref()).or(self.settings.origin.as_ref());
        let Some(Ok(queue)) = queue.map(ShortString::try_new) else {
            return Outcome::new(
                Verdict::Rejected,
                "it does not say which queue it came from; set `origin` in the configuration",
            );
        };
        let channel = match timeout(CONNECT_TIMEOUT * 2, self.channel()).await {
            Ok(Ok(channel)) => channel,
            Ok(Err(error)) => return Outcome::new(Verdict::Unreachable, &error.to_string()),
            Err(_) => return Outcome::new(Verdict::Unreachable, "RabbitMQ does not answer"),
        };
        let properties =
            envelope.and_then(|envelope| envelope.properties()).unwrap_or_else(|| plain_properties(message));
        let Ok(outcome) = timeout(self.settings.timeout.0, self.publish(&channel, queue, message, properties)).await
        else {
            return Outcome::new(Verdict::Failed, &format!("no confirmation within {}", self.settings.timeout));
        };
        self.link.lock().await.iter_mut().for_each(|(_, idle)| idle.push(channel.clone()));
        outcome
    }

    async fn check(&self) -> Result<()> {
        self.rabbit.check(self.settings.origin.as_deref()).await
    }
}
