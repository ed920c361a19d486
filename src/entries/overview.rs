//! The figures and charts that say whether anything is wrong now. All come from the rollups or an index.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;
use sqlx::AssertSqlSafe;

pub use super::figures::Period;
use super::{
    CauseId, Status,
    causes::{self, Cause},
    figures::{self, Oldest, Rates, SUMS, Window},
    rollups::Happenings,
    survey,
};
use crate::{
    Result, Time,
    actor::{Actor, Permission},
    db::Db,
    filter::Filter,
};

const MOST_CAUSES: usize = 30;

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct Trend {
    #[schema(value_type = String, format = DateTime)]
    pub start: Time,
    pub bar_seconds: i64,
    pub failed: Vec<i64>,
    pub recovered: Vec<i64>,
    pub total: Happenings,
}

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct Overview {
    #[schema(value_type = Object)]
    pub statuses: BTreeMap<Status, i64>,
    pub oldest_unresolved: Option<Oldest>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub next_retry_at: Option<Time>,
    pub rates: Rates,
    pub trend: Trend,
    /// Those with the most unresolved entries.
    pub causes: Vec<CauseTrend>,
    /// How many causes have unresolved entries.
    pub open_causes: usize,
}

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct CauseTrend {
    #[serde(flatten)]
    pub cause: Cause,
    /// Failures in each of the trend's bars.
    pub failed: Vec<i64>,
}

pub async fn overview(db: &Db, actor: &Actor, period: Period) -> Result<Overview> {
    actor.require(Permission::ReadEntries)?;
    let (groups, _) = survey::groups(db, &Filter::default()).await?;
    let mut statuses = BTreeMap::new();
    groups.iter().for_each(|((_, status), count)| *statuses.entry(*status).or_default() += count);
    let mut causes = causes::counted(db, &groups).await?;
    causes.retain(|cause| cause.unresolved > 0);
    causes.sort_by_key(|cause| -cause.unresolved);
    let open_causes = causes.len();
    causes.truncate(MOST_CAUSES);

    let ids: Vec<_> = causes.iter().map(|cause| cause.id).collect();
    let (trend, mut by_cause) = trends(db, period, None, &ids).await?;
    let next = sqlx::query_scalar(
        "select min(due_at) from restante.source s,
             lateral (select due_at from restante.schedule where source_id = s.id and due_at is not null order by 1 limit 1) next
         where not s.paused",
    );
    Ok(Overview {
        statuses,
        oldest_unresolved: figures::oldest(db).await?.into_iter().next(),
        next_retry_at: next.fetch_one(db.pool()).await?,
        rates: Rates::of(trend.total, trend.start),
        trend,
        causes: causes
            .into_iter()
            .map(|cause| CauseTrend { failed: by_cause.remove(&cause.id).unwrap_or_default(), cause })
            .collect(),
        open_causes,
    })
}

pub async fn cause_trend(db: &Db, actor: &Actor, cause: CauseId, period: Period) -> Result<Trend> {
    causes::get(db, actor, cause).await?;
    Ok(trends(db, period, Some(cause), &[]).await?.0)
}

/// The trend of `only` or of everything, and the failures of each of `apart`.
async fn trends(
    db: &Db,
    period: Period,
    only: Option<CauseId>,
    apart: &[CauseId],
) -> Result<(Trend, HashMap<CauseId, Vec<i64>>)> {
    #[derive(sqlx::FromRow)]
    struct Bucket {
        at: Time,
        cause: Option<CauseId>,
        #[sqlx(flatten)]
        happenings: Happenings,
    }
    let (Window { bucket_seconds: seconds, start }, (bar_seconds, bars)) = (period.window(), period.bars());
    let buckets = sqlx::query_as::<_, Bucket>(AssertSqlSafe(format!(
        "select at, case when cause_id = any($4) then cause_id end as cause, {SUMS}
         from restante.activity where seconds = $1 and at >= $2 and ($3::bigint is null or cause_id = $3) group by 1, 2"
    )));
    let mut trend =
        Trend { start, bar_seconds, failed: vec![0; bars], recovered: vec![0; bars], total: Happenings::default() };
    let mut by_cause: HashMap<_, _> = apart.iter().map(|cause| (*cause, vec![0; bars])).collect();
    for Bucket { at, cause, happenings } in
        buckets.bind(seconds).bind(start).bind(only).bind(apart).fetch_all(db.pool()).await?
    {
        let bar = (((at - start).num_seconds() / bar_seconds) as usize).min(bars - 1);
        trend.failed[bar] += happenings.failed;
        trend.recovered[bar] += happenings.recovered;
        trend.total += happenings;
        if let Some(failed) = cause.and_then(|cause| by_cause.get_mut(&cause)) {
            failed[bar] += happenings.failed;
        }
    }
    Ok((trend, by_cause))
}
