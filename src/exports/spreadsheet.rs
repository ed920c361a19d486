//! Turns a table's JSON lines into CSV that a spreadsheet opens safely.

use std::{
    borrow::Cow,
    io::{self, Write},
};

use crate::entries::json;

pub(super) struct Spreadsheet<W: Write>(csv::Writer<W>);

impl<W: Write> Spreadsheet<W> {
    pub fn new(mut output: W, columns: &[String]) -> io::Result<Self> {
        // Without a byte order mark, Excel takes UTF-8 for the local code page.
        output.write_all("\u{FEFF}".as_bytes())?;
        let mut csv =
            csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).buffer_capacity(128 << 10).from_writer(output);
        csv.write_record(columns.iter().map(|column| inert(column.clone())))?;
        Ok(Self(csv))
    }

    pub fn write_lines(&mut self, lines: &str) -> io::Result<()> {
        for line in lines.lines() {
            let members = json::members(line).ok_or_else(|| io::Error::other("a row is not a JSON object"))?;
            for (_, value) in members {
                let cell = match value.get() {
                    "null" => Cow::Borrowed(""),
                    text if text.starts_with('"') => inert(json::text(text)).into(),
                    other => other.into(),
                };
                self.0.write_field(cell.as_bytes())?;
            }
            self.0.write_record(None::<&[u8]>)?;
        }
        Ok(())
    }

    pub fn finish(self) -> io::Result<W> {
        self.0.into_inner().map_err(|error| error.into_error())
    }
}

/// Text that a spreadsheet would run as a formula gets an apostrophe before it.
fn inert(text: String) -> String {
    let is_formula =
        text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if is_formula { format!("'{text}") } else { text }
}
