//! Drains a RabbitMQ queue.

use std::path::Path;

use futures::{FutureExt, StreamExt};
use lapin::{Channel, Connection, Consumer, ErrorKind, options::BasicAckOptions, types::ShortString};

use super::{
    Feed, Inlet, LULL, Taken, has_room, rabbitmq_message::read_delivery, rabbitmq_rescue::Rescue,
    settings::RabbitBridge,
};
use crate::{
    Error, Result,
    destinations::{Rabbit, queue_name},
};

const USUAL_PREFETCH: u16 = 500;

#[derive(Clone)]
pub(super) struct Queue {
    pub rabbit: Rabbit,
    pub name: ShortString,
    pub source: String,
    pub prefetch: u16,
}

impl Queue {
    pub fn new(bridge: &RabbitBridge, base: &Path) -> Result<Self> {
        Ok(Self {
            rabbit: Rabbit::new(&bridge.broker(), base)?,
            name: queue_name(&bridge.queue)?,
            source: bridge.source.trim().into(),
            prefetch: bridge.prefetch.map_or(USUAL_PREFETCH, u16::from),
        })
    }

    async fn subscribe(&self) -> Result<Box<Subscription>> {
        let connection = self.rabbit.connect().await?;
        let channel = connection.create_channel().await?;
        channel.basic_qos(self.prefetch, Default::default()).await?;
        let consumer =
            channel.basic_consume(self.name.clone(), "restante".into(), Default::default(), Default::default()).await?;
        Ok(Box::new(Subscription { connection, channel, consumer, last: None }))
    }
}

#[async_trait::async_trait]
impl Inlet for Queue {
    async fn open(&self) -> Result<Box<dyn Feed>> {
        Ok(Box::new(Reader { queue: self.clone(), way: Way::Subscribed(self.subscribe().await?) }))
    }

    async fn check(&self) -> Result<()> {
        self.rabbit.check(Some(self.name.as_str())).await
    }
}

struct Subscription {
    connection: Connection,
    channel: Channel,
    consumer: Consumer,
    /// The tag of the last delivery that was given and not yet acknowledged.
    last: Option<u64>,
}

impl Subscription {
    /// Gives nothing if the broker has sent a message that the client cannot decode, which ends the connection.
    async fn next(&mut self, queue: &Queue) -> Result<Option<Vec<Taken>>> {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        let mut next = tokio::time::timeout(LULL, self.consumer.next()).await.ok();
        while let Some(delivery) = next {
            let delivery = match delivery.ok_or_else(|| Error::Unavailable("RabbitMQ ended the subscription".into()))? {
                Err(error) if matches!(error.kind(), ErrorKind::ParsingError(_)) => return Ok(None),
                other => other?,
            };
            // Those that were on their way when the connection ended cannot be acknowledged, and will come again.
            if self.channel.status().connected() {
                self.last = Some(delivery.delivery_tag);
                let taken = read_delivery(&queue.source, queue.name.as_str(), &delivery.properties, delivery.data);
                batch.push(Taken { is_first_delivery: !delivery.redelivered, ..taken });
            }
            next = if has_room(&batch, &mut bytes) { self.consumer.next().now_or_never() } else { None };
        }
        Ok(Some(batch))
    }
}

struct Reader {
    queue: Queue,
    way: Way,
}

enum Way {
    Subscribed(Box<Subscription>),
    Rescuing(Rescue),
}

#[async_trait::async_trait]
impl Feed for Reader {
    async fn next(&mut self) -> Result<Vec<Taken>> {
        let batch = match &mut self.way {
            Way::Subscribed(subscription) => subscription.next(&self.queue).await?,
            Way::Rescuing(rescue) => rescue.next().await?,
        };
        if batch.is_none() {
            self.way = match self.way {
                Way::Subscribed(_) => Way::Rescuing(Rescue::open(&self.queue).await?),
                Way::Rescuing(_) => Way::Subscribed(self.queue.subscribe().await?),
            };
        }
        Ok(batch.unwrap_or_default())
    }

    async fn acknowledge(&mut self) -> Result<()> {
        match &mut self.way {
            Way::Rescuing(rescue) => rescue.acknowledge().await,
            Way::Subscribed(subscription) => {
                // If the connection has ended, the next call to `next` learns why.
                if let Some(tag) = subscription.last.take() {
                    drop(subscription.channel.basic_ack(tag, BasicAckOptions { multiple: true }).await);
                }
                Ok(())
            }
        }
    }

    async fn close(self: Box<Self>) {
        if let Way::Subscribed(subscription) = self.way {
            drop(subscription.connection.close(200, "".into()).await);
        }
    }
}
