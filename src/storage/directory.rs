//! A store in a directory, private to the user that Restante runs as.

use std::{
    io::{self, ErrorKind, SeekFrom, Write},
    ops::Range,
    os::unix::fs::DirBuilderExt,
    path::{Component, Path, PathBuf},
};

use futures::{StreamExt, TryStreamExt};
use tokio::{
    fs,
    io::{AsyncReadExt, AsyncSeekExt, AsyncWriteExt},
};
use tokio_util::io::ReaderStream;

use super::{Chunks, Object, Store};
use crate::{Error, Result};

/// Holds a random name for the directory, which tells it from an empty mount point or another host's.
const MARKER: &str = ".restante-store";

pub struct Directory {
    root: PathBuf,
}

impl Directory {
    pub fn new(root: PathBuf) -> Self {
        Self { root }
    }

    fn failed(&self, error: io::Error) -> Error {
        Error::Unavailable(format!("the directory {} failed: {error}", self.root.display()))
    }

    fn path(&self, key: &str) -> Result<PathBuf> {
        let is_inside =
            Path::new(key).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        if is_inside { Ok(self.root.join(key)) } else { Err(outside(key)) }
    }

    fn partial(&self, key: &str) -> Result<PathBuf> {
        self.path(&format!("{key}.partial"))
    }

    async fn sync(&self) -> io::Result<()> {
        fs::File::open(&self.root).await?.sync_all().await
    }
}

fn outside(key: &str) -> Error {
    Error::Invalid(format!("the key `{key}` leads outside its store"))
}

fn marker(root: &Path) -> io::Result<String> {
    let path = root.join(MARKER);
    if !path.exists() {
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(root)?;
        let mut fresh = tempfile::NamedTempFile::new_in(root)?;
        fresh.write_all(hex::encode(rand::random::<[u8; 16]>()).as_bytes())?;
        fresh.as_file().sync_all()?;
        // Losing the race to another process is as good as winning it.
        drop(fresh.persist_noclobber(&path));
    }
    std::fs::read_to_string(path)
}

#[async_trait::async_trait]
impl Store for Directory {
    async fn location(&self) -> Result<String> {
        let root = self.root.clone();
        let name = tokio::task::spawn_blocking(move || marker(&root)).await?.map_err(|error| self.failed(error))?;
        Ok(format!("directory:{name}"))
    }

    async fn is_new(&self) -> bool {
        !fs::try_exists(self.root.join(MARKER)).await.unwrap_or(true)
    }

    async fn is_at(&self, location: &str) -> bool {
        let name = fs::read_to_string(self.root.join(MARKER)).await;
        name.is_ok_and(|name| location.strip_prefix("directory:") == Some(&name))
    }

    async fn read(&self, key: &str, range: Option<Range<u64>>) -> Result<Object> {
        let root = fs::canonicalize(&self.root).await.map_err(|error| self.failed(error))?;
        let path = fs::canonicalize(self.path(key)?).await.map_err(|error| match error.kind() {
            ErrorKind::NotFound | ErrorKind::NotADirectory => Error::NotFound(format!("the file `{key}`")),
            _ => self.failed(error),
        })?;
        if !path.starts_with(root) {
            return Err(outside(key));
        }
        let metadata = fs::metadata(&path).await.map_err(|error| self.failed(error))?;
        if !metadata.is_file() {
            return Err(Error::NotFound(format!("the file `{key}`")));
        }
        let range = range.unwrap_or(0..metadata.len());
        let mut file = fs::File::open(path).await.map_err(|error| self.failed(error))?;
        file.seek(SeekFrom::Start(range.start)).await?;
        let length = range.end - range.start;
        let chunks = ReaderStream::with_capacity(file.take(length), length.clamp(1, 1 << 20) as usize);
        Ok(Object { length, chunks: chunks.boxed() })
    }

    async fn write(&self, key: &str, mut chunks: Chunks) -> Result<()> {
        let (path, partial) = (self.path(key)?, self.partial(key)?);
        let write = async {
            let mut file = fs::OpenOptions::new().write(true).create_new(true).mode(0o600).open(&partial).await?;
            while let Some(chunk) = chunks.try_next().await? {
                file.write_all(&chunk).await?;
            }
            file.flush().await?;
            file.sync_all().await?;
            fs::rename(&partial, &path).await?;
            self.sync().await
        };
        write.await.map_err(|error| self.failed(error))
    }

    async fn destroy(&self, key: &str) -> Result<()> {
        for path in [self.partial(key)?, self.path(key)?] {
            let removed = fs::remove_file(&path).await;
            if fs::try_exists(&path).await.map_err(|error| self.failed(error))? {
                return Err(self.failed(removed.err().unwrap_or_else(|| io::Error::other("the file came back"))));
            }
        }
        self.sync().await.map_err(|error| self.failed(error))
    }

    async fn reach(&self) -> Result<()> {
        fs::read_dir(&self.root).await.map(drop).map_err(|error| self.failed(error))
    }
}
