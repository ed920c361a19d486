//! Whether the system is well: what Settings shows of the database, duties, stores and the rest.

use std::{collections::BTreeSet, time::Duration};

use serde::Serialize;

use crate::{
    Engine, Result,
    actor::{Actor, Permission},
    alerts::NotifierHealth,
    bridges::{self, BridgeState},
    db::ReplicaState,
    duties::{self, DutyHealth},
    exports::ScheduleState,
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
    pub bridges: Vec<BridgeState>,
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
    pub async fn bridge_states(&self, actor: &Actor) -> Result<Vec<BridgeState>> {
        actor.require(Permission::ReadEntries)?;
        self.bridges_now().await
    }

    pub(crate) async fn bridges_now(&self) -> Result<Vec<BridgeState>> {
        bridges::states(&self.db, &self.config.bridges.keys().cloned().collect::<Vec<_>>()).await
    }

    pub async fn health(&self, actor: &Actor) -> Result<Health> {
        actor.require(Permission::Administer)?;
        let facts = sqlx::query_as(
            "select current_setting('server_version'), count(*),
                    count(to_regclass(format('restante.entry_content_%s_payload', number))),
                    (select count(*) from restante.inbox)
             from restante.partition",
        );
        let (postgres, partitions, indexed_partitions, inbox) = facts.fetch_one(self.db.pool()).await?;
        let names: BTreeSet<_> = self.exports.stores.keys().map(Some).chain(self.exports.written_stores()).collect();
        let stores: Vec<_> = names.into_iter().map(|name| self.store_health(name)).collect();
        Ok(Health {
            is_listening: self.db.is_listening(),
            postgres,
            partitions,
            indexed_partitions,
            inbox,
            duties: duties::list(&self.db).await?,
            replica: self.replica.as_ref().map(|replica| replica.state()),
            stores: futures::future::join_all(stores).await,
            bridges: self.bridges_now().await?,
            schedules: self.exports.schedule_states().await?,
            notifiers: self.alerts.notifier_health().await?,
        })
    }

    async fn store_health(&self, name: Option<&String>) -> StoreHealth {
        let reach = async {
            match name.filter(|_| !self.exports.written_stores().contains(&name)) {
                Some(name) => self.exports.stores[name].reach().await,
                None => self.exports.store_for_writing(name).await?.0.reach().await,
            }
        };
        let error = match tokio::time::timeout(STORE_PATIENCE, reach).await {
            Ok(reached) => reached.err().map(|error| error.to_string()),
            Err(_) => Some("no answer within 2s".into()),
        };
        StoreHealth { name: name.map_or("(data directory)".into(), String::clone), error }
    }
}
