//! Runs a bridge: takes a batch, commits it, and only then acknowledges it.

use std::{
    collections::{BTreeMap, HashSet},
    panic::AssertUnwindSafe,
    path::Path,
    time::{Duration, Instant},
};

use futures::FutureExt;
use sha2::{Digest, Sha256};
use sqlx::PgPool;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{BridgeSettings, Feed, Inlet, Taken};
use crate::{Error, Result, Span, db::Db, entries::store::store, sources::Backoff};

const BACKOFF: Backoff = Backoff { max_attempts: u32::MAX, base: Span::seconds(1), cap: Span::seconds(15) };
/// A broker that takes longer than this over anything counts as lost.
const PATIENCE: Duration = Duration::from_secs(60);
/// A bridge whose state has not changed says so only this often.
const QUIET: Duration = Duration::from_secs(30);

pub struct Bridge {
    pub name: String,
    db: Db,
    inlet: Box<dyn Inlet>,
}

/// A bridge's connection, with the batch that it has taken and not yet stored.
pub struct Drain<'a> {
    bridge: &'a Bridge,
    feed: Box<dyn Feed>,
    batch: Vec<Taken>,
    taken_at: Instant,
}

async fn patiently<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(PATIENCE, work).await.map_err(|_| Error::Unavailable("no answer within a minute".into()))?
}

impl Bridge {
    pub(crate) fn new(
        db: Db,
        name: &str,
        settings: &BridgeSettings,
        databases: &BTreeMap<String, PgPool>,
        base: &Path,
    ) -> Result<Self> {
        Ok(Self { name: name.into(), db, inlet: settings.inlet(databases, base)? })
    }

    pub async fn open(&self) -> Result<Drain<'_>> {
        Ok(Drain {
            bridge: self,
            feed: patiently(self.inlet.open()).await?,
            batch: Vec::new(),
            taken_at: Instant::now(),
        })
    }

    pub(crate) async fn check(&self) -> Result<()> {
        patiently(self.inlet.check()).await
    }

    /// Drains until `stop`, connecting again whenever it has to.
    pub async fn run(&self, stop: &CancellationToken) {
        let mut state = State { bridge: self, said: None, failures: 0 };
        while !stop.is_cancelled() {
            let session = AssertUnwindSafe(self.session(stop, &mut state)).catch_unwind().await;
            if let Err(error) = session.unwrap_or_else(|_| Err(std::io::Error::other("the bridge panicked").into())) {
                stop.run_until_cancelled(state.wait_after(&error)).await;
            }
        }
    }

    async fn session(&self, stop: &CancellationToken, state: &mut State<'_>) -> Result<()> {
        let Some(mut drain) = stop.run_until_cancelled(self.open()).await.transpose()? else { return Ok(()) };
        let drained = async {
            while stop.run_until_cancelled(drain.take()).await.transpose()?.is_some() {
                // The batch is held for as long as the database is away. Handing it back would count as a failed
                // delivery, and some queues drop a message after a few of those.
                while let Err(error) = drain.store().await {
                    let Some(()) = stop.run_until_cancelled(state.wait_after(&error)).await else { return Ok(()) };
                }
                drain.acknowledge().await?;
                state.failures = 0;
                state.say(None).await;
            }
            Ok(())
        };
        let outcome = drained.await;
        drain.close().await;
        outcome
    }
}

impl Drain<'_> {
    /// Takes the next batch, and says how large it is.
    pub async fn take(&mut self) -> Result<usize> {
        self.batch = patiently(self.feed.next()).await?;
        self.taken_at = Instant::now();
        Ok(self.batch.len())
    }

    /// Commits the batch, but for the messages that were stored before.
    pub async fn store(&mut self) -> Result<()> {
        if self.batch.is_empty() {
            return Ok(());
        }
        let receipt = |Taken { report, identity, .. }: &Taken| {
            let hash = Sha256::new().chain_update(format!("{}\0{}\0", report.source, identity.as_ref()?));
            Some(hash.chain_update(report.body.as_deref().unwrap_or_default()).finalize()[..16].to_vec())
        };
        let (Bridge { db, name, .. }, receipts) = (self.bridge, self.batch.iter().map(receipt).collect::<Vec<_>>());
        let mut tx = db.begin().await?;
        let firsts = std::iter::zip(&self.batch, &receipts).filter(|(taken, _)| taken.is_first_delivery);
        // In order, so that two processes with the same messages do not deadlock. Even a first delivery is a repeat if
        // the broker has given up on us since, and another process has stored it.
        let claim = sqlx::query_scalar(
            "insert into restante.bridge_receipt as r
             select distinct hash from unnest($1::bytea[]) hash where hash is not null order by 1
             on conflict (hash) do update set at = now()
                 where r.hash = any($2) and r.at < clock_timestamp() - make_interval(secs => $3)
             returning hash",
        );
        let claim = claim.bind(&receipts).bind(firsts.map(|(_, receipt)| receipt.as_deref()).collect::<Vec<_>>());
        let claim = claim.bind(self.taken_at.elapsed().as_secs_f64());
        let mut new: HashSet<Vec<u8>> = claim.fetch_all(tx.sql()).await?.into_iter().collect();
        let fresh = std::iter::zip(&self.batch, &receipts)
            .filter(|(_, receipt)| receipt.as_ref().is_none_or(|receipt| new.remove(receipt)));
        let reports: Vec<_> = fresh.map(|(taken, _)| &taken.report).collect();
        if !reports.is_empty() {
            let stored = store(&mut tx, &reports).await?;
            let count = sqlx::query(
                "insert into restante.bridge as b values ($1, $2) on conflict (name) do update set taken = b.taken + $2",
            );
            count.bind(name).bind(reports.len() as i64).execute(tx.sql()).await?;
            // If the answer to the commit is lost, the next try must find these receipts its own.
            self.batch.iter_mut().for_each(|taken| taken.is_first_delivery = false);
            stored.commit(db, tx).await?;
        }
        self.batch.clear();
        Ok(())
    }

    pub async fn acknowledge(&mut self) -> Result<()> {
        assert!(self.batch.is_empty(), "a batch is acknowledged only after it is stored");
        patiently(self.feed.acknowledge()).await
    }

    pub async fn close(self) {
        drop(timeout(Duration::from_secs(5), self.feed.close()).await);
    }
}

/// What this process last said of its bridge.
struct State<'a> {
    bridge: &'a Bridge,
    said: Option<(Instant, Option<String>)>,
    failures: i32,
}

impl State<'_> {
    async fn wait_after(&mut self, error: &Error) {
        self.say(Some(crate::text::storable(error.to_string()))).await;
        sleep(BACKOFF.delay(self.failures)).await;
        self.failures = self.failures.saturating_add(1);
    }

    async fn say(&mut self, error: Option<String>) {
        if self.said.as_ref().is_some_and(|(at, said)| *said == error && at.elapsed() < QUIET) {
            return;
        }
        let Bridge { db, name, .. } = self.bridge;
        if let Some(error) = &error {
            tracing::warn!(bridge = name, error, "a bridge is not draining; it will try again");
        }
        let record = sqlx::query(
            "insert into restante.bridge (name, error) values ($1, $2) on conflict (name) do update set error = $2, seen_at = now()",
        );
        // The database may be what is down.
        drop(record.bind(name).bind(&error).execute(db.pool()).await);
        self.said = Some((Instant::now(), error));
    }
}
