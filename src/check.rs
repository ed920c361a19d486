//! Tries a configuration against the real things.

use crate::{Engine, Error, Result, error::describe_sql, sources};

/// What checking one part of the configuration found: an error, or any warnings.
pub struct Finding {
    pub what: String,
    pub outcome: Result<Vec<String>>,
}

impl Engine {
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
