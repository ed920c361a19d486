//! A report of one failed event, however it arrived.

use bytes::Bytes;
use serde::Serialize;

use super::EntryId;
use crate::{Time, destinations::Header};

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
    /// Roughly the memory that it takes.
    pub fn weight(&self) -> usize {
        let texts = [&self.error.stack, &self.context].map(|text| text.as_ref().map_or(0, String::len));
        self.body.as_ref().map_or(0, Bytes::len) + self.error.message.len() + texts[0] + texts[1] + 256
    }
}
