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
mod range;
mod recipe;
mod record;
mod request;
mod rescue;
mod row;
mod schedule;
mod snapshot;
mod spreadsheet;
mod tables;
mod verify;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::Arc,
};

pub use download::Package;
pub use links::Link;
pub use names::Names;
pub use range::Wanted;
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
    /// The store of this name, or else the default one, and its location. A directory that should hold packages and
    /// is empty is most likely a lost mount, and writing there would hide that.
    pub(crate) async fn store_for_writing(&self, name: Option<&String>) -> Result<(&Arc<dyn Store>, String)> {
        let Some(name) = name else { return Ok((&self.default_store, self.default_store.location().await?)) };
        let store = self.stores.get(name);
        let store =
            store.ok_or_else(|| Error::Invalid(format!("the store `{name}` is no longer in the configuration")))?;
        let held = sqlx::query("select from restante.export where state = 'READY' and store = $1 limit 1").bind(name);
        if store.is_new().await && held.fetch_optional(self.db.pool()).await?.is_some() {
            return Err(Error::Unavailable(format!(
                "the directory of the store `{name}` lacks the packages that were written to it. Is it mounted? To use a \
                 new directory, give the store a new name"
            )));
        }
        Ok((store, store.location().await?))
    }

    /// The names of the stores that packages go to, with nothing for the default one.
    pub(crate) fn written_stores(&self) -> BTreeSet<Option<&String>> {
        let own = self.schedules.values().filter_map(|schedule| schedule.store.as_ref());
        own.map(Some).chain([self.settings.store.as_ref()]).collect()
    }

    /// The very store that an object was written to, whatever it is called now.
    async fn store_at(&self, location: &str) -> Result<&Arc<dyn Store>> {
        for store in [&self.default_store].into_iter().chain(self.stores.values()) {
            if store.is_at(location).await {
                return Ok(store);
            }
        }
        Err(Error::Unavailable(format!(
            "the store that holds this package ({location}) is not among this server's: it was removed from the configuration, \
             or is a directory that is not mounted here"
        )))
    }
}

fn missing(id: ExportId) -> Error {
    Error::NotFound(format!("export {id}"))
}
