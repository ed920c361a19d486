//! Writes a package: pieces are joined into one ZIP, which is hashed on its way to the store.

use std::{
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use sha2::{Digest, Sha256};
use tokio::sync::{Semaphore, mpsc};
use tokio_util::sync::CancellationToken;

use super::{
    Content, Contents, Exports, Format, Recipe,
    archive::Archive,
    bag::{self, Bag},
    files::{Fetched, Group, LARGE_AT_ONCE},
    piece::{Piece, spool_failed},
    row::export,
    snapshot::Snapshot,
};
use crate::{
    Error, Result,
    storage::{Chunks, Store},
};

/// One try at building an export.
pub(super) struct Job {
    pub export: export::Model,
    pub recipe: Recipe,
    pub formats: Vec<Format>,
    pub spool: PathBuf,
    pub progress: Arc<Counters>,
    pub cancel: CancellationToken,
}

#[derive(Default)]
pub(super) struct Counters {
    rows: AtomicI64,
    files: AtomicI64,
    bytes: AtomicI64,
}

impl Counters {
    pub fn add_rows(&self, rows: u64) {
        self.rows.fetch_add(rows as i64, Relaxed);
    }

    /// Rows read, files fetched, and bytes of the ZIP written.
    pub fn read(&self) -> [i64; 3] {
        [&self.rows, &self.files, &self.bytes].map(|counter| counter.load(Relaxed))
    }
}

pub(super) struct Written {
    pub contents: Contents,
    pub size: i64,
    pub sha256: String,
}

/// On both channels the end is said, with `None`. One that merely closes has failed, and completes nothing.
type Pieces = mpsc::Sender<Option<Piece>>;

pub(super) fn stopped() -> Error {
    Error::Conflict("the build was stopped".into())
}

impl Exports {
    /// If either half fails, the other stops. Returns only when the store has nothing in flight.
    pub(super) async fn write_package(
        &self,
        job: &Job,
        snapshot: Snapshot,
        store: &dyn Store,
        key: &str,
    ) -> Result<Written> {
        let ((pieces, to_join), (chunks, to_store)) = (mpsc::channel(2), mpsc::channel(4));
        let sink = Sink { chunks, hash: Sha256::new(), progress: job.progress.clone(), cancel: job.cancel.clone() };
        let gather = async move {
            tokio::select! {
                biased;
                contents = self.gather(job, snapshot, &pieces) => contents,
                () = pieces.closed() => Ok(None),
                () = job.cancel.cancelled() => Err(stopped()),
            }
        };
        let spool = job.spool.clone();
        let join = tokio::task::spawn_blocking(move || join(to_join, sink, &spool));
        let (contents, sha256, stored) = tokio::join!(gather, join, store.write(key, until_the_end(to_store)));
        let contents = contents?;
        match (contents, sha256?, stored) {
            (Some(contents), Ok(sha256), Ok(())) => {
                Ok(Written { contents, sha256, size: job.progress.bytes.load(Relaxed) })
            }
            (_, Err(error), _) if error.kind() != io::ErrorKind::BrokenPipe => Err(spool_failed(error)),
            (_, _, Err(error)) => Err(Error::Unavailable(format!("storing the package failed: {error}"))),
            _ => Err(stopped()),
        }
    }

    /// Sends every piece. Returns nothing if they stopped being taken.
    async fn gather(&self, job: &Job, snapshot: Snapshot, pieces: &Pieces) -> Result<Option<Contents>> {
        let mut bag = Bag::new(&job.spool, bag::MANIFEST).map_err(spool_failed)?;
        let (mut contents, mut missing) = (Contents::default(), Vec::new());
        let send = async |piece| pieces.send(piece).await.is_ok();
        for (piece, count) in snapshot.tables {
            contents.items.push(Content { path: piece.path.replacen("data/", "", 1), count, bytes: piece.bytes });
            bag.list(&piece).map_err(spool_failed)?;
            if !send(Some(piece)).await {
                return Ok(None);
            }
        }
        let large = Semaphore::new(LARGE_AT_ONCE);
        for (name, list) in snapshot.file_lists {
            let settings = &job.recipe.files[&name];
            let store = self.stores[&settings.store].as_ref();
            let group =
                Group { name: &name, store, allow_missing: settings.allow_missing, spool: &job.spool, large: &large };
            let (mut content, mut files) =
                (Content { path: format!("files/{name}/"), count: 0, bytes: 0 }, group.fetch_all(list).boxed());
            while let Some(fetched) = files.try_next().await? {
                match fetched {
                    Fetched::Missing(path) => missing.push(path.replacen("data/", "", 1)),
                    Fetched::File(piece, _turn) => {
                        (content.count, content.bytes) = (content.count + 1, content.bytes + piece.bytes);
                        job.progress.files.fetch_add(1, Relaxed);
                        bag.list(&piece).map_err(spool_failed)?;
                        if !send(Some(*piece)).await {
                            return Ok(None);
                        }
                    }
                }
            }
            contents.items.push(content);
        }
        // A schedule's run may well find nothing, and must still count as done.
        if job.recipe.subject.is_none()
            && job.export.schedule.is_none()
            && contents.items.iter().all(|item| item.count == 0)
        {
            return Err(Error::Invalid("no row and no file matches, so there is nothing to export".into()));
        }
        missing.sort_unstable();
        let summary = bag::summary(&job.export, snapshot.taken_at, &contents, &missing);
        let summary = Piece::of_text(&job.spool, "data/index.html", &summary).map_err(spool_failed)?;
        bag.list(&summary).map_err(spool_failed)?;
        let tags = bag.tags(&job.spool, &job.export).map_err(spool_failed)?;
        for piece in [summary].into_iter().chain(tags).map(Some).chain([None]) {
            if !send(piece).await {
                return Ok(None);
            }
        }
        contents.missing_count = missing.len() as u64;
        contents.missing = missing.into_iter().take(100).collect();
        Ok(Some(contents))
    }
}

/// Joins the pieces, and returns the SHA-256 of the whole.
fn join(mut pieces: mpsc::Receiver<Option<Piece>>, sink: Sink, spool: &Path) -> io::Result<String> {
    let mut archive = Archive::new(BufWriter::with_capacity(512 << 10, sink), spool)?;
    while let Some(piece) = pieces.blocking_recv().ok_or(io::ErrorKind::BrokenPipe)? {
        archive.append(piece)?;
    }
    let sink = archive.finish()?.into_inner()?;
    sink.send(None)?;
    Ok(hex::encode(sink.hash.finalize()))
}

struct Sink {
    chunks: mpsc::Sender<Option<Bytes>>,
    hash: Sha256,
    progress: Arc<Counters>,
    cancel: CancellationToken,
}

impl Sink {
    fn send(&self, chunk: Option<Bytes>) -> io::Result<()> {
        if self.cancel.is_cancelled() || self.chunks.blocking_send(chunk).is_err() {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        Ok(())
    }
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.send(Some(Bytes::copy_from_slice(bytes)))?;
        self.hash.update(bytes);
        self.progress.bytes.fetch_add(bytes.len() as i64, Relaxed);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn until_the_end(chunks: mpsc::Receiver<Option<Bytes>>) -> Chunks {
    let next = |mut chunks: mpsc::Receiver<Option<Bytes>>| async move {
        let chunk = chunks.recv().await.ok_or_else(|| io::Error::other("the package was not finished"))?;
        Ok(chunk.map(|chunk| (chunk, chunks)))
    };
    futures::stream::try_unfold(chunks, next).fuse().boxed()
}
