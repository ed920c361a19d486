//! One file of a package, hashed and compressed on its own so that several can be at once.

use std::{
    io::{self, BufWriter, Write},
    path::Path,
};

use chrono::{Datelike, Timelike};
use sha2::{Digest, Sha256};
use tempfile::SpooledTempFile;
use zip::{CompressionMethod, ZipArchive, ZipWriter, write::SimpleFileOptions};

/// A piece stays in memory up to this size. Beyond it, it moves to a file that has no name, so that not even a
/// crash leaves it behind.
pub(super) const IN_MEMORY: usize = 1 << 20;

const DEFLATE_LEVEL: i64 = 4;

pub(super) struct Piece {
    pub path: String,
    pub bytes: u64,
    pub sha256: String,
    /// A ZIP of this one file.
    pub archive: ZipArchive<SpooledTempFile>,
    /// Whether its header has ZIP64 fields only because its size was not known.
    pub was_unsized: bool,
}

pub(super) struct PieceWriter {
    path: String,
    bytes: u64,
    hash: Sha256,
    zip: ZipWriter<BufWriter<SpooledTempFile>>,
    was_unsized: bool,
}

impl PieceWriter {
    pub fn new(spool: &Path, path: String, size: Option<u64>, compress: bool) -> io::Result<Self> {
        let now = chrono::Utc::now();
        let now = zip::DateTime::from_date_and_time(
            now.year() as u16,
            now.month() as u8,
            now.day() as u8,
            now.hour() as u8,
            now.minute() as u8,
            0,
        );
        let options = SimpleFileOptions::default()
            .compression_method(if compress { CompressionMethod::Deflated } else { CompressionMethod::Stored })
            .compression_level(compress.then_some(DEFLATE_LEVEL))
            .last_modified_time(now.unwrap_or_default())
            .unix_permissions(0o644)
            .large_file(size.is_none_or(|size| size > 4_000_000_000));
        let mut zip = ZipWriter::new(BufWriter::with_capacity(64 << 10, SpooledTempFile::new_in(IN_MEMORY, spool)));
        zip.start_file(&path, options)?;
        Ok(Self { path, bytes: 0, hash: Sha256::new(), zip, was_unsized: size.is_none() })
    }

    pub fn finish(self) -> io::Result<Piece> {
        let archive = ZipArchive::new(self.zip.finish()?.into_inner()?)?;
        Ok(Piece {
            path: self.path,
            bytes: self.bytes,
            sha256: hex::encode(self.hash.finalize()),
            archive,
            was_unsized: self.was_unsized,
        })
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
        let mut writer = PieceWriter::new(spool, path.into(), Some(text.len() as u64), true)?;
        writer.write_all(text.as_bytes())?;
        writer.finish()
    }
}

pub(super) fn spool_failed(error: io::Error) -> crate::Error {
    crate::Error::Unavailable(format!("the server could not write its working files: {error}"))
}
