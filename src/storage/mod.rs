//! Where packages are kept and where a recipe's files come from: S3, or a directory.

mod directory;
mod s3;
mod s3_upload;

use std::{ops::Range, path::PathBuf, sync::Arc};

use bytes::Bytes;
pub use directory::Directory;
use futures::stream::BoxStream;
pub use s3::S3Settings;
use serde::Deserialize;

use crate::Result;

pub type Chunks = BoxStream<'static, std::io::Result<Bytes>>;

/// The part of an object that was asked for.
pub struct Object {
    pub length: u64,
    pub chunks: Chunks,
}

#[async_trait::async_trait]
pub trait Store: Send + Sync {
    /// Names the place where the bytes really are. It survives a rename in the configuration, and no other
    /// place has it, so an object that is absent here is not merely somewhere else.
    async fn location(&self) -> Result<String>;

    /// Whether `location` would give it a new name, because it has never been written to.
    async fn is_new(&self) -> bool {
        false
    }

    /// Whether `location` is this store's. Unlike `location`, it never writes.
    async fn is_at(&self, location: &str) -> bool {
        self.location().await.is_ok_and(|own| own == location)
    }

    /// Fails with `Error::NotFound` if there is no such object.
    async fn read(&self, key: &str, range: Option<Range<u64>>) -> Result<Object>;

    /// The object appears only if `chunks` ends without an error. After a failure, call `destroy`.
    async fn write(&self, key: &str, chunks: Chunks) -> Result<()>;

    /// Removes the object, its versions and any unfinished upload, and succeeds only on seeing them gone.
    async fn destroy(&self, key: &str) -> Result<()>;

    /// Checks that the store can be reached, without changing it.
    async fn reach(&self) -> Result<()>;
}

/// A `[stores.NAME]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase", deny_unknown_fields)]
pub enum StoreSettings {
    S3(Box<S3Settings>),
    Directory { path: PathBuf },
}

impl StoreSettings {
    /// A relative path is taken from `base`.
    pub async fn open(&self, base: &std::path::Path) -> Result<Arc<dyn Store>> {
        Ok(match self {
            Self::S3(settings) => Arc::new(s3::Bucket::new(settings, base).await?),
            Self::Directory { path } => Arc::new(Directory::new(base.join(path))),
        })
    }
}
