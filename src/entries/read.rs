//! Reads reports from JSON: one object, an array of them, or one after another as in NDJSON.

use std::{
    cell::Cell,
    fmt,
    io::{self, BufRead, BufReader, Read},
};

use base64::{
    Engine,
    engine::general_purpose::{STANDARD_PAD_INDIFFERENT, URL_SAFE_PAD_INDIFFERENT},
};
use bytes::Bytes;
use serde::{
    Deserialize, Deserializer,
    de::{self, MapAccess, SeqAccess, Visitor},
};
use serde_json::value::RawValue;

use super::{Failure, MAX_BODY, MAX_REPORTS, MAX_REQUEST, Report, json};
use crate::{Error, Result, destinations::Header, text};

const FIELDS: &[&str] = &[
    "source",
    "payload",
    "body_base64",
    "content_type",
    "event_type",
    "key",
    "error",
    "error_type",
    "stack",
    "headers",
    "context",
    "failed_at",
    "priority",
    "retry_of",
    "attempt",
];

const MAX_HEADERS: usize = 1 << 20;

const BOM: &[u8] = b"\xEF\xBB\xBF";

/// The reports of one request, all or none.
pub fn read_request(body: &[u8]) -> Result<Vec<Report>> {
    let body = body.strip_prefix(BOM).unwrap_or(body);
    let (mut reports, mut weight) = (Vec::new(), 0);
    let is_array = body.trim_ascii_start().starts_with(b"[");
    read(serde_json::Deserializer::from_slice(body), is_array, |report| {
        if reports.len() == MAX_REPORTS {
            return Err(Error::TooLarge("the request is over the limit of 10,000 entries; send it in parts".into()));
        }
        // Headers can take far more memory than their JSON does.
        weight += report.weight();
        if weight > 2 * MAX_REQUEST {
            return Err(Error::TooLarge(
                "with its headers written out, the request is over the limit of 64 MiB".into(),
            ));
        }
        reports.push(report);
        Ok(())
    })?;
    if reports.is_empty() && !is_array {
        return Err(Error::Invalid("the request is empty; send one JSON object, an array or NDJSON".into()));
    }
    Ok(reports)
}

/// Hands each report of a file to `take`, holding only one at a time.
pub fn each_report(file: impl Read, mut take: impl FnMut(Report) -> Result<()>) -> Result<()> {
    let since_last = Cell::new(0);
    let mut file = BufReader::new(Metered { file, since_last: &since_last });
    if file.fill_buf()?.starts_with(BOM) {
        file.consume(BOM.len());
    }
    let is_array = file.fill_buf()?.trim_ascii_start().starts_with(b"[");
    read(serde_json::Deserializer::from_reader(file), is_array, |report| {
        since_last.set(0);
        take(report)
    })
}

/// Fails when too much has been read since the last report ended.
struct Metered<'a, R> {
    file: R,
    since_last: &'a Cell<usize>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.since_last.get() > MAX_REQUEST {
            return Err(io::Error::other("it is over the limit of 64 MiB"));
        }
        self.file.read(buffer).inspect(|count| self.since_last.update(|before| before + count))
    }
}

fn read<'de, R: serde_json::de::Read<'de>>(
    mut input: serde_json::Deserializer<R>,
    is_array: bool,
    mut take: impl FnMut(Report) -> Result<()>,
) -> Result<()> {
    let (mut count, mut refusal) = (0, None);
    let mut take = |report| {
        count += 1;
        take(report).map_err(|error| refusal = Some(error)).is_ok()
    };
    let outcome = if is_array {
        input.deserialize_seq(Each(&mut take)).and_then(|()| input.end())
    } else {
        input.into_iter().try_for_each(|report| if take(report?) { Ok(()) } else { Err(de::Error::custom("stopped")) })
    };
    match (refusal, outcome) {
        (Some(refusal), _) => Err(refusal),
        (None, Ok(())) => Ok(()),
        (None, Err(error)) => {
            let mut message = format!("entry {}, line {}: {}", count + 1, error.line(), without_position(&error));
            if error.is_syntax() {
                message += &format!(
                    " at column {}; this must be JSON in UTF-8, as one array or as objects with nothing between them",
                    error.column()
                );
            }
            Err(if message.contains("is over the limit of") {
                Error::TooLarge(message)
            } else {
                Error::Invalid(message)
            })
        }
    }
}

fn without_position(error: &serde_json::Error) -> String {
    let text = error.to_string();
    text.rsplit_once(" at line ").map_or(text.as_str(), |(message, _)| message).to_owned()
}

struct Each<F>(F);

impl<'de, F: FnMut(Report) -> bool> Visitor<'de> for Each<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an array of entries")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        while let Some(report) = items.next_element()? {
            if !self.0(report) {
                return Err(de::Error::custom("stopped"));
            }
        }
        Ok(())
    }
}

impl<'de> Deserialize<'de> for Report {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(ReportVisitor)
    }
}

struct ReportVisitor;

impl<'de> Visitor<'de> for ReportVisitor {
    type Value = Report;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object with `source` and `payload`")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Report, A::Error> {
        let (mut report, mut bodies, mut is_json) = (Report::default(), 0, false);
        while let Some((name, value)) = fields.next_entry::<String, Box<RawValue>>()? {
            bodies += usize::from(name == "payload" || name == "body_base64");
            is_json |= name == "payload";
            set(&mut report, &name, value)
                .map_err(|error| de::Error::custom(format!("`{}`: {error}", text::start(&name, 60))))?;
        }
        // A package has a mask in place of each credential, which a replay must not pass off as the real one.
        if report.needs_a_person {
            report.headers.retain(|header| !header.is_masked());
        }
        if is_json {
            report.content_type.get_or_insert_with(|| "application/json".into());
        }
        match bodies {
            _ if report.source.is_empty() => Err(de::Error::custom("`source` is missing")),
            0 => Err(de::Error::custom("`payload` or `body_base64` is missing")),
            1 => Ok(report),
            _ => Err(de::Error::custom("give one `payload` or one `body_base64`, not both and not twice")),
        }
    }
}

