//! Whether the system is well: what Settings shows of the database, duties, stores and the rest.

use std::time::Duration;

use serde::Serialize;

use crate::{
    Engine, Result,
    actor::{Actor, Permission},
    alerts::NotifierHealth,
    db::ReplicaState,
    duties::{self, DutyHealth},
    exports::ScheduleState,
    storage::Store,
};

const STORE_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct Health {
    /// Whether this process hears notifications. If not, it is polling.
    pub is_listening: bool,
    pub postgres: String,
    pub partitions: i64,
    /// Those with an index on their payloads.
    pub indexed_partitions: i64,
    pub inbox: i64,
    pub duties: Vec<DutyHealth>,
    pub replica: Option<ReplicaState>,
    pub stores: Vec<StoreHealth>,
    pub schedules: Vec<ScheduleState>,
    pub notifiers: Vec<NotifierHealth>,
}

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct StoreHealth {
    pub name: String,
    /// Why this process cannot reach it.
    pub error: Option<String>,
}

impl Engine {
    pub async fn health(&self, actor: &Actor) -> Result<Health> {
        actor.require(Permission::Administer)?;
        let facts = sqlx::query_as(
            "select current_setting('server_version'), count(*),
                    count(to_regclass(format('restante.entry_content_%s_payload', number))),
                    (select count(*) from restante.inbox)
             from restante.partition",
        );
        let (postgres, partitions, indexed_partitions, inbox) = facts.fetch_one(self.db.pool()).await?;
        let own = self.config.exports.store.is_none().then_some(("(data directory)", &self.exports.default_store));
        let stores = own.into_iter().chain(self.exports.stores.iter().map(|(name, store)| (name.as_str(), store)));
        let stores: Vec<_> =
            stores.map(|(name, store)| reach(name, store.as_ref(), self.exports.is_written_to(name))).collect();
        Ok(Health {
            is_listening: self.db.is_listening(),
            postgres,
            partitions,
            indexed_partitions,
            inbox,
            duties: duties::list(&self.db).await?,
            replica: self.replica.as_ref().map(|replica| replica.state()),
            stores: futures::future::join_all(stores).await,
            schedules: self.exports.schedule_states().await?,
            notifiers: self.alerts.notifier_health().await?,
        })
    }
}

async fn reach(name: &str, store: &dyn Store, is_written_to: bool) -> StoreHealth {
    let reach = async {
        // A directory for packages does not exist until it is first used.
        if is_written_to {
            store.location().await?;
        }
        store.reach().await
    };
    let error = match tokio::time::timeout(STORE_PATIENCE, reach).await {
        Ok(reached) => reached.err().map(|error| error.to_string()),
        Err(_) => Some("no answer within 2s".into()),
    };
    StoreHealth { name: name.into(), error }
}
