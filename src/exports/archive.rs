//! Joins one-file ZIPs into one archive.
//!
//! The `zip` crate can merge archives, but keeps some hundreds of bytes for each file until the end. Here the
//! central directory waits in the spool instead. The layouts are those of APPNOTE.TXT 4.3.12 to 4.3.16.

use std::{
    fs::File,
    io::{self, BufWriter, Read, Seek, Write},
    path::Path,
};

use bytes::BufMut;

use super::piece::Piece;

/// A size or offset from this on is in a ZIP64 field.
const WIDE: u64 = u32::MAX as u64;
const ZIP64_VERSION: u16 = 45;

pub(super) struct Archive<W> {
    output: W,
    written: u64,
    directory: BufWriter<File>,
    entries: u64,
}

impl<W: Write> Archive<W> {
    pub fn new(output: W, spool: &Path) -> io::Result<Self> {
        Ok(Self { output, written: 0, directory: BufWriter::new(tempfile::tempfile_in(spool)?), entries: 0 })
    }

    pub fn append(&mut self, mut piece: Piece) -> io::Result<()> {
        let (length, compressed) =
            (piece.archive.central_directory_start(), piece.archive.by_index_raw(0)?.compressed_size());
        let mut source = piece.archive.into_inner();
        source.rewind()?;
        io::copy(&mut (&mut source).take(length), &mut self.output)?;

        // The piece's own header is right but for where the file now is.
        let (mut header, mut extra) = ([0; 46], Vec::new());
        source.read_exact(&mut header)?;
        for (at, value) in [(24, piece.bytes), (20, compressed), (42, self.written)] {
            header[at..at + 4].copy_from_slice(&(value.min(WIDE) as u32).to_le_bytes());
            if value >= WIDE {
                extra.put_u64_le(value);
            }
        }
        if !extra.is_empty() {
            extra = [&1_u16.to_le_bytes()[..], &(extra.len() as u16).to_le_bytes(), &extra].concat();
            header[6..8].copy_from_slice(&ZIP64_VERSION.to_le_bytes());
        }
        header[30..32].copy_from_slice(&(extra.len() as u16).to_le_bytes());
        self.directory.write_all(&[&header[..], piece.path.as_bytes(), &extra].concat())?;
        (self.written, self.entries) = (self.written + length, self.entries + 1);
        Ok(())
    }

    pub fn finish(self) -> io::Result<W> {
        let Self { mut output, written: start, directory, entries } = self;
        let mut directory = directory.into_inner()?;
        directory.rewind()?;
        let (size, mut end) = (io::copy(&mut directory, &mut output)?, Vec::new());
        if entries >= u16::MAX.into() || start + size >= WIDE {
            end.put_slice(b"PK\x06\x06");
            end.put_u64_le(44);
            [ZIP64_VERSION, ZIP64_VERSION].into_iter().for_each(|version| end.put_u16_le(version));
            // The first is the two disk numbers.
            [0, entries, entries, size, start].into_iter().for_each(|number| end.put_u64_le(number));
            end.put_slice(b"PK\x06\x07\0\0\0\0");
            end.put_u64_le(start + size);
            end.put_u32_le(1);
        }
        end.put_slice(b"PK\x05\x06\0\0\0\0");
        [entries, entries].into_iter().for_each(|count| end.put_u16_le(count.min(u16::MAX.into()) as u16));
        [size, start].into_iter().for_each(|number| end.put_u32_le(number.min(WIDE) as u32));
        end.put_u16_le(0);
        output.write_all(&end)?;
        Ok(output)
    }
}