fn set(report: &mut Report, name: &str, value: Box<RawValue>) -> Result<()> {
    let invalid = |expected: &str| Error::Invalid(format!("expected {expected}"));
    let number = |value: &RawValue| {
        scalar(value)?.map(|text| text.trim().parse::<i64>().map_err(|_| invalid("a whole number"))).transpose()
    };
    let small = |value: &RawValue| {
        number(value)?.map(|n| i32::try_from(n).map_err(|_| invalid("a number that fits 32 bits"))).transpose()
    };
    match name {
        _ if value.get().len() > MAX_BODY && !["payload", "body_base64"].contains(&name) => {
            return Err(Error::TooLarge("it is over the limit of 16 MiB".into()));
        }
        "source" => report.source = text::name("the name", &scalar(&value)?.unwrap_or_default())?,
        "payload" => report.body = Some(body(Box::<str>::from(value).into_boxed_bytes().into())?),
        "body_base64" => report.body = scalar(&value)?.map(|text| body(base64(&text)?)).transpose()?,
        "content_type" => report.content_type = scalar(&value)?,
        "event_type" => report.event_type = scalar(&value)?,
        "key" => report.key = scalar(&value)?.filter(|key| !key.is_empty()),
        "error" => set_error(&mut report.error, &value)?,
        "error_type" => report.error.kind = scalar(&value)?,
        "stack" => report.error.stack = any_text(&value),
        "headers" => report.headers = headers(value.get())?,
        "context" => report.context = (value.get() != "null").then(|| value.get().into()),
        "failed_at" => {
            let time = |text: String| text::time(&text).ok_or_else(|| invalid("a time such as 2027-01-31T09:30:00Z"));
            report.failed_at = scalar(&value)?.map(time).transpose()?;
        }
        "priority" => report.priority = small(&value)?.unwrap_or(0),
        // A consumer passes these on from headers, so whatever names no entry counts as absent.
        "retry_of" => report.retry_of = number(&value).ok().flatten().map(super::EntryId),
        "attempt" => report.attempt = small(&value).ok().flatten(),
        // A line of an `entries` package may have been dealt with long ago, so it is never sent unasked.
        "status" => report.needs_a_person = true,
        "id" | "attempts" => {}
        _ => {
            let advice = text::closest(name, FIELDS.iter().copied())
                .map_or("put details of your own in `context`".into(), |field| format!("did you mean `{field}`?"));
            return Err(Error::Invalid(format!("unknown field; {advice}")));
        }
    }
    Ok(())
}

fn body(bytes: Vec<u8>) -> Result<Bytes> {
    if bytes.len() > MAX_BODY {
        return Err(Error::TooLarge("the body is over the limit of 16 MiB".into()));
    }
    Ok(bytes.into())
}

fn base64(text: &str) -> Result<Vec<u8>> {
    let text: String = text.split_ascii_whitespace().collect();
    let engine = if text.contains(['-', '_']) { URL_SAFE_PAD_INDIFFERENT } else { STANDARD_PAD_INDIFFERENT };
    engine.decode(text).map_err(|error| Error::Invalid(format!("not base64: {error}")))
}

/// Any JSON value as text: a string's contents, or else the JSON itself.
fn any_text(value: &RawValue) -> Option<String> {
    (value.get() != "null").then(|| text::storable(json::text(value.get())))
}

fn scalar(value: &RawValue) -> Result<Option<String>> {
    if value.get().starts_with(['{', '[']) {
        return Err(Error::Invalid("expected a string".into()));
    }
    Ok(any_text(value))
}

fn set_error(error: &mut Failure, value: &RawValue) -> Result<()> {
    let Some(members) = json::members(value.get()) else {
        error.message = any_text(value).unwrap_or_default();
        return Ok(());
    };
    let mut others = Vec::new();
    for (name, value) in members {
        match name.as_str() {
            "type" | "name" if error.kind.is_none() => error.kind = any_text(value),
            "message" => error.message = any_text(value).unwrap_or_default(),
            "stack" => error.stack = any_text(value),
            _ => others.push(text::storable(format!("{name}: {value}"))),
        }
    }
    // Members such as `code` are kept, as lines after the message.
    for line in others {
        error.message += if error.message.is_empty() { "" } else { "\n" };
        error.message += &line;
    }
    Ok(())
}

/// Headers as an object, where an array repeats its name, or as a list of `name` and `value`.
pub(super) fn headers(json: &str) -> Result<Vec<Header>> {
    let too_large = || Error::TooLarge("the list is over the limit of 1 MiB".into());
    if json.len() > MAX_HEADERS {
        return Err(too_large());
    }
    let Some(members) = json::members(json) else {
        let list: Option<Vec<Header>> = serde_json::from_str(json)
            .map_err(|_| Error::Invalid("expected an object, or a list of objects with `name` and `value`".into()))?;
        return Ok(list.unwrap_or_default());
    };
    let (mut headers, mut written_out) = (Vec::new(), 0);
    for (name, value) in members {
        for value in json::elements(value.get()).unwrap_or_else(|| vec![value]) {
            written_out += name.len() + value.get().len();
            if written_out > MAX_HEADERS {
                return Err(too_large());
            }
            let value = (value.get() != "null").then(|| json::text(value.get()));
            headers.push(Header { name: name.clone(), value, value_base64: None });
        }
    }
    Ok(headers)
}
