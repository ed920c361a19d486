//! The figures that the Overview, the metrics and the alerts share. Each is defined here alone.

use std::collections::HashMap;

use serde::Serialize;
use sqlx::AssertSqlSafe;

use super::{EntryId, rollups::Happenings};
use crate::{Result, Span, Time, db::Db};

pub(super) const SUMS: &str = "sum(failed)::bigint as failed, sum(recovered)::bigint as recovered,
    sum(attempts)::bigint as attempts, sum(delivered)::bigint as delivered,
    sum(first_retries)::bigint as first_retries, sum(waited_ms)::bigint as waited_ms";

word_enum!(Period { TwoHours = "2h", Day = "24h", Week = "7d", Month = "30d" });

impl Period {
    /// The seconds in each bar of a chart, and the number of bars.
    pub(super) fn bars(self) -> (i64, usize) {
        match self {
            Self::TwoHours => (60, 120),
            Self::Day => (900, 96),
            Self::Week => (7200, 84),
            Self::Month => (21_600, 120),
        }
    }

    pub(crate) fn window(self) -> Window {
        let ((bar_seconds, bars), now) = (self.bars(), chrono::Utc::now().timestamp());
        Window::from(bar_seconds.min(7200), now - now % bar_seconds - (bars as i64 - 1) * bar_seconds)
    }
}

/// The activity from `start` until now, read from the buckets of one width.
#[derive(Clone, Copy)]
pub(crate) struct Window {
    pub bucket_seconds: i32,
    pub start: Time,
}

impl Window {
    fn from(bucket_seconds: i64, start: i64) -> Self {
        Self { bucket_seconds: bucket_seconds as i32, start: Time::from_timestamp(start, 0).unwrap_or_default() }
    }

    /// At least `span`, reaching back to the start of a bucket of the narrowest kind that is kept for so long.
    pub fn last(span: Span) -> Self {
        let bucket = match span.0.as_secs() / 3600 {
            ..5 => 60,
            5..70 => 900,
            _ => 7200,
        };
        let start = chrono::Utc::now().timestamp() - span.0.as_secs() as i64;
        Self::from(bucket, start - start.rem_euclid(bucket))
    }
}

#[derive(Clone, Copy, Debug, Serialize, utoipa::ToSchema)]
pub struct Rates {
    /// Attempts a second.
    pub retry_rate: f64,
    /// The mean number of seconds from an entry's arrival to its first attempt.
    pub time_to_retry: Option<f64>,
    /// The share of attempts that were delivered, and not then reported as failed.
    pub success_rate: Option<f64>,
}

impl Rates {
    pub(crate) fn of(total: Happenings, since: Time) -> Self {
        let ratio = |part: f64, whole: i64| (whole > 0).then(|| part.max(0.0) / whole as f64);
        Self {
            retry_rate: total.attempts as f64 / (chrono::Utc::now() - since).num_seconds().max(1) as f64,
            time_to_retry: ratio(total.waited_ms as f64 / 1000.0, total.first_retries),
            success_rate: ratio(total.delivered as f64, total.attempts),
        }
    }
}

/// What happened in each source, by its id: within `window`, or ever.
pub(crate) async fn activity(db: &Db, window: Option<Window>) -> Result<HashMap<i64, Happenings>> {
    #[derive(sqlx::FromRow)]
    struct Row {
        source_id: i64,
        #[sqlx(flatten)]
        happenings: Happenings,
    }
    let rows = match window {
        Some(_) => "restante.activity join restante.cause c on c.id = cause_id where seconds = $1 and at >= $2",
        None => "restante.activity_by_day",
    };
    let query = sqlx::query_as::<_, Row>(AssertSqlSafe(format!("select source_id, {SUMS} from {rows} group by 1")));
    let query = query.bind(window.map(|window| window.bucket_seconds)).bind(window.map(|window| window.start));
    Ok(query.fetch_all(db.pool()).await?.into_iter().map(|row| (row.source_id, row.happenings)).collect())
}

#[derive(Clone, Debug, Serialize, sqlx::FromRow, utoipa::ToSchema)]
pub struct Oldest {
    pub id: EntryId,
    pub source: String,
    #[schema(value_type = String, format = DateTime)]
    pub failed_at: Time,
}

impl Oldest {
    pub fn age_seconds(&self) -> i64 {
        (chrono::Utc::now() - self.failed_at).num_seconds().max(0)
    }
}

/// Each source's oldest unresolved entry, the oldest first.
pub(crate) async fn oldest(db: &Db) -> Result<Vec<Oldest>> {
    let oldest = sqlx::query_as(
        "select e.id, s.name as source, e.failed_at from restante.source s, lateral (
             select id, failed_at from restante.entry
             where source_id = s.id and stage in ('open', 'resent') order by failed_at limit 1) e
         order by e.failed_at",
    );
    Ok(oldest.fetch_all(db.pool()).await?)
}
