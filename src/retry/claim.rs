//! Claims a source's due entries, within its pause, health and rate. It waits for no lock.

use std::collections::HashMap;

use super::desk::{Desk, LeaseId};
use crate::{
    Result, Time,
    destinations::{Header, Kind, Message},
    entries::EntryId,
};

/// The bodies that one worker may hold in memory. A single larger one is still claimed, alone.
pub(super) const MOST_BYTES: i64 = 32 << 20;

pub(super) struct Claim {
    pub messages: Vec<Message>,
    /// Whether due entries may remain.
    pub has_more: bool,
}

#[derive(sqlx::FromRow)]
struct Row {
    id: i64,
    event_type: Option<String>,
    content_type: Option<String>,
    headers: Option<String>,
    envelope: Option<String>,
    body: Option<Vec<u8>>,
}

impl Desk<'_> {
    /// Whether the source sends at all, probes aside.
    pub fn is_sending(&self) -> bool {
        !self.source.paused && self.source.policy().is_some() && self.source.down_since.is_none()
    }

    /// Counts an attempt for up to `wanted` entries and `bytes`, and puts them under `lease`.
    pub async fn claim(&mut self, lease: LeaseId, mut wanted: usize, bytes: i64) -> Result<Claim> {
        let nothing = Claim { messages: Vec::new(), has_more: false };
        let Some(policy) = self.source.policy().copied().filter(|_| !self.source.paused) else { return Ok(nothing) };
        let is_probe = self.source.down_since.is_some();
        if is_probe && self.source.probe_at.is_some_and(|probe_at| probe_at > self.now) {
            return Ok(nothing);
        }
        if let Some(rate) = policy.rate {
            // Pull workers come less often than our own, so they may save up for longer.
            let burst = if self.source.destination.as_deref() == Some(Kind::Pull.as_str()) {
                rate.max(1.0)
            } else {
                1.0 + rate / 10.0
            };
            self.source.tokens =
                burst.min(self.source.tokens + (self.now - self.source.tokens_at).as_seconds_f64().max(0.0) * rate);
            self.source.tokens_at = self.now;
            wanted = wanted.min(self.source.tokens as usize);
        }
        let due = self.due(if is_probe { 1 } else { wanted.max(1) }, is_probe).await?;
        let picked = &due[..due.len().min(wanted)];
        let messages = if picked.is_empty() { Vec::new() } else { self.lease(lease, picked, bytes).await? };
        if policy.rate.is_some() {
            self.source.tokens -= messages.len() as f64;
        }
        if is_probe && !messages.is_empty() {
            self.source.probe_at = Some(self.now + self.probe_delay());
        }
        Ok(Claim { has_more: !due.is_empty() && (due.len() >= wanted || messages.len() < due.len()), messages })
    }

    /// Locks the first `limit` due rows of the schedule.
    async fn due(&mut self, limit: usize, is_probe: bool) -> Result<Vec<EntryId>> {
        // Rows whose time has come move to an index that is in the order of sending.
        sqlx::query(
            "update restante.schedule set due_at = null where entry_id = any(array(
                 select entry_id from restante.schedule where source_id = $1 and due_at <= $2
                 order by due_at limit 50000 for update skip locked))",
        )
        .bind(self.source.id)
        .bind(self.now)
        .execute(self.tx.sql())
        .await?;
        // Probes take turns, so that an entry that always draws a 503 cannot keep its source down.
        let sql = format!(
            "select entry_id from restante.schedule where source_id = $1 and due_at is null and lease_id is null
             order by {} urgent desc, priority desc, failed_at, entry_id limit $2 for update skip locked",
            if is_probe { "deferred_at nulls first," } else { "" }
        );
        Ok(sqlx::query_scalar(sqlx::AssertSqlSafe(sql))
            .bind(self.source.id)
            .bind(limit as i64)
            .fetch_all(self.tx.sql())
            .await?)
    }

    async fn lease(&mut self, lease: LeaseId, ids: &[EntryId], bytes: i64) -> Result<Vec<Message>> {
        let sizes =
            "select id, size from restante.entry where id = any($1) and status = 'waiting' for update skip locked";
        let sizes: Vec<(EntryId, i32)> = sqlx::query_as(sizes).bind(ids).fetch_all(self.tx.sql()).await?;
        let (sizes, mut room) = (HashMap::<_, _>::from_iter(sizes), bytes);
        let fits = |id: &&EntryId| {
            let Some(size) = sizes.get(id).filter(|_| room > 0) else { return false };
            room -= i64::from(*size);
            true
        };
        let ids: Vec<_> = ids.iter().filter(fits).copied().collect();
        let counted = sqlx::query_as::<_, (i64, i32, Time)>(
            "with leased as (update restante.schedule set lease_id = $2, claimed_at = $3
                             where entry_id = any((select $1)::bigint[]))
             update restante.entry set status = 'retrying', attempts = least(attempts, 2147483646) + 1, changed_at = now()
             where id = any($1) returning id, attempts, received_at",
        );
        let counted: HashMap<_, _> = counted
            .bind(&ids)
            .bind(lease)
            .bind(self.now)
            .fetch_all(self.tx.sql())
            .await?
            .into_iter()
            .map(|(id, attempt, received_at)| (id, (attempt, received_at)))
            .collect();
        let content = "select id, event_type, content_type, headers, envelope, body from restante.entry_content where id = any($1)";
        let rows: Vec<Row> = sqlx::query_as(content).bind(&ids).fetch_all(self.tx.sql()).await?;
        let mut rows: HashMap<_, _> = rows.into_iter().map(|row| (row.id, row)).collect();
        let message = |Row { id, event_type, content_type, headers, envelope, body }| {
            let headers = Header::decode(headers.as_deref())?;
            let (attempt, received_at) = counted[&id];
            Ok(Message {
                entry: id,
                received_at,
                attempt,
                event_type,
                content_type,
                headers,
                envelope,
                body: body.map(Into::into),
            })
        };
        ids.iter().filter_map(|id| rows.remove(&id.0)).map(message).collect()
    }
}
