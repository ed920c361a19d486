//! Fetches a group's files from their store, several at a time, each into a piece.

use std::{
    fs::File,
    io::{BufRead, BufReader, Write},
    path::Path,
};

use bytes::Bytes;
use futures::{Stream, TryStreamExt};
use tokio::{
    sync::{Semaphore, SemaphorePermit, mpsc},
    task::spawn_blocking,
};

use super::{
    names::Names,
    piece::{IN_MEMORY, Packing, Piece, PieceWriter, spool_failed},
};
use crate::{Error, Result, storage::Store};

const AT_ONCE: usize = 16;

/// How many files too large for memory may be in the spool at once.
pub(super) const LARGE_AT_ONCE: usize = 3;

pub(super) enum Fetched<'a> {
    /// With its turn in the spool, if it is large.
    File(Box<Piece>, Option<SemaphorePermit<'a>>),
    /// With the name that it would have had.
    Missing(String),
}

pub(super) struct Group<'a> {
    pub name: &'a str,
    pub store: &'a dyn Store,
    pub allow_missing: bool,
    pub spool: &'a Path,
    pub large: &'a Semaphore,
}

impl<'a> Group<'a> {
    pub fn fetch_all(&'a self, list: File) -> impl Stream<Item = Result<Fetched<'a>>> {
        let mut names = Names::default();
        let wanted = BufReader::new(list).lines().map(move |line| {
            let (key, name): (String, String) = serde_json::from_str(&line?)?;
            Ok((key, format!("data/files/{}/{}", self.name, names.assign(&name))))
        });
        futures::stream::iter(wanted).map_ok(|(key, path)| self.fetch(key, path)).try_buffer_unordered(AT_ONCE)
    }

    async fn fetch(&self, key: String, path: String) -> Result<Fetched<'a>> {
        let failed = |error: &dyn std::fmt::Display| {
            Error::Unavailable(format!("the file `{key}` of `{}` could not be read: {error}", self.name))
        };
        let mut turn = None;
        let mut object = loop {
            let object = match self.store.read(&key, None).await {
                Ok(object) => object,
                Err(Error::NotFound(_)) if self.allow_missing => return Ok(Fetched::Missing(path)),
                Err(Error::NotFound(_)) => return Err(failed(&"it is not in its store")),
                Err(error) => return Err(failed(&error)),
            };
            turn = turn.or_else(|| self.large.try_acquire().ok().filter(|_| object.length > IN_MEMORY as u64));
            if object.length <= IN_MEMORY as u64 || turn.is_some() {
                break object;
            }
            // A response left unread would time out, so it is asked for again when its turn comes.
            drop(object);
            turn = self.large.acquire().await.ok();
        };

        if turn.is_none() {
            // Read first, so that no thread is held while the store answers.
            let whole: Vec<Bytes> = object.chunks.try_collect().await.map_err(|error| failed(&error))?;
            object.chunks = Box::pin(futures::stream::iter([Ok(whole.concat().into())]));
        }
        let (sender, chunks) = mpsc::channel(2);
        let (spool, length) = (self.spool.to_owned(), object.length);
        let writer = spawn_blocking(move || write(&spool, path, length, chunks));
        while let Some(chunk) = object.chunks.try_next().await.map_err(|error| failed(&error))? {
            if sender.send(chunk).await.is_err() {
                break;
            }
        }
        drop(sender);
        let piece = writer.await?.map_err(spool_failed)?;
        if piece.bytes != length {
            return Err(failed(&format!("it ended after {} of its {length} bytes", piece.bytes)));
        }
        Ok(Fetched::File(Box::new(piece), turn))
    }
}

fn write(spool: &Path, path: String, length: u64, mut chunks: mpsc::Receiver<Bytes>) -> std::io::Result<Piece> {
    let mut chunks = std::iter::from_fn(|| chunks.blocking_recv());
    let mut start = Vec::new();
    while start.len() < 16 << 10
        && let Some(chunk) = chunks.next()
    {
        start.extend_from_slice(&chunk);
    }
    let packing = if is_compressible(&start) { Packing::Quick } else { Packing::Stored };
    let mut piece = PieceWriter::new(spool, path, Some(length), packing)?;
    piece.write_all(&start)?;
    chunks.try_for_each(|chunk| piece.write_all(&chunk))?;
    piece.finish()
}

/// Pictures, archives and most PDFs use all byte values about equally, and deflating them only takes time.
fn is_compressible(start: &[u8]) -> bool {
    let (sample, mut counts) = (&start[..start.len().min(32 << 10)], [0_u32; 256]);
    sample.iter().for_each(|byte| counts[usize::from(*byte)] += 1);
    let shares = counts.into_iter().filter(|count| *count > 0).map(|count| f64::from(count) / sample.len() as f64);
    sample.len() > 100 && shares.map(|share| -share * share.log2()).sum::<f64>() < 7.5
}
