//! The configuration file: each module's own settings, put together and checked against one another.

mod read;
mod server;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use serde::Deserialize;
pub use server::{ServerSettings, TlsSettings};
use url::Url;

use crate::{
    Error, Result,
    accounts::logins::SessionSettings,
    actor::Permission,
    alerts::{self, NotifierSettings, RuleSettings},
    bridges::BridgeSettings,
    db::{DatabaseSettings, ReplicaSettings},
    entries::retention::Retention,
    exports::{ExportSettings, Recipe, Schedule},
    sources::SourceSettings,
    storage::StoreSettings,
    text,
};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Where people reach the dashboard, which may be under a path.
    pub public_url: Option<Url>,
    pub server: ServerSettings,
    pub sessions: SessionSettings,
    pub replica: Option<ReplicaSettings>,
    pub retention: Retention,
    pub sources: BTreeMap<String, SourceSettings>,
    pub bridges: BTreeMap<String, BridgeSettings>,
    pub databases: BTreeMap<String, DatabaseSettings>,
    pub stores: BTreeMap<String, StoreSettings>,
    pub exports: ExportSettings,
    pub recipes: BTreeMap<String, Recipe>,
    pub schedules: BTreeMap<String, Schedule>,
    pub alerts: BTreeMap<String, RuleSettings>,
    pub notifiers: BTreeMap<String, NotifierSettings>,
    /// The file's directory, from which relative paths are taken.
    #[serde(skip)]
    pub base: PathBuf,
}

impl Config {
    pub fn load(path: &Path) -> Result<Self> {
        let in_file = |error: &dyn std::fmt::Display| Error::Invalid(format!("{}: {error}", path.display()));
        let config = Self::parse(&std::fs::read_to_string(path).map_err(|error| in_file(&error))?)
            .map_err(|error| in_file(&error))?;
        Ok(Self { base: std::path::absolute(path)?.parent().map(Path::to_owned).unwrap_or_default(), ..config })
    }

    pub fn parse(text: &str) -> Result<Self> {
        let mut config: Self = read::from_toml(text, |name| std::env::var(name).ok())?;
        config.lead_back_over_bridges()?;
        config.validate().map_err(Error::Invalid)?;
        Ok(config)
    }

    /// A bridge's source replays to the bridge's broker, unless it has a destination of its own.
    fn lead_back_over_bridges(&mut self) -> Result<()> {
        let mut given = BTreeSet::new();
        for (name, bridge) in &self.bridges {
            let refuse = |why: &dyn std::fmt::Display| Error::Invalid(format!("[bridges.{name}]: {why}"));
            let Some((source, way_back)) = bridge.way_back().map_err(|error| refuse(&error))? else { continue };
            let source =
                self.sources.keys().find(|known| text::fold(known) == text::fold(&source)).cloned().unwrap_or(source);
            let destination = &mut self.sources.entry(source.clone()).or_default().destination;
            if destination.is_none() {
                given.insert(source);
                *destination = Some(way_back);
            } else if given.contains(&source) && *destination != Some(way_back) {
                return Err(refuse(&format!(
                    "another bridge of `{source}` has another broker or origin; give each a source of its own"
                )));
            }
        }
        Ok(())
    }

    fn validate(&self) -> Result<(), String> {
        let is_plain =
            |url: &Url| matches!(url.scheme(), "http" | "https") && url.query().is_none() && url.username().is_empty();
        require(self.public_url.as_ref().is_none_or(is_plain), || {
            "public_url must be like https://ops.example.com/dlq".into()
        })?;
        require(!self.exports.ttl.0.is_zero(), || "exports.ttl must be above 0s".into())?;
        require(self.sessions.idle.min(self.sessions.lifetime).0.as_secs() >= 300, || {
            "sessions.idle and sessions.lifetime must be 5m or more".into()
        })?;
        let is_http = self.public_url.as_ref().is_some_and(|url| url.scheme() == "http");
        require(self.server.tls.is_none() || !is_http, || "with server.tls, public_url must begin with https".into())?;
        let store = |name: &String, place: &str| {
            require(self.stores.contains_key(name), || format!("{place}: there is no [stores.{name}]"))
        };
        self.exports.store.iter().try_for_each(|name| store(name, "exports.store"))?;

        let mut folded = BTreeSet::new();
        for (name, source) in &self.sources {
            text::name("the name", name).and(source.policy()).map_err(|error| format!("[sources.{name}]: {error}"))?;
            require(folded.insert(text::fold(name)), || format!("[sources.{name}] is there twice; names ignore case"))?;
        }
        let mut taken = BTreeSet::from(Recipe::built_in().map(|(name, _)| name));
        for (name, recipe) in &self.recipes {
            let place = format!("[recipes.{name}]");
            require(taken.insert(name.to_lowercase()), || format!("{place}: that name is taken"))?;
            require(recipe.roles.iter().all(|role| Permission::UseExports.is_held_by(*role)), || {
                format!("{place}: `roles` takes staff, operator, auditor and admin")
            })?;
            let database = recipe.database.as_ref().ok_or_else(|| format!("{place}: `database` is missing"))?;
            require(self.databases.contains_key(database), || format!("{place}: there is no [databases.{database}]"))?;
            require(!recipe.tables.is_empty() || !recipe.files.is_empty(), || {
                format!("{place}: it needs `tables` or `files`")
            })?;
            if let Some(query) = recipe.unparameterised() {
                return Err(format!(
                    "{place}: `{query}` uses no parameter, so every package would get all of it; \
                     if that is meant, list it in `shared`"
                ));
            }
            recipe.files.values().try_for_each(|group| store(&group.store, &place))?;
            let params = recipe.params.iter().map(|param| &param.name);
            for names in [vec![name], recipe.tables.keys().collect(), recipe.files.keys().collect(), params.collect()] {
                file_names(&names).map_err(|error| format!("{place}: {error}"))?;
            }
        }

        let recipes = self.all_recipes();
        for (name, schedule) in &self.schedules {
            let place = format!("[schedules.{name}]");
            file_names(&[name]).map_err(|error| format!("{place}: {error}"))?;
            schedule.validate(&recipes).map_err(|error| format!("{place}: {error}"))?;
            schedule.store.iter().try_for_each(|name| store(name, &place))?;
        }
        for (name, recipe) in self.alerts.iter().filter_map(|(name, rule)| Some((name, rule.recipe.as_ref()?))) {
            require(recipes.contains_key(recipe), || format!("[alerts.{name}]: there is no [recipes.{recipe}]"))?;
        }
        alerts::rules(&self.alerts, &self.notifiers).map(drop).map_err(|error| error.to_string())
    }

    pub(crate) fn all_recipes(&self) -> BTreeMap<String, Recipe> {
        self.recipes.clone().into_iter().chain(Recipe::built_in()).collect()
    }
}

fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise()) }
}

/// These names become parts of file names and URLs.
fn file_names(names: &[&String]) -> Result<(), String> {
    let mut seen = BTreeSet::new();
    names.iter().try_for_each(|name| {
        let is_plain =
            (1..=60).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        require(is_plain, || format!("`{name}` must be up to 60 letters, digits, `_` and `-`"))?;
        require(seen.insert(name.to_lowercase()), || format!("`{name}` is there twice; names ignore case"))
    })
}
