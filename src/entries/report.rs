//! A report of one failed event, however it arrived.

use bytes::Bytes;
use serde::Serialize;

use super::{EntryId, json};
use crate::{Time, destinations::Header, text};

pub const MAX_BODY: usize = 16 << 20;
pub const MAX_REQUEST: usize = 64 << 20;
pub const MAX_REPORTS: usize = 10_000;

#[derive(Clone, Debug, Default)]
pub struct Report {
    pub source: String,
    pub event_type: Option<String>,
    /// The event's identity.
    pub key: Option<String>,
    /// Absent for a tombstone.
    pub body: Option<Bytes>,
    pub content_type: Option<String>,
    pub error: Failure,
    pub headers: Vec<Header>,
    /// For a message from a broker, what a replay to it needs.
    pub envelope: Option<String>,
    /// JSON text.
    pub context: Option<String>,
    pub failed_at: Option<Time>,
    pub priority: i32,
    /// The entry, and the attempt of it, whose delivery this is the failure of.
    pub retry_of: Option<EntryId>,
    pub attempt: Option<i32>,
    /// Makes a new entry `dead` whatever its source's policy, and leaves one with the same key as it is.
    pub needs_a_person: bool,
    /// The entry that this is an edited copy of.
    pub edit_of: Option<EntryId>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, sqlx::FromRow, utoipa::ToSchema)]
pub struct Failure {
    #[serde(rename = "type")]
    #[sqlx(rename = "error_type")]
    pub kind: Option<String>,
    #[sqlx(rename = "error")]
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[sqlx(default)]
    pub stack: Option<String>,
}

impl Failure {
    /// The type and the message on one line.
    pub fn headline(&self) -> String {
        match &self.kind {
            Some(kind) => format!("{kind}: {}", self.message),
            None => self.message.clone(),
        }
    }
}

impl Report {
    /// Finishes the report of a broker's message, given the values of its headers `restante-entry` and
    /// `restante-attempt`. Nothing in such a message can be refused, or be too odd to store.
    pub(crate) fn of_broker(self, entry: Option<&str>, attempt: Option<&str>) -> Self {
        let (Failure { kind, message, stack }, storable) =
            (self.error, |text: Option<String>| text.map(text::storable));
        let report = Self {
            error: Failure { kind: storable(kind), message: text::storable(message), stack: storable(stack) },
            event_type: storable(self.event_type),
            content_type: storable(self.content_type),
            failed_at: self.failed_at.filter(|time| (Time::UNIX_EPOCH..=chrono::Utc::now()).contains(time)),
            retry_of: entry.and_then(|id| id.parse().ok()).map(EntryId),
            attempt: attempt.and_then(|number| number.parse().ok()),
            ..self
        };
        report.accepted(Vec::new())
    }

    /// Finishes a report that has been acknowledged, or must be, and so is kept even with these faults.
    pub(crate) fn accepted(mut self, mut faults: Vec<String>) -> Self {
        if self.body.as_ref().is_some_and(|body| body.len() > MAX_BODY) {
            faults.push("the body is over the limit of 16 MiB".into());
        }
        let is_json = || self.body.as_deref().and_then(|body| str::from_utf8(body).ok()).is_some_and(json::is_valid);
        self.content_type = self.content_type.take().or_else(|| is_json().then(|| "application/json".into()));
        self.unusable(faults)
    }

    /// With any fault, it makes a `dead` entry that says why.
    pub(crate) fn unusable(self, faults: Vec<String>) -> Self {
        if faults.is_empty() {
            return self;
        }
        let message = format!("{}\nThe reported error: {}", faults.join("; "), self.error.headline());
        Self {
            error: Failure { kind: Some("UnusableReport".into()), message, ..self.error },
            needs_a_person: true,
            ..self
        }
    }

    /// Roughly the memory that it takes.
    pub fn weight(&self) -> usize {
        let texts = [&self.error.stack, &self.error.kind, &self.context, &self.envelope, &self.key, &self.event_type]
            .map(|text| text.as_ref().map_or(0, String::len));
        let header =
            |header: &Header| size_of::<Header>() + header.name.len() + header.value.as_ref().map_or(0, String::len);
        self.headers.iter().map(header).sum::<usize>()
            + self.body.as_ref().map_or(0, Bytes::len)
            + self.error.message.len()
            + texts.iter().sum::<usize>()
            + 256
    }
}
