//! Looks into JSON text without changing it: numbers stay as written, and keys keep their order and repeats.

use std::{borrow::Cow, collections::BTreeSet, fmt, ops::Range};

use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, MapAccess, Visitor},
};
use serde_json::value::RawValue;

use crate::filter::{Step, Value, number_fits};

/// PostgreSQL parses JSON by recursion, and stops well after this at its default stack size.
const MAX_DEPTH: usize = 500;

/// A JSON string in which a lone surrogate is replaced rather than refused.
struct Lenient(String);

impl<'de> Deserialize<'de> for Lenient {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Bytes;
        impl Visitor<'_> for Bytes {
            type Value = Lenient;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a string")
            }

            fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Lenient, E> {
                Ok(Lenient(String::from_utf8_lossy(bytes).into()))
            }
        }
        deserializer.deserialize_bytes(Bytes)
    }
}

/// The contents of a JSON string, or any other value as it is written.
pub fn text(json: &str) -> String {
    serde_json::from_str::<Lenient>(json).map_or_else(|_| json.into(), |text| text.0)
}

/// The members of an object.
pub fn members(json: &str) -> Option<Vec<(String, &RawValue)>> {
    struct Members;
    impl<'de> Visitor<'de> for Members {
        type Value = Vec<(String, &'de RawValue)>;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            std::iter::from_fn(|| map.next_entry().transpose())
                .map(|member| member.map(|(Lenient(key), value)| (key, value)))
                .collect()
        }
    }
    json.trim_start()
        .starts_with('{')
        .then(|| serde_json::Deserializer::from_str(json).deserialize_map(Members).ok())?
}

/// The elements of an array.
pub fn elements(json: &str) -> Option<Vec<&RawValue>> {
    json.trim_start().starts_with('[').then(|| serde_json::from_str(json).ok())?
}

pub fn is_valid(text: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(text).is_ok()
}

/// `text` in a form that JSONB accepts, or nothing if it is not JSON or is nested too deeply.
///
/// NUL and lone surrogates become U+FFFD, and a number too large for `numeric` becomes a string.
pub fn searchable(text: &str) -> Option<Cow<'_, str>> {
    let text = text.trim_start_matches('\u{FEFF}');
    if !is_valid(text) {
        return None;
    }
    let (bytes, mut at, mut depth) = (text.as_bytes(), 0, 0);
    let mut fixes: Vec<(Range<usize>, Cow<str>)> = Vec::new();
    let code =
        |at: usize| text.get(at..at + 6).and_then(|escape| u16::from_str_radix(escape.strip_prefix("\\u")?, 16).ok());
    while at < bytes.len() {
        let start = at;
        at += 1;
        match bytes[start] {
            b'{' | b'[' if depth == MAX_DEPTH => return None,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            b'"' => loop {
                at += bytes[at..].iter().position(|byte| matches!(byte, b'"' | b'\\'))?;
                if bytes[at] == b'"' {
                    at += 1;
                    break;
                }
                at += match code(at) {
                    Some(0xD800..=0xDBFF) if matches!(code(at + 6), Some(0xDC00..=0xDFFF)) => 12,
                    Some(0 | 0xD800..=0xDFFF) => {
                        fixes.push((at..at + 6, "\\ufffd".into()));
                        6
                    }
                    _ => 2,
                };
            },
            b'-' | b'0'..=b'9' => {
                at += bytes[at..]
                    .iter()
                    .take_while(|byte| matches!(byte, b'0'..=b'9' | b'.' | b'e' | b'E' | b'+' | b'-'))
                    .count();
                if at - start > 5 && !number_fits(&text[start..at]) {
                    fixes.push((start..at, format!("\"{}\"", &text[start..at]).into()));
                }
            }
            _ => {}
        }
    }
    if fixes.is_empty() {
        return Some(text.into());
    }
    let (mut cleaned, mut copied) = (String::with_capacity(text.len()), 0);
    for (range, fix) in fixes {
        cleaned.extend([&text[copied..range.start], &fix]);
        copied = range.end;
    }
    Some((cleaned + &text[copied..]).into())
}

/// The filter value that finds a string, number, boolean or null.
pub fn filter_value(json: &str) -> Value {
    if json.starts_with('"') {
        Value::exact(&crate::text::storable(text(json)))
    } else {
        Value { text: json.into(), quoted: false }
    }
}

/// The short scalar values near the top of a document, each with the path that a filter finds it by.
pub(super) fn leaves(json: &str) -> BTreeSet<(Vec<Step>, Value)> {
    fn visit(json: &str, path: &mut Vec<Step>, in_array: bool, found: &mut BTreeSet<(Vec<Step>, Value)>) {
        if let Some(members) = members(json) {
            for (key, value) in members.into_iter().take(if path.len() < 8 { 200 } else { 0 }) {
                path.push(Step::Key(key));
                visit(value.get(), path, false, found);
                path.pop();
            }
        } else if let Some(elements) = elements(json) {
            elements
                .into_iter()
                .take(if in_array { 0 } else { 20 })
                .for_each(|element| visit(element.get(), path, true, found));
        } else if json.len() <= 100 && found.len() < 1000 {
            found.insert((path.clone(), filter_value(json)));
        }
    }
    let mut found = BTreeSet::new();
    visit(json, &mut Vec::new(), false, &mut found);
    found
}
