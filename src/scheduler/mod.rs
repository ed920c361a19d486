//! Runs the duties, each in a task of its own, woken by notifications and by a timer.

mod deliveries;

use std::{sync::Arc, time::Duration};

use tokio::{sync::watch, task::JoinSet, time::sleep};
use tokio_util::sync::CancellationToken;

use crate::{
    Engine, Result, accounts, bridges,
    db::Topic,
    duties::Reporter,
    entries::{inbox, partitions, retention, rollups},
    operations, retry,
};

/// The current engine, which changes when the configuration is reloaded.
pub type Engines = watch::Receiver<Arc<Engine>>;

/// How many packages one process builds at once.
const BUILDERS: usize = 2;

/// After `stop`, how long work under way may take to end or to be handed back.
const GRACE: Duration = Duration::from_secs(20);

word_enum!(Duty {
    Inbox = "inbox",
    Deliveries = "deliveries",
    Leases = "leases",
    Operations = "operations",
    Rollups = "rollups",
    Partitions = "partitions",
    Retention = "retention",
    Packages = "packages",
    Rescue = "export rescue",
    Expiry = "export expiry",
    Schedules = "schedules",
    Alerts = "alerts",
    Notifications = "notifications",
});

impl Duty {
    /// The longest that it waits between passes, and what wakes it sooner.
    fn rhythm(self) -> (Duration, Option<Topic>) {
        let (millis, topic) = match self {
            Self::Inbox => (500, None),
            Self::Deliveries => (1000, Some(Topic::Deliveries)),
            Self::Operations => (1000, Some(Topic::Operations)),
            Self::Packages => (2000, Some(Topic::Exports)),
            Self::Rescue => (3000, Some(Topic::Exports)),
            Self::Leases | Self::Rollups | Self::Expiry => (2000, None),
            Self::Partitions => (3000, None),
            Self::Schedules => (1000, None),
            Self::Alerts => (5000, None),
            Self::Notifications => (2000, Some(Topic::Notifications)),
            Self::Retention => (300_000, None),
        };
        (Duration::from_millis(millis), topic)
    }
}

/// Runs every duty until `stop`, and returns when they have ended.
pub async fn run(engines: Engines, stop: CancellationToken) {
    let db = engines.borrow().db.clone();
    let mut duties = JoinSet::new();
    for duty in Duty::ALL.iter().copied().chain([Duty::Packages; BUILDERS - 1]) {
        duties.spawn(Runner { duty, engines: engines.clone(), stop: stop.clone(), couriers: Default::default() }.run());
    }
    duties.spawn(run_bridges(engines, stop.clone()));
    stop.run_until_cancelled(db.listen()).await;
    drop(tokio::time::timeout(GRACE, duties.join_all()).await);
}

/// Runs each configuration's bridges until the next one comes.
async fn run_bridges(mut engines: Engines, stop: CancellationToken) {
    while !stop.is_cancelled() {
        let (engine, stop) = (engines.borrow_and_update().clone(), stop.child_token());
        let bridges: Vec<_> = engine.bridges.iter().map(|bridge| bridge.run(&stop)).collect();
        let replaced = async {
            tokio::select! {
                Ok(()) = engines.changed() => stop.cancel(),
                () = stop.cancelled() => {}
            }
        };
        tokio::join!(futures::future::join_all(bridges), replaced);
    }
}

/// For a process that serves pages only: until `stop`, it watches that some other runs the duties.
pub async fn stand_by(engines: Engines, stop: CancellationToken) {
    let watch = async {
        loop {
            sleep(Duration::from_secs(15)).await;
            let engine = engines.borrow().clone();
            if let Err(error) = engine.alerts.stand_in().await {
                tracing::warn!(%error, "could not look for stalled duties");
            }
        }
    };
    let db = engines.borrow().db.clone();
    stop.run_until_cancelled(futures::future::join(db.listen(), watch)).await;
}

struct Runner {
    duty: Duty,
    engines: Engines,
    stop: CancellationToken,
    couriers: deliveries::Couriers,
}

impl Runner {
    async fn run(mut self) {
        let db = self.engines.borrow().db.clone();
        let (every, topic) = self.duty.rhythm();
        let (mut wakeups, mut reporter) =
            (db.subscribe(topic.unwrap_or(Topic::Exports)), Reporter::new(self.duty.as_str(), every));
        while !self.stop.is_cancelled() {
            wakeups.mark_unchanged();
            let engine = self.engines.borrow_and_update().clone();
            let outcome = futures::FutureExt::catch_unwind(std::panic::AssertUnwindSafe(self.pass(&engine))).await;
            let outcome = outcome.unwrap_or_else(|_| Err(std::io::Error::other("the pass panicked").into()));
            reporter.report(&db, outcome.as_ref().err()).await;
            // A short limit on retention is a wish to see it act soon.
            let retention = &engine.config.retention;
            let shortest =
                [retention.resolved, retention.purged].into_iter().chain(retention.dead).min().map(|span| span.0);
            let every = shortest
                .filter(|_| self.duty == Duty::Retention)
                .map_or(every, |span| span.clamp(Duration::from_secs(1), every));
            let wait = outcome.map_or(every.min(Duration::from_secs(5)), |sooner| sooner.unwrap_or(every).min(every));
            tokio::select! {
                () = sleep(wait) => {}
                _ = wakeups.changed(), if topic.is_some() => {}
                Ok(()) = self.engines.changed() => {}
                () = self.couriers.one_ends() => {}
                () = self.stop.cancelled() => {}
            }
        }
        self.couriers.finish().await;
    }

    /// Makes one pass, and says how soon the next is due if that is known.
    async fn pass(&mut self, engine: &Arc<Engine>) -> Result<Option<Duration>> {
        let (db, stop) = (&engine.db, &self.stop);
        let again_if = |did_work: bool| did_work.then_some(Duration::ZERO);
        Ok(match self.duty {
            Duty::Inbox => again_if(inbox::drain(db).await? > 0),
            Duty::Deliveries => self.couriers.dispatch(engine, stop).await?,
            Duty::Leases => retry::rescue(db).await.and(retry::assume_resolved(db).await).map(|_| None)?,
            Duty::Operations => operations::advance(db).await.map(|(taken, soon)| again_if(taken > 0).or(soon))?,
            Duty::Rollups => rollups::fold(db).await.map(|_| None)?,
            Duty::Partitions => again_if(
                stop.run_until_cancelled(partitions::maintain(db)).await.transpose()?.is_some_and(|built| built > 0),
            ),
            Duty::Retention => {
                operations::forget_drafts(db)
                    .await
                    .and(accounts::logins::forget_old(db, &engine.config.sessions).await)?;
                engine.alerts.forget_old().await.and(bridges::forget_receipts(db).await)?;
                stop.run_until_cancelled(retention::enforce(db, &engine.config.retention))
                    .await
                    .transpose()
                    .map(|_| None)?
            }
            Duty::Packages => again_if(engine.exports.build_next(stop).await?),
            Duty::Rescue => engine.exports.rescue().await.map(|_| None)?,
            Duty::Schedules => {
                stop.run_until_cancelled(engine.exports.run_schedules()).await.transpose().map(|_| None)?
            }
            Duty::Alerts => engine.alerts.evaluate().await.map(|()| None)?,
            Duty::Notifications => again_if(engine.alerts.send_due().await? > 0),
            Duty::Expiry => engine.exports.expire_due().await.map(|_| None)?,
        })
    }
}
