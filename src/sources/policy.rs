//! A source's settings, and the delays that follow from them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    Error, Result, Span,
    destinations::{DestinationSettings, Kind},
};

/// A `[sources.NAME]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SourceSettings {
    pub destination: Option<DestinationSettings>,
    pub retry: Option<Backoff>,
    pub concurrency: Option<u32>,
    pub rate: Option<f64>,
    pub assume_resolved_after: Option<Span>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Backoff {
    /// With 0, entries are retried by hand only.
    pub max_attempts: u32,
    pub base: Span,
    pub cap: Span,
}

impl Default for Backoff {
    fn default() -> Self {
        Self { max_attempts: 8, base: Span::seconds(10), cap: Span::seconds(3600) }
    }
}

impl Backoff {
    /// The wait before the attempt that follows `attempts`: from half to all of `base × 2^attempts`, within the cap.
    pub fn delay(&self, attempts: i32) -> Duration {
        let ceiling = (self.base.0.as_secs_f64() * 2f64.powi(attempts.clamp(0, 200))).min(self.cap.0.as_secs_f64());
        Duration::from_secs_f64(ceiling * rand::random_range(0.5..1.0))
    }

    /// The wait before probing a destination that has been down for `so_far`. Waiting as long again doubles it.
    pub fn probe_delay(&self, so_far: Duration) -> Duration {
        let within = |span: Span, longest| span.0.clamp(Duration::from_millis(100), Duration::from_secs(longest));
        so_far.max(within(self.base, 1)).min(within(self.cap, 30)).mul_f64(rand::random_range(0.75..1.0))
    }
}

/// What is published of a source that has a destination.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Policy {
    pub retry: Backoff,
    /// How many deliveries may be under way, across all processes.
    pub concurrency: u32,
    /// Deliveries a second, across all processes.
    pub rate: Option<f64>,
    pub assume_resolved_after: Option<Span>,
}

impl SourceSettings {
    pub(crate) fn policy(&self) -> Result<Option<Policy>> {
        if self.concurrency.is_some_and(|concurrency| !(1..=100_000).contains(&concurrency)) {
            return Err(Error::Invalid("concurrency must be from 1 to 100,000".into()));
        }
        if self.rate.is_some_and(|rate| !(0.001..=1e9).contains(&rate)) {
            return Err(Error::Invalid("rate must be 0.001 a second or more; leave it out for no limit".into()));
        }
        Ok(self.destination.as_ref().map(|destination| Policy {
            // A replay to a topic reaches every consumer group, so none is sent unasked.
            retry: self.retry.unwrap_or_else(|| match destination.describe().0.is_broker() {
                true => Backoff { max_attempts: 0, ..Backoff::default() },
                false => Backoff::default(),
            }),
            // Pull workers bound themselves by how much they claim.
            concurrency: self.concurrency.unwrap_or(if destination.describe().0 == Kind::Pull { 100_000 } else { 16 }),
            rate: self.rate,
            assume_resolved_after: self.assume_resolved_after,
        }))
    }
}
