//! The engine as one configuration makes it. Reloading the configuration makes another.

use std::{collections::BTreeMap, path::Path, sync::Arc};

use crate::{
    Error, Result,
    actor::Actor,
    alerts::Alerts,
    bridges::Bridge,
    config::Config,
    db::{Db, Replica},
    destinations::{Destination, TestResult},
    entries::Intake,
    exports::Exports,
    retry,
    storage::Directory,
    text,
};

pub struct Engine {
    pub db: Db,
    pub config: Config,
    pub intake: Intake,
    pub bridges: Vec<Bridge>,
    pub exports: Exports,
    pub alerts: Alerts,
    pub replica: Option<Replica>,
    /// By folded source name.
    pub(crate) destinations: BTreeMap<String, Arc<dyn Destination>>,
}

impl Engine {
    /// Connects to nothing new but the replica: databases, stores and destinations are reached when they are first used.
    pub async fn new(db: Db, config: Config, data_dir: &Path) -> Result<Self> {
        let within = |table: &str, name: &str, error: Error| Error::Invalid(format!("[{table}.{name}]: {error}"));
        let (mut databases, mut stores, mut destinations) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        for (name, settings) in &config.databases {
            databases.insert(name.clone(), settings.pool().map_err(|error| within("databases", name, error))?);
        }
        for (name, settings) in &config.stores {
            stores.insert(
                name.clone(),
                settings.open(&config.base).await.map_err(|error| within("stores", name, error))?,
            );
        }
        let bridge = |(name, settings): (&String, _)| {
            Bridge::new(db.clone(), name, settings, &databases, &config.base)
                .map_err(|error| within("bridges", name, error))
        };
        let bridges = config.bridges.iter().map(bridge).collect::<Result<_>>()?;
        for (name, source) in &config.sources {
            let opened =
                source.destination.as_ref().map(|settings| settings.open(&databases, &config.base)).transpose();
            let opened = opened.map_err(|error| within("sources", name, error))?.flatten();
            destinations.extend(opened.map(|destination| (text::fold(name), destination)));
        }
        let exports = Exports {
            db: db.clone(),
            settings: config.exports.clone(),
            recipes: config.all_recipes(),
            schedules: config.schedules.clone(),
            databases,
            stores,
            default_store: Arc::new(Directory::new(data_dir.join("packages"))),
            spool: data_dir.join("spool"),
        };
        let alerts = Alerts::new(
            db.clone(),
            &config.alerts,
            &config.notifiers,
            config.bridges.keys().cloned().collect(),
            config.public_url.as_ref(),
            &config.base,
        )?;
        let replica = config.replica.as_ref().map(|settings| Replica::watch(&db, settings)).transpose();
        let replica = replica.map_err(|error| Error::Invalid(format!("[replica]: {error}")))?;
        Ok(Self { intake: Intake::new(db.clone()), db, config, bridges, exports, alerts, replica, destinations })
    }

    /// The destination that this process sends the source's entries to.
    pub fn destination(&self, source: &str) -> Result<Arc<dyn Destination>> {
        let found = self.destinations.get(&text::fold(source)).cloned();
        found.ok_or_else(|| Error::Conflict(format!("{source} has no destination that Restante sends to")))
    }

    pub async fn test_delivery(&self, actor: &Actor, source: &str) -> Result<TestResult> {
        let destination = self.destination(source).ok();
        retry::test_delivery(&self.db, actor, source, destination).await
    }
}
