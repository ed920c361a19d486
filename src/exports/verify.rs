//! Checks a package against its manifests, with no server.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, BufReader, Read, Seek},
};

use sha2::{Digest, Sha256};
use zip::ZipArchive;

use super::bag::{MANIFEST, TAG_MANIFEST};
use crate::{Error, Result};

#[derive(Debug)]
pub struct Verified {
    /// The files under `data/`, and their size.
    pub files: u64,
    pub bytes: u64,
    /// Of the whole ZIP, to compare with the export's record.
    pub sha256: String,
}

/// Fails, naming the file, if any is missing, altered or not listed.
pub fn verify(mut package: impl Read + Seek) -> Result<Verified> {
    let (sha256, _) = hash(&mut package)?;
    let mut zip =
        ZipArchive::new(package).map_err(|error| Error::Invalid(format!("this is not a whole ZIP file: {error}")))?;
    let damaged = |name: &str, how: &dyn std::fmt::Display| Error::Invalid(format!("{name}: {how}"));
    let mut listed = BTreeMap::new();
    for manifest in [TAG_MANIFEST, MANIFEST] {
        let text = io::read_to_string(zip.by_name(manifest).map_err(|error| damaged(manifest, &error))?);
        for line in text.map_err(|error| damaged(manifest, &error))?.lines() {
            let (sha256, name) =
                line.split_once("  ").ok_or_else(|| damaged(manifest, &"a line is not a checksum and a name"))?;
            listed.insert(name.to_owned(), sha256.to_owned());
        }
    }
    let mut verified = Verified { files: 0, bytes: 0, sha256 };
    for index in 0..zip.len() {
        let file = zip.by_index(index).map_err(|error| damaged(&format!("file {}", index + 1), &error))?;
        let name = String::from_utf8_lossy(file.name_raw()).into_owned();
        if name == TAG_MANIFEST || file.is_dir() {
            continue;
        }
        let expected = listed.remove(&name).ok_or_else(|| damaged(&name, &"it is not in the manifest"))?;
        let (sha256, bytes) = hash(file).map_err(|error| damaged(&name, &error))?;
        if sha256 != expected {
            return Err(damaged(&name, &"its SHA-256 is not the manifest's"));
        }
        if name.starts_with("data/") {
            (verified.files, verified.bytes) = (verified.files + 1, verified.bytes + bytes);
        }
    }
    listed
        .first_key_value()
        .map_or(Ok(verified), |(name, _)| Err(damaged(name, &"it is in the manifest but not in the package")))
}

fn hash(input: impl Read) -> io::Result<(String, u64)> {
    let (mut input, mut hash, mut bytes) = (BufReader::with_capacity(64 << 10, input), Sha256::new(), 0);
    while let chunk @ [_, ..] = input.fill_buf()? {
        hash.update(chunk);
        let length = chunk.len();
        input.consume(length);
        bytes += length as u64;
    }
    Ok((hex::encode(hash.finalize()), bytes))
}
