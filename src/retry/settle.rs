//! Decides what becomes of an entry when its attempt ends, and what that says of its destination.

use std::{collections::HashMap, time::Duration};

use super::desk::{Desk, LeaseId};
use crate::{
    Result, Time,
    destinations::{Outcome, Verdict},
    entries::{
        AttemptResult, EntryId, Status,
        ledger::{self, Attempt, Changes, Held, Slot, column},
    },
};

/// After this many busy answers with no other between them, the destination counts as down.
const BUSY_STREAK: i32 = 3;

/// How often an operation's attempt is made again after its worker died.
const MOST_LAPSES: i32 = 3;

#[derive(Clone, Debug)]
pub(super) enum Ending {
    /// With when it was sent and how long that took, if our own worker sent it.
    Sent(Outcome, Option<(Time, Duration)>),
    Unsent,
    Lapsed,
}

#[derive(Clone, Debug)]
pub(super) struct Settlement {
    pub entry: EntryId,
    pub ending: Ending,
}

impl Desk<'_> {
    /// Settles the entries that are under `lease`, ignores any others, and returns the former.
    pub async fn settle(&mut self, lease: LeaseId, settlements: &[Settlement]) -> Result<Vec<EntryId>> {
        let endings: HashMap<_, _> =
            settlements.iter().rev().map(|settlement| (settlement.entry, &settlement.ending)).collect();
        let mut held = ledger::lock(&mut self.tx, &column(settlements, |settlement| settlement.entry)).await?;
        held.retain(|entry| entry.slot.as_ref().is_some_and(|slot| slot.lease_id == Some(lease.0)));
        self.judge_health(held.iter().map(|entry| endings[&entry.id]));
        let mut changes = Changes::new(self.now);
        for entry in &held {
            self.decide(entry, endings[&entry.id], &mut changes);
        }
        changes.write(&mut self.tx).await?;
        Ok(column(&held, |entry| entry.id))
    }

    pub fn probe_delay(&self) -> Duration {
        let so_far = self.source.down_since.and_then(|since| (self.now - since).to_std().ok()).unwrap_or_default();
        self.source.policy().map(|policy| policy.retry).unwrap_or_default().probe_delay(so_far)
    }

    fn judge_health<'a>(&mut self, endings: impl Iterator<Item = &'a Ending>) {
        let outcomes =
            endings.filter_map(|ending| if let Ending::Sent(outcome, _) = ending { Some(outcome) } else { None });
        let (unavailable, answered): (Vec<_>, Vec<_>) =
            outcomes.partition(|outcome| matches!(outcome.verdict, Verdict::Busy | Verdict::Unreachable));
        let source = &mut self.source;
        if !answered.is_empty() {
            (source.answered_at, source.unanswered) = (Some(self.now), 0);
            (source.down_since, source.probe_at, source.trouble) = (None, None, None);
        } else if let Some(last) = unavailable.last() {
            source.unanswered = source.unanswered.saturating_add(unavailable.len() as i32);
            source.trouble = Some(last.reply.clone());
            if source.unanswered >= BUSY_STREAK || last.verdict == Verdict::Unreachable {
                source.down_since.get_or_insert(self.now);
                let asked = unavailable.iter().filter_map(|outcome| outcome.retry_after).max().unwrap_or_default();
                self.source.probe_at = Some(self.now + self.probe_delay().max(asked.min(Duration::from_secs(3600))));
            }
        }
    }

    fn decide(&mut self, entry: &Held, ending: &Ending, changes: &mut Changes) {
        let slot = entry.slot.clone().unwrap_or_default();
        let claimed_at = slot.claimed_at.unwrap_or(self.now);
        let (outcome, timing) = match ending {
            Ending::Sent(outcome, timing) => (Some(outcome), *timing),
            _ => (None, None),
        };
        let not_before = outcome.and_then(|outcome| outcome.retry_after).map(|wait| self.now + wait);
        let verdict = outcome.map(|outcome| outcome.verdict);

        // A busy answer is this entry's own failure only if others were served since it last drew one.
        let is_singled_out = slot.deferred_at.is_some() && self.source.answered_at > slot.deferred_at;
        let is_outage = verdict == Some(Verdict::Unreachable) || verdict == Some(Verdict::Busy) && !is_singled_out;
        if slot.reported.is_none() && matches!(ending, Ending::Unsent) {
            return changes.refund(entry, slot);
        }
        if slot.reported.is_none() && is_outage {
            let due_at = Some(self.now + self.probe_delay()).max(not_before);
            return changes.refund(entry, Slot { due_at, deferred_at: Some(self.now), ..slot });
        }

        let result = match verdict {
            Some(Verdict::Rejected) => AttemptResult::Rejected,
            _ if slot.reported.is_some() => AttemptResult::Failed,
            Some(Verdict::Delivered) => AttemptResult::Delivered,
            Some(Verdict::Resent) => AttemptResult::Resent,
            Some(_) => AttemptResult::Failed,
            None => AttemptResult::Lapsed,
        };
        let reply = slot.reported.clone().or_else(|| outcome.map(|outcome| outcome.reply.clone()));
        let (started_at, took) = timing.unwrap_or((claimed_at, (self.now - claimed_at).to_std().unwrap_or_default()));
        let reply = reply.unwrap_or_else(|| "the worker's lease ran out before it gave a result".into());
        changes.attempt(
            entry,
            Attempt { result, reply, started_at, duration_ms: took.as_millis().try_into().unwrap_or(i32::MAX) },
        );

        // A crash says nothing of the entry, so the one attempt that a person asked for is still owed.
        if result == AttemptResult::Lapsed && slot.operation_id.is_some() && slot.lapses < MOST_LAPSES {
            return changes.schedule(entry, Slot { lapses: slot.lapses + 1, ..slot });
        }
        self.advanced_an_operation |= slot.operation_id.is_some();
        changes.count_outcome(slot.operation_id, result.is_success().into(), (!result.is_success()).into());
        match result {
            AttemptResult::Delivered => changes.settle(entry, Status::Resolved),
            AttemptResult::Resent => changes.settle(entry, Status::Resent),
            AttemptResult::Rejected => changes.settle(entry, Status::Dead),
            _ if slot.prior.is_some_and(|prior| prior != Status::Waiting) => changes.settle(entry, Status::Dead),
            _ => {
                let deferred_at = (verdict == Some(Verdict::Busy)).then_some(self.now);
                changes.follow_policy(entry, &self.source, not_before, Slot { deferred_at, ..Slot::default() });
            }
        }
    }
}
