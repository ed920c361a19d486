//! The `pull` destination: workers claim a leased batch, and settle it.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

pub use super::desk::LeaseId;
use super::{
    claim::MOST_BYTES,
    desk::Desk,
    settle::{Ending, Settlement},
};
use crate::{
    Error, Result, Span, Time,
    actor::Actor,
    db::Db,
    destinations::{Header, Kind, Message, Outcome, Verdict},
    entries::EntryId,
};

#[derive(Clone, Debug, Deserialize, utoipa::ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ClaimRequest {
    /// From 1 to 1,000.
    pub limit: usize,
    /// How long the worker has to settle, up to 12 hours.
    pub lease: Span,
}

impl Default for ClaimRequest {
    fn default() -> Self {
        Self { limit: 10, lease: Span::seconds(60) }
    }
}

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct Batch {
    /// Absent if nothing was due.
    pub lease: Option<LeaseId>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Time>,
    pub items: Vec<Item>,
}

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct Item {
    pub id: EntryId,
    pub attempt: i32,
    pub event_type: Option<String>,
    pub content_type: Option<String>,
    pub headers: Vec<Header>,
    /// The original bytes; null for a tombstone.
    pub body_base64: Option<String>,
    /// The same body, if it is JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub payload: Option<Box<RawValue>>,
}

word_enum!(PullResult { Delivered = "delivered", Failed = "failed", Rejected = "rejected" });

#[derive(Clone, Debug, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Results {
    pub lease: LeaseId,
    pub results: Vec<ItemResult>,
}

#[derive(Clone, Debug, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ItemResult {
    pub id: EntryId,
    pub result: PullResult,
    #[serde(default)]
    pub reply: String,
}

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct Receipt {
    pub settled: Vec<EntryId>,
    /// Those that were not under this lease, or were settled before.
    pub ignored: Vec<EntryId>,
}

async fn open<'a>(db: &'a Db, actor: &Actor, source: &str) -> Result<Desk<'a>> {
    actor.require_source(source)?;
    let desk = Desk::open(db, source).await?;
    if desk.source.destination.as_deref() != Some(Kind::Pull.as_str()) {
        return Err(Error::Conflict(format!("the destination of `{source}` is not of the kind `pull`")));
    }
    Ok(desk)
}

pub async fn claim(db: &Db, actor: &Actor, source: &str, request: &ClaimRequest) -> Result<Batch> {
    if !(1..=1000).contains(&request.limit) || request.lease.0.is_zero() || request.lease > Span::seconds(12 * 3600) {
        return Err(Error::Invalid("`limit` must be from 1 to 1,000, and `lease` above 0s and at most 12h".into()));
    }
    let mut desk = open(db, actor, source).await?;
    desk.end_lapsed_leases().await?;
    let taken: usize = desk.leases().await?.iter().map(|(_, slots)| *slots as usize).sum();
    let free = desk.source.policy().map_or(0, |policy| policy.concurrency as usize).saturating_sub(taken);
    // Health is for destinations that we call; this one may have been such a destination before.
    desk.source.down_since = None;
    let lease = LeaseId::random();
    let messages = desk.claim(lease, request.limit.min(free), MOST_BYTES).await?.messages;
    let expires_at =
        if messages.is_empty() { None } else { Some(desk.hold(lease, messages.len(), request.lease.0).await?) };
    desk.close().await?;
    Ok(Batch { lease: expires_at.map(|_| lease), expires_at, items: messages.into_iter().map(Item::from).collect() })
}

pub async fn settle(db: &Db, actor: &Actor, source: &str, results: &Results) -> Result<Receipt> {
    let mut desk = open(db, actor, source).await?;
    let Some((lease, slots)) = desk.leases().await?.into_iter().find(|(lease, _)| *lease == results.lease) else {
        return Err(Error::Conflict(
            "this lease has lapsed or is fully settled; any entries left in it will be claimed again".into(),
        ));
    };
    let settlement = |item: &ItemResult| {
        let verdict = match item.result {
            PullResult::Delivered => Verdict::Delivered,
            PullResult::Failed => Verdict::Failed,
            PullResult::Rejected => Verdict::Rejected,
        };
        Settlement { entry: item.id, ending: Ending::Sent(Outcome::new(verdict, &item.reply), None) }
    };
    let settled = desk.settle(lease, &results.results.iter().map(settlement).collect::<Vec<_>>()).await?;
    let left = slots - settled.len() as i32;
    if left > 0 {
        sqlx::query("update restante.lease set slots = $2 where id = $1")
            .bind(lease)
            .bind(left)
            .execute(desk.tx.sql())
            .await?;
    } else {
        desk.release(lease).await?;
    }
    desk.close().await?;
    let ignored = results.results.iter().map(|item| item.id).filter(|id| settled.binary_search(id).is_err()).collect();
    Ok(Receipt { settled, ignored })
}

impl From<Message> for Item {
    fn from(Message { entry, attempt, event_type, content_type, headers, body, .. }: Message) -> Self {
        let payload = body.as_deref().and_then(|body| serde_json::from_slice(body).ok());
        let headers = headers.into_iter().map(Header::masked).collect();
        Self {
            id: EntryId(entry),
            attempt,
            event_type,
            content_type,
            headers,
            body_base64: body.map(|body| BASE64_STANDARD.encode(body)),
            payload,
        }
    }
}
