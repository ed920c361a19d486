//! Exports: one request for a package, its building, its downloads, its destruction, and its record for ever after.

mod archive;
mod bag;
mod build;
mod check;
mod download;
mod expire;
pub mod figures;
mod files;
mod links;
mod names;
mod package;
mod piece;
mod recipe;
mod record;
mod request;
mod row;
mod schedule;
mod snapshot;
mod spreadsheet;
mod tables;
mod verify;

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

pub use download::Package;
pub use links::Link;
pub use recipe::{Param, ParamCard, ParamType, Params, Recipe, RecipeCard};
pub use record::{Content, Contents, Delivery, Download, Export, ExportQuery, Progress, Requester};
pub use request::{Choice, ExportRequest};
pub use schedule::{Schedule, ScheduleState};
use serde::Deserialize;
use sqlx::PgPool;
pub use verify::{Verified, verify};

use crate::{Error, Result, Span, db::Db, storage::Store};

id_type!(ExportId);

word_enum!(
    #[derive(sea_orm::DeriveValueType)]
    #[sea_orm(value_type = "String")]
    #[schema(as = ExportState)]
    State { Pending = "PENDING", Running = "RUNNING", Ready = "READY", Expired = "EXPIRED", Failed = "FAILED" }
);

word_enum!(Format { Jsonl = "jsonl", Csv = "csv" });

/// The `[exports]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ExportSettings {
    pub store: Option<String>,
    pub ttl: Span,
}

impl Default for ExportSettings {
    fn default() -> Self {
        Self { store: None, ttl: Span::days(7) }
    }
}

pub struct Exports {
    pub(crate) db: Db,
    pub(crate) settings: ExportSettings,
    /// The built-in ones too.
    pub(crate) recipes: BTreeMap<String, Recipe>,
    pub(crate) schedules: BTreeMap<String, Schedule>,
    pub(crate) databases: BTreeMap<String, PgPool>,
    pub(crate) stores: BTreeMap<String, Arc<dyn Store>>,
    /// The directory under the data directory.
    pub(crate) default_store: Arc<dyn Store>,
    pub(crate) spool: PathBuf,
}

impl Exports {
    /// Where new packages go.
    fn store(&self) -> &Arc<dyn Store> {
        self.settings.store.as_ref().map_or(&self.default_store, |name| &self.stores[name])
    }

    /// Whether packages go to the store of this name. Any other name stands for the default one.
    pub(crate) fn is_written_to(&self, name: &str) -> bool {
        let mut targets = self.schedules.values().map(|schedule| &schedule.store).chain([&self.settings.store]);
        !self.stores.contains_key(name) || targets.any(|store| store.as_deref() == Some(name))
    }

    /// The very store that an object was written to, whatever it is called now.
    async fn store_at(&self, location: &str) -> Result<&Arc<dyn Store>> {
        for store in [self.store(), &self.default_store].into_iter().chain(self.stores.values()) {
            if store.is_at(location).await {
                return Ok(store);
            }
        }
        Err(Error::Unavailable(format!(
            "the store that holds this package ({location}) is not in this server's configuration"
        )))
    }
}

fn missing(id: ExportId) -> Error {
    Error::NotFound(format!("export {id}"))
}
