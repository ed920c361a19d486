//! Drains a Kafka topic, as a consumer group whose offsets move only past what has been stored.

use std::{collections::HashMap, panic::AssertUnwindSafe, path::Path};

use futures::FutureExt;
use rdkafka::{
    ClientConfig, Message,
    consumer::{BaseConsumer, Consumer, StreamConsumer},
    error::{KafkaError, RDKafkaErrorCode},
    message::{BorrowedMessage, Headers},
};

use super::{Feed, Inlet, KafkaRecord, LULL, Taken, has_room, settings::KafkaBridge};
use crate::{
    Error, Result,
    destinations::{CONNECT_TIMEOUT, Complaints, client_config},
};

#[derive(Clone)]
pub(super) struct Topic {
    config: ClientConfig,
    name: String,
    source: String,
}

impl Topic {
    pub fn new(bridge: &KafkaBridge, base: &Path) -> Result<Self> {
        let name = bridge.topic.trim().to_owned();
        let group = bridge.group.clone().unwrap_or_else(|| format!("restante-{name}"));
        let usual = [
            ("auto.offset.reset", "earliest"),
            ("session.timeout.ms", "10000"),
            ("auto.commit.interval.ms", "1000"),
            ("fetch.queue.backoff.ms", "20"),
            ("queued.max.messages.kbytes", "16384"),
            // No record is too large to be fetched.
            ("receive.message.max.bytes", "2000000000"),
        ];
        let fixed =
            [("group.id", group.as_str()), ("enable.auto.commit", "true"), ("enable.auto.offset.store", "false")];
        let config = client_config(&bridge.broker(), base, &usual, &fixed);
        config.create_native_config()?;
        Ok(Self { config, name, source: bridge.source.trim().into() })
    }

    fn reach(&self) -> Result<()> {
        let complaints = Complaints::default();
        let consumer: BaseConsumer<_> =
            self.config.clone().remove("group.id").create_with_context(complaints.clone())?;
        let metadata = consumer.fetch_metadata(Some(&self.name), CONNECT_TIMEOUT).map_err(|error| {
            // Complaints are heard only by polling.
            (0..4).for_each(|_| drop(consumer.poll(LULL / 20)));
            complaints.explain(error)
        })?;
        let refusal = metadata.topics().iter().find_map(|topic| topic.error());
        refusal.map_or(Ok(()), |code| {
            Err(Error::Unavailable(format!("Kafka refused the topic {}: {}", self.name, RDKafkaErrorCode::from(code))))
        })
    }
}

#[async_trait::async_trait]
impl Inlet for Topic {
    async fn open(&self) -> Result<Box<dyn Feed>> {
        self.check().await?;
        let consumer: StreamConsumer<_> = self.config.create_with_context(Complaints::default())?;
        consumer.subscribe(&[&self.name])?;
        Ok(Box::new(Member { topic: self.clone(), consumer: Some(consumer), given: HashMap::new() }))
    }

    async fn check(&self) -> Result<()> {
        let topic = self.clone();
        tokio::task::spawn_blocking(move || topic.reach()).await?
    }
}

struct Member {
    topic: Topic,
    /// Taken only to be closed.
    consumer: Option<StreamConsumer<Complaints>>,
    /// The last offset that was given from each partition.
    given: HashMap<i32, i64>,
}

fn record(message: &BorrowedMessage) -> KafkaRecord {
    let mut headers = Vec::new();
    for all in message.headers().into_iter() {
        for index in 0..all.count() {
            // The client panics on a name that is not UTF-8, and has no other way to read that header.
            let header = std::panic::catch_unwind(AssertUnwindSafe(|| all.get(index))).ok();
            headers.push(header.map(|header| (header.key.into(), header.value.map(Vec::from))));
        }
    }
    KafkaRecord {
        topic: message.topic().into(),
        partition: message.partition(),
        offset: message.offset(),
        timestamp: message.timestamp().to_millis(),
        key: message.key().map(Vec::from),
        value: message.payload().map(Vec::from),
        headers,
    }
}

#[async_trait::async_trait]
impl Feed for Member {
    async fn next(&mut self) -> Result<Vec<Taken>> {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        let Some(consumer) = &self.consumer else { return Ok(batch) };
        let mut next = tokio::time::timeout(LULL, consumer.recv()).await.ok();
        while let Some(message) = next {
            match message {
                Ok(message) => {
                    self.given.insert(message.partition(), message.offset());
                    batch.push(record(&message).read(&self.topic.source));
                }
                // The client gets over the loss of one broker, or of an idle connection, by itself.
                Err(KafkaError::MessageConsumption(rdkafka::error::RDKafkaErrorCode::BrokerTransportFailure)) => {}
                Err(error) => return Err(consumer.context().explain(error)),
            }
            next = if has_room(&batch, &mut bytes) { consumer.recv().now_or_never() } else { None };
        }
        Ok(batch)
    }

    async fn acknowledge(&mut self) -> Result<()> {
        for (partition, offset) in self.given.drain() {
            // This fails if the partition has gone to another member, who then meets these records again.
            self.consumer.iter().for_each(|consumer| drop(consumer.store_offset(&self.topic.name, partition, offset)));
        }
        Ok(())
    }

    async fn close(mut self: Box<Self>) {
        drop(self.leave().await);
    }
}

impl Member {
    /// Dropping the consumer commits and leaves the group, and blocks for long if the brokers are away.
    fn leave(&mut self) -> tokio::sync::oneshot::Receiver<()> {
        let (done, left) = tokio::sync::oneshot::channel();
        if let Some(consumer) = self.consumer.take() {
            std::thread::spawn(move || drop((consumer, done)));
        }
        left
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        drop(self.leave());
    }
}
