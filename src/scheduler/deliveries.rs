//! Gives each source that has due entries a courier of its own, so that a slow one never delays another.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use tokio::task::{Id, JoinSet};
use tokio_util::sync::CancellationToken;

use crate::{Engine, Result, retry};

#[derive(Default)]
pub(super) struct Couriers {
    tasks: JoinSet<()>,
    running: HashMap<Id, Running>,
}

struct Running {
    source: String,
    engine: Weak<Engine>,
    stop: CancellationToken,
}

impl Couriers {
    /// Starts the couriers that are needed now, and says when the next will be.
    pub async fn dispatch(&mut self, engine: &Arc<Engine>, stop: &CancellationToken) -> Result<Option<Duration>> {
        // Those of an older configuration may have an older destination.
        let is_stale = |courier: &&Running| !courier.engine.ptr_eq(&Arc::downgrade(engine));
        self.running.values().filter(is_stale).for_each(|courier| courier.stop.cancel());

        let mut waits = Vec::new();
        let busy: Vec<_> = self.running.values().map(|courier| courier.source.as_str()).collect();
        for (source, wait) in retry::upcoming(&engine.db, &busy).await? {
            let Ok(destination) = engine.destination(&source) else { continue };
            if !wait.is_zero() {
                waits.push(wait);
                continue;
            }
            let running = Running { source: source.clone(), engine: Arc::downgrade(engine), stop: stop.child_token() };
            let (db, stop) = (engine.db.clone(), running.stop.clone());
            let task = self.tasks.spawn(async move {
                let pause = match retry::deliver(&db, &source, destination, &stop).await {
                    Ok(1..) => return,
                    // What was due is locked by someone else, and asking again at once would only spin.
                    Ok(0) => Duration::from_millis(20),
                    Err(error) => {
                        tracing::warn!(source, %error, "delivery stopped");
                        Duration::from_secs(1)
                    }
                };
                stop.run_until_cancelled(tokio::time::sleep(pause)).await;
            });
            self.running.insert(task.id(), running);
        }
        Ok(waits.into_iter().min())
    }

    /// Waits until a courier ends, for ever if there is none.
    pub async fn one_ends(&mut self) {
        let Some(ended) = self.tasks.join_next_with_id().await else { return std::future::pending().await };
        self.running.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
    }

    pub async fn finish(&mut self) {
        while self.tasks.join_next().await.is_some() {}
    }
}
