//! Reading the text that people and programs give: names, reasons and times.

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime};
use unicode_normalization::UnicodeNormalization;

use crate::{Error, Result, Time};

/// Text that PostgreSQL can hold, which is any but NUL.
pub fn storable(text: String) -> String {
    if text.contains('\0') { text.replace('\0', "\u{FFFD}") } else { text }
}

/// Without the spaces around it, or the invisible characters that come along when it is pasted.
pub(crate) fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || "\u{200B}\u{200E}\u{200F}\u{2060}\u{FEFF}".contains(c))
}

/// The form in which two names are compared.
pub fn fold(name: &str) -> String {
    storable(trim(name).nfc().collect::<String>().to_lowercase())
}

/// At most `bytes` bytes from the start of `text`.
pub fn start(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// A name, trimmed. `what` says whose, for the error.
pub(crate) fn name(what: &str, name: &str) -> Result<String> {
    match trim(name) {
        "" => Err(Error::Invalid(format!("{what} is empty"))),
        name if name.len() > 200 => Err(Error::TooLarge(format!("{what} is over the limit of 200 bytes"))),
        name => Ok(storable(name.to_owned())),
    }
}

/// A reason or a note, trimmed, or nothing if it is blank.
pub(crate) fn remark(remark: Option<&str>) -> Result<Option<String>> {
    match remark.unwrap_or_default().trim() {
        "" => Ok(None),
        text if text.len() > 4000 => Err(Error::TooLarge(format!(
            "a reason or a note may be 4,000 bytes, and this is {} over that limit",
            text.len() - 4000
        ))),
        text => Ok(Some(storable(text.replace("\r\n", "\n")))),
    }
}

/// An ISO 8601 date or time. With no offset it is UTC.
pub fn time(text: &str) -> Option<Time> {
    let text = text.trim().to_uppercase().replacen(' ', "T", 1);
    let zoned = |format| DateTime::parse_from_str(&text, format).ok().map(|time| time.to_utc());
    let bare = |format| NaiveDateTime::parse_from_str(&text, format).ok().map(|time| time.and_utc());
    text.parse()
        .ok()
        .or_else(|| zoned("%Y-%m-%dT%H:%M:%S%.f%#z").or_else(|| zoned("%Y-%m-%dT%H:%M%#z")))
        .or_else(|| bare("%Y-%m-%dT%H:%M:%S%.f").or_else(|| bare("%Y-%m-%dT%H:%M")))
        .or_else(|| text.parse::<NaiveDate>().ok().map(|date| date.and_time(NaiveTime::MIN).and_utc()))
        .filter(|time: &Time| (1000..=9999).contains(&time.year()))
}

/// The candidate that `typed` is most likely a slip for.
pub fn closest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = start(typed, 100).to_lowercase();
    let scored =
        candidates.into_iter().map(|candidate| (strsim::jaro_winkler(&typed, &candidate.to_lowercase()), candidate));
    scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, candidate)| candidate)
}

/// A LIKE pattern that matches `text` and nothing else.
pub(crate) fn like_literal(text: &str) -> String {
    storable(text.replace('\\', "\\\\").replace('%', "\\%").replace('_', "\\_"))
}

/// A length of time in its largest `units` units, such as "3 d 4 h".
pub fn duration(seconds: i64, units: usize) -> String {
    let parts = [(seconds / 86_400, "d"), (seconds / 3600 % 24, "h"), (seconds / 60 % 60, "min"), (seconds % 60, "s")];
    let parts = parts.into_iter().skip_while(|(amount, _)| *amount <= 0).take(units).filter(|(amount, _)| *amount > 0);
    let words: Vec<_> = parts.map(|(amount, unit)| format!("{amount} {unit}")).collect();
    if words.is_empty() { "0 s".into() } else { words.join(" ") }
}
