//! What makes a package a BagIt bag (RFC 8493), and the summary for the person who receives it.

use std::{fmt::Write, io, path::Path};

use html_escape::encode_text;

use super::{
    Contents,
    piece::{Packing, Piece, PieceWriter},
    row::export,
};
use crate::Time;

pub(super) const MANIFEST: &str = "manifest-sha256.txt";
pub(super) const TAG_MANIFEST: &str = "tagmanifest-sha256.txt";

pub(super) struct Bag {
    manifest: PieceWriter,
    bytes: u64,
    files: u64,
}

impl Bag {
    pub fn new(spool: &Path, manifest: &str) -> io::Result<Self> {
        Ok(Self { manifest: PieceWriter::new(spool, manifest.into(), None, Packing::Quick)?, bytes: 0, files: 0 })
    }

    pub fn list(&mut self, piece: &Piece) -> io::Result<()> {
        io::Write::write_all(&mut self.manifest, format!("{}  {}\n", piece.sha256, piece.path).as_bytes())?;
        self.bytes += piece.bytes;
        self.files += 1;
        Ok(())
    }

    /// The files beside `data/`, once everything in it is listed.
    pub fn tags(self, spool: &Path, export: &export::Model) -> io::Result<Vec<Piece>> {
        let info = format!(
            "Bag-Software-Agent: Restante {}\nBagging-Date: {}\nExternal-Identifier: export {}\nPayload-Oxum: {}.{}\n",
            env!("CARGO_PKG_VERSION"),
            chrono::Utc::now().date_naive(),
            export.id,
            self.bytes,
            self.files
        );
        let mut tags = vec![
            Piece::of_text(spool, "bagit.txt", "BagIt-Version: 1.0\nTag-File-Character-Encoding: UTF-8\n")?,
            Piece::of_text(spool, "bag-info.txt", &info)?,
            self.manifest.finish()?,
        ];
        let mut listed = Self::new(spool, TAG_MANIFEST)?;
        tags.iter().try_for_each(|tag| listed.list(tag))?;
        tags.push(listed.manifest.finish()?);
        Ok(tags)
    }
}

/// `data/index.html`. It leaves out who asked and why, which are not the receiver's business.
pub(super) fn summary(export: &export::Model, taken_at: Time, contents: &Contents, missing: &[String]) -> String {
    let mut rows = String::new();
    for item in &contents.items {
        let unit = if item.path.ends_with('/') { "file" } else { "row" };
        let (path, count, plural) = (encode_text(&item.path), item.count, if item.count == 1 { "" } else { "s" });
        let name =
            if count == 0 && unit == "file" { path.to_string() } else { format!("<a href=\"{path}\">{path}</a>") };
        _ = writeln!(rows, "<tr><td>{name}<td>{count} {unit}{plural}<td>{} bytes", item.bytes);
    }
    let mut absent = String::new();
    if !missing.is_empty() {
        absent += "<h2>Files that could not be found</h2>\n<ul>\n";
        missing.iter().for_each(|name| _ = writeln!(absent, "<li>{}", encode_text(name)));
        absent += "</ul>";
    }
    format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
:root {{ color-scheme: light dark }}
body {{ max-width: 44rem; margin: 3rem auto; padding: 0 1rem; font: 16px/1.5 system-ui, sans-serif }}
table {{ width: 100%; border-collapse: collapse }}
td {{ padding: .5rem 0; border-top: 1px solid #8884 }}
td + td {{ text-align: right }}
</style>
<h1>{title}</h1>
<p><b>{subject}</b><br>As it stood on {taken_at}.</p>
<table>
{rows}</table>
{absent}
<p>A <code>.csv</code> file opens in a spreadsheet; an apostrophe there marks text that would otherwise be taken
for a formula. A <code>.jsonl</code> file holds the same rows exactly, for programs.</p>
</html>
"#,
        title = encode_text(&export.title),
        subject = encode_text(&export.subject),
        taken_at = taken_at.format("%-d %B %Y at %H:%M UTC"),
    )
}
