//! Inbound bridges, which drain a broker's own dead-letter queue, or another database's inbox, into entries.
//!
//! A kind of bridge is an `Inlet` and its `Feed`. What is stored, when it is acknowledged, repeats and reconnecting are
//! the same for all, in `drain`.

mod drain;
#[cfg(feature = "kafka")]
mod kafka;
#[cfg(feature = "kafka")]
mod kafka_record;
mod postgres;
mod rabbitmq;
mod rabbitmq_message;
mod rabbitmq_rescue;
mod settings;

use std::time::Duration;

pub use drain::{Bridge, Drain};
#[cfg(feature = "kafka")]
pub use kafka_record::KafkaRecord;
pub use postgres::inbox_sql;
pub use rabbitmq_message::read_delivery;
use serde::Serialize;
pub use settings::BridgeSettings;

use crate::{Result, db::Db, entries::Report};

/// The most that one batch holds, unless a single message is larger.
const BATCH: usize = 2000;
const BATCH_BYTES: usize = 16 << 20;
/// The longest that a feed waits for a message.
const LULL: Duration = Duration::from_secs(1);
const RECEIPTS_KEPT: Duration = Duration::from_secs(30 * 86_400);

#[async_trait::async_trait]
trait Inlet: Send + Sync {
    async fn open(&self) -> Result<Box<dyn Feed>>;

    /// Checks what can be checked without taking a message.
    async fn check(&self) -> Result<()>;
}

/// One connection. Whatever it has not acknowledged when it is dropped comes again.
#[async_trait::async_trait]
trait Feed: Send {
    /// The next batch, which is empty if nothing came for a `LULL`. A message that cannot be understood is no error:
    /// it makes a report that says so.
    async fn next(&mut self) -> Result<Vec<Taken>>;

    /// Acknowledges all that `next` has given.
    async fn acknowledge(&mut self) -> Result<()>;

    async fn close(self: Box<Self>) {}
}

pub struct Taken {
    pub report: Report,
    /// With the body, it tells this message from every other, and is the same if it is delivered again.
    pub identity: Option<String>,
    /// The broker has never delivered it before, so one just like it that was stored earlier is another failure.
    pub is_first_delivery: bool,
}

fn has_room(batch: &[Taken], bytes: &mut usize) -> bool {
    *bytes += batch.last().map_or(0, |taken| taken.report.weight());
    batch.len() < BATCH && *bytes < BATCH_BYTES
}

#[derive(Clone, Debug, Serialize, sqlx::FromRow, utoipa::ToSchema)]
pub struct BridgeState {
    pub name: String,
    /// How many messages it has stored.
    pub taken: i64,
    /// Why it is not draining.
    pub error: Option<String>,
}

pub(crate) async fn states(db: &Db, names: &[String]) -> Result<Vec<BridgeState>> {
    let states = sqlx::query_as(
        "select name, coalesce(taken, 0) as taken,
                case when seen_at > now() - interval '2 minutes' then error else 'no server is running it' end as error
         from unnest($1::text[]) name left join restante.bridge using (name) order by name",
    );
    Ok(states.bind(names).fetch_all(db.pool()).await?)
}

/// The duty that forgets messages too old to be delivered again.
pub async fn forget_receipts(db: &Db) -> Result<()> {
    let old = sqlx::query("delete from restante.bridge_receipt where at < now() - $1").bind(RECEIPTS_KEPT);
    Ok(old.execute(db.pool()).await.map(drop)?)
}
