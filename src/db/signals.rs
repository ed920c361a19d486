//! Wake-ups between tasks and processes. They are hints: every duty also polls.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use sqlx::postgres::PgListener;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::Db;
use crate::Result;

const CHANNEL: &str = "restante";

word_enum!(Topic { Deliveries = "deliveries", Operations = "operations", Exports = "exports", Notifications = "notifications" });

#[derive(Default)]
pub(super) struct Signals {
    topics: [watch::Sender<()>; Topic::ALL.len()],
    listening: AtomicBool,
}

impl Db {
    /// Tells every process that there is work. Call it after the commit: a commit that notifies takes a
    /// lock on the whole cluster.
    pub(crate) async fn wake(&self, topic: Topic) {
        self.nudge(topic);
        if let Err(error) = self.notify(topic.as_str()).await {
            tracing::debug!(%error, "could not notify; polling will find the work");
        }
    }

    /// Tells this process alone that there is work.
    pub(crate) fn nudge(&self, topic: Topic) {
        self.signals.topics[topic as usize].send_replace(());
    }

    pub fn subscribe(&self, topic: Topic) -> watch::Receiver<()> {
        self.signals.topics[topic as usize].subscribe()
    }

    /// Whether notifications are known to arrive. If not, duties find their work by polling.
    pub fn is_listening(&self) -> bool {
        self.signals.listening.load(Ordering::Relaxed)
    }

    /// Passes on other processes' wake-ups, for ever.
    pub async fn listen(&self) {
        loop {
            let outcome = self.relay().await;
            if self.signals.listening.swap(false, Ordering::Relaxed) {
                tracing::warn!(error = outcome.err().map(|error| error.to_string()), "LISTEN stopped; polling for now");
            }
            sleep(Duration::from_secs(3)).await;
        }
    }

    /// Returns when the connection is lost, or when even our own ping does not arrive, as behind a pooler.
    async fn relay(&self) -> Result<()> {
        let mut listener = PgListener::connect_with(&self.pool).await?;
        listener.eager_reconnect(false);
        listener.listen(CHANNEL).await?;
        loop {
            self.notify("ping").await?;
            let (mut patience, mut heard) = (Duration::from_secs(3), false);
            while let Ok(received) = timeout(patience, listener.try_recv()).await {
                let Some(notification) = received? else { return Ok(()) };
                (patience, heard) = (Duration::from_secs(20), true);
                self.signals.listening.store(true, Ordering::Relaxed);
                if let Ok(topic) = notification.payload().parse::<Topic>() {
                    self.nudge(topic);
                }
            }
            if !heard {
                return Ok(());
            }
        }
    }

    async fn notify(&self, payload: &str) -> Result<()> {
        sqlx::query("select pg_notify($1, $2)").bind(CHANNEL).bind(payload).execute(&self.pool).await?;
        Ok(())
    }
}
