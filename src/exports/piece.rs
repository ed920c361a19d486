//! One file of a package, hashed and compressed on its own so that several can be at once.

use std::{
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

use chrono::{Datelike, Timelike};
use sha2::{Digest, Sha256};
use tempfile::SpooledTempFile;
use zip::{CompressionMethod, ZipArchive, ZipWriter, write::SimpleFileOptions};

/// A piece stays in memory up to this size. Beyond it, it moves to a file that has no name, so that not even a
/// crash leaves it behind.
pub(super) const IN_MEMORY: usize = 1 << 20;

#[derive(Clone, Copy)]
pub(super) enum Packing {
    Stored,
    Quick,
    /// For text whose repeats are far apart, which the quick search misses.
    Thorough,
}

/// Short of 4 GiB by more than deflating can add.
const LARGE: u64 = 4_000_000_000;

pub(super) struct Piece {
    pub path: String,
    pub bytes: u64,
    pub sha256: String,
    /// A ZIP of this one file.
    pub archive: ZipArchive<SpooledTempFile>,
}

pub(super) struct PieceWriter {
    path: String,
    bytes: u64,
    hash: Sha256,
    zip: ZipWriter<BufWriter<SpooledTempFile>>,
    /// Set if the size was not known, so that the header has ZIP64 fields in case.
    respool: Option<PathBuf>,
}

impl PieceWriter {
    pub fn new(spool: &Path, path: String, size: Option<u64>, packing: Packing) -> io::Result<Self> {
        let now = chrono::Utc::now();
        let now = zip::DateTime::from_date_and_time(
            now.year() as u16,
            now.month() as u8,
            now.day() as u8,
            now.hour() as u8,
            now.minute() as u8,
            0,
        );
        let (method, level) = match packing {
            Packing::Stored => (CompressionMethod::Stored, None),
            Packing::Quick => (CompressionMethod::Deflated, Some(4)),
            Packing::Thorough => (CompressionMethod::Deflated, Some(6)),
        };
        let options = SimpleFileOptions::default()
            .compression_method(method)
            .compression_level(level)
            .last_modified_time(now.unwrap_or_default())
            .unix_permissions(0o644)
            .large_file(size.is_none_or(|size| size > LARGE));
        let mut zip = ZipWriter::new(BufWriter::with_capacity(64 << 10, SpooledTempFile::new_in(IN_MEMORY, spool)));
        zip.start_file(&path, options)?;
        Ok(Self { path, bytes: 0, hash: Sha256::new(), zip, respool: size.is_none().then(|| spool.into()) })
    }

    pub fn finish(self) -> io::Result<Piece> {
        let mut archive = ZipArchive::new(self.zip.finish()?.into_inner()?)?;
        if let Some(spool) = self.respool.filter(|_| self.bytes <= LARGE) {
            // Copying writes a new header, without the ZIP64 fields that old tools stumble on.
            let mut plain =
                ZipWriter::new(BufWriter::with_capacity(64 << 10, SpooledTempFile::new_in(IN_MEMORY, spool)));
            plain.raw_copy_file(archive.by_index_raw(0)?)?;
            archive = ZipArchive::new(plain.finish()?.into_inner()?)?;
        }
        Ok(Piece { path: self.path, bytes: self.bytes, sha256: hex::encode(self.hash.finalize()), archive })
    }
}

impl Write for PieceWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.zip.write_all(bytes)?;
        self.hash.update(bytes);
        self.bytes += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Piece {
    pub fn of_text(spool: &Path, path: &str, text: &str) -> io::Result<Self> {
        let mut writer = PieceWriter::new(spool, path.into(), Some(text.len() as u64), Packing::Quick)?;
        writer.write_all(text.as_bytes())?;
        writer.finish()
    }
}

pub(super) fn spool_failed(error: io::Error) -> crate::Error {
    crate::Error::Unavailable(format!("the server could not write its working files: {error}"))
}
