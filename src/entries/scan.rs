//! Walks the entries from the newest to the oldest in windows of ids, within a budget of time.
//!
//! Each window is a statement of its own, so no snapshot is held for long, and each is sized by how fast the
//! last one went, so a filter that an index serves covers everything in a few steps.

use std::time::{Duration, Instant};

use sqlx::{AssertSqlSafe, FromRow, postgres::PgRow};

use super::{EntryId, query::Query};
use crate::{Error, Result, db::Db};

const FIRST_WIDTH: i64 = 2048;

/// PostgreSQL keeps no statistics on wide JSON, and guesses that any value is in one row of a hundred. It would
/// then read every entry to join the few that the payload index finds.
const FEW_ROWS: &str = "set local enable_hashjoin = off; set local enable_mergejoin = off";

pub(super) struct Scan<'a> {
    db: &'a Db,
    query: &'a Query,
    budget: Duration,
    started: Instant,
    /// The ids from `low` to `high` have not been looked at yet.
    low: i64,
    high: i64,
    first_high: i64,
    width: i64,
}

impl<'a> Scan<'a> {
    /// A scan of the entries with ids below `before`.
    pub async fn new(db: &'a Db, query: &'a Query, before: i64, budget: Duration) -> Result<Self> {
        let bounds =
            "select coalesce((select min(first_id) from restante.partition), 0), last_value from restante.entry_id";
        let (low, last): (i64, i64) = sqlx::query_as(bounds).fetch_one(db.pool()).await?;
        // The index on stages cannot tell that no open entry has some status, but the tally can.
        let any = format!("select from restante.tally e where {} limit 1", query.condition);
        let is_hopeless = query.fits_tally && query.clone().build::<()>(any).fetch_optional(db.pool()).await?.is_none();
        let high = if is_hopeless { low - 1 } else { last.min(before.saturating_sub(1)) };
        Ok(Self { db, query, budget, started: Instant::now(), low, high, first_high: high, width: FIRST_WIDTH })
    }

    /// Runs `statement`, made around the `FROM` and `WHERE` that it is given, on the next window.
    /// Returns nothing at the end of the entries or of the budget, but always makes some progress first.
    pub async fn next<T>(&mut self, statement: impl Fn(&str) -> String) -> Result<Option<Vec<T>>>
    where
        T: for<'r> FromRow<'r, PgRow> + Send + Unpin,
    {
        while self.high >= self.low && (self.high == self.first_high || self.started.elapsed() < self.budget) {
            let (mut query, low) = (self.query.clone(), self.low.max(self.high - self.width + 1));
            let sql = statement(&query.matches(low, self.high));
            let limit =
                if self.width > 1 { self.budget.max(Duration::from_millis(250)) } else { Duration::from_secs(30) };
            let joins = if self.query.suits_payload_index { FEW_ROWS } else { "" };
            let begin = format!("begin read only; set local statement_timeout = {}; {joins}", limit.as_millis());
            let mut tx = self.db.pool().begin_with(AssertSqlSafe(begin)).await?;
            let began = Instant::now();
            match query.build(sql).fetch_all(&mut *tx).await.map_err(Error::from) {
                Ok(rows) => {
                    let aim = self.budget.min(Duration::from_millis(400)) / 2;
                    let growth = (aim.as_secs_f64() / began.elapsed().as_secs_f64()).clamp(0.25, 32.0);
                    (self.high, self.width) = (low - 1, ((self.width as f64 * growth) as i64).max(1));
                    return Ok(Some(rows));
                }
                Err(error) if error.is_timeout() && self.width > 1 => self.width = (self.width / 16).max(1),
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }

    /// Up to `wanted` of the newest matches.
    pub async fn ids(&mut self, wanted: usize) -> Result<Vec<EntryId>> {
        // On the same guess it would walk back by id, expecting to fill the page soon, and never ask that index.
        let (mut ids, order) = (Vec::new(), if self.query.suits_payload_index { "e.id + 0" } else { "e.id" });
        while let more @ 1.. = wanted - ids.len()
            && let Some(rows) =
                self.next(|matches| format!("select e.id {matches} order by {order} desc limit {more}")).await?
        {
            ids.extend(rows.into_iter().map(|(id,): (EntryId,)| id));
        }
        Ok(ids)
    }

    /// The lowest id that was looked at, if there are more below it.
    pub fn stopped_at(&self) -> Option<i64> {
        (self.high >= self.low).then_some(self.high + 1)
    }
}
