//! A read replica, and the watch on how far it has replayed.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::{sync::watch, time::timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{Db, connect_options};
use crate::{Error, Result, Secret, Span, Time, error::describe_sql};

const BEAT: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(2);

/// The `[replica]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReplicaSettings {
    pub url: Secret,
    /// When it is further behind than this, the primary is read instead.
    #[serde(default = "default_max_lag")]
    pub max_lag: Span,
}

fn default_max_lag() -> Span {
    Span::seconds(60)
}

#[derive(Clone, Debug, Default, Serialize, utoipa::ToSchema)]
pub struct ReplicaState {
    /// It has whatever was committed before this.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub replayed_to: Option<Time>,
    pub lag_seconds: Option<i64>,
    pub is_in_use: bool,
    /// Why it cannot be read.
    pub error: Option<String>,
}

pub struct Replica {
    db: Db,
    state: watch::Receiver<ReplicaState>,
    _watch: AbortOnDropHandle<()>,
}

impl Replica {
    pub(crate) fn watch(primary: &Db, settings: &ReplicaSettings) -> Result<Self> {
        let (primary, db) = (primary.clone(), Db::lazy(connect_options(&settings.url)?, PATIENCE));
        let ((sender, state), replica, max_lag) =
            (watch::channel(ReplicaState::default()), db.clone(), settings.max_lag);
        let watch = tokio::spawn(async move {
            loop {
                let looked = timeout(PATIENCE * 2, look(&primary, &replica, max_lag)).await;
                let state = looked.unwrap_or_else(|_| Err(Error::Unavailable("no answer".into())));
                let state =
                    state.unwrap_or_else(|error| ReplicaState { error: Some(error.to_string()), ..Default::default() });
                if state.is_in_use != sender.borrow().is_in_use {
                    tracing::info!(state.is_in_use, state.lag_seconds, state.error, "the replica's standing changed");
                }
                sender.send_replace(state);
                tokio::time::sleep(BEAT).await;
            }
        });
        Ok(Self { db, state, _watch: AbortOnDropHandle::new(watch) })
    }

    pub fn state(&self) -> ReplicaState {
        self.state.borrow().clone()
    }

    /// Nothing, while it is not in use.
    pub(crate) fn replayed_to(&self) -> Option<Time> {
        let state = self.state.borrow();
        state.replayed_to.filter(|_| state.is_in_use)
    }

    /// Gives up as soon as the replica is found to be gone, since a query to one that hangs would never end.
    pub(crate) async fn attempt<'a, T, F: Future<Output = Result<T>>>(
        &'a self,
        query: impl Fn(&'a Db) -> F,
    ) -> Result<T> {
        let mut state = self.state.clone();
        let gone = async { drop(state.wait_for(|state| state.error.is_some()).await) };
        tokio::select! {
            outcome = query(&self.db) => outcome,
            () = gone => Err(Error::Unavailable("the replica is gone".into())),
        }
    }

    pub(crate) async fn check(&self) -> Result<()> {
        let mut state = self.state.clone();
        drop(state.wait_for(|state| state.replayed_to.is_some() || state.error.is_some()).await);
        self.state().error.map_or(Ok(()), |error| Err(Error::Unavailable(error)))
    }
}

async fn look(primary: &Db, replica: &Db, max_lag: Span) -> Result<ReplicaState> {
    let beat = sqlx::query_scalar("update restante.heartbeat set at = clock_timestamp() returning at");
    let now: Time = beat.fetch_one(primary.pool()).await?;
    let heard =
        sqlx::query_as("select at, pg_is_in_recovery() from restante.heartbeat").fetch_one(replica.pool()).await;
    let (replayed_to, is_standby): (Time, bool) = heard.map_err(|error| match error {
        sqlx::Error::PoolTimedOut => Error::Unavailable("no connection".into()),
        other => Error::Unavailable(describe_sql(&other)),
    })?;
    if !is_standby {
        return Err(Error::Unavailable("it is not a standby".into()));
    }
    // One that is up to date may still lack the beat that was just written.
    let lag = (now - replayed_to).to_std().unwrap_or_default().saturating_sub(BEAT);
    let lag_seconds = (replayed_to.timestamp() > 0).then_some(lag.as_secs() as i64);
    Ok(ReplicaState { replayed_to: Some(replayed_to), lag_seconds, is_in_use: lag <= max_lag.0, error: None })
}
