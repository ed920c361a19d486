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
    error::describe_sql,
    exports::Exports,
    retry, sources,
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
    destinations: BTreeMap<String, Arc<dyn Destination>>,
}

/// What checking one part of the configuration found: an error, or any warnings.
pub struct Finding {
    pub what: String,
    pub outcome: Result<Vec<String>>,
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

    /// Tries every database, store, destination and recipe.
    pub async fn check(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        let mut found =
            |what: String, outcome: Result<()>| findings.push(Finding { what, outcome: outcome.map(|()| Vec::new()) });
        for (name, pool) in &self.exports.databases {
            let connected = sqlx::ConnectOptions::connect(&*pool.connect_options()).await;
            found(
                format!("database {name}"),
                connected.map(drop).map_err(|error| Error::Unavailable(describe_sql(&error))),
            );
        }
        for name in self.exports.written_stores() {
            let what = name.map_or("the data directory".into(), |name| format!("store {name}"));
            found(format!("{what}, for packages"), self.exports.check_store(name).await);
        }
        for (name, store) in &self.exports.stores {
            found(format!("store {name}"), store.reach().await);
        }
        for (name, destination) in &self.destinations {
            found(format!("destination of {name}"), destination.check().await);
        }
        for bridge in &self.bridges {
            found(format!("bridge {}", bridge.name), bridge.check().await);
        }
        for (name, outcome) in self.alerts.check_notifiers().await {
            found(format!("notifier {name}"), outcome);
        }
        if let Some(replica) = &self.replica {
            found("the replica".into(), replica.check().await);
        }
        for (name, recipe) in &self.config.recipes {
            findings.push(Finding { what: format!("recipe {name}"), outcome: self.exports.check_recipe(recipe).await });
        }
        let known = sources::by_id(self.db.orm()).await.unwrap_or_default().into_values().map(|source| source.name);
        let strays = self.alerts.unknown_sources(&known.chain(self.config.sources.keys().cloned()).collect::<Vec<_>>());
        findings.push(Finding { what: "alerts".into(), outcome: Ok(strays) });
        findings
    }
}
