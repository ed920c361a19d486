//! Counts, facets and a histogram for a filter: from the rollups where they can answer, or else a bounded scan.

use std::{collections::BTreeMap, time::Duration};

use serde::Serialize;

use super::{
    CauseId, Status,
    causes::{self, Cause},
    query::Query,
    scan::Scan,
    search::Summary,
};
use crate::{
    Listing, Result, Time,
    actor::{Actor, Permission},
    db::Db,
    filter::{Field, Filter, Subject, Term, Value},
    sources::{self, UnknownSource},
};

/// Short enough to run beside a page's rows without holding them up.
pub const GLANCE: Duration = Duration::from_millis(12);
pub const THOROUGH: Duration = Duration::from_secs(3);

/// A scan stops once it has counted this many.
const ENOUGH: i64 = 250_000;
const MOST_BARS: i64 = 96;
const BAR_SECONDS: &[i64] = &[60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 43_200, 86_400, 604_800];

pub(crate) type Groups = BTreeMap<(CauseId, Status), i64>;

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct Survey {
    pub count: i64,
    /// If not, the count and the facets are of the newest matches only.
    pub is_exact: bool,
    #[schema(value_type = Object)]
    pub statuses: BTreeMap<Status, i64>,
    pub sources: BTreeMap<String, i64>,
    pub causes: Vec<Cause>,
    pub histogram: Histogram,
    pub unknown_sources: Vec<UnknownSource>,
}

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct Histogram {
    #[schema(value_type = String, format = DateTime)]
    pub start: Time,
    pub bar_seconds: i64,
    pub bars: Vec<i64>,
    /// If not, it shows the newest matches only.
    pub is_complete: bool,
}

/// The survey to show beside the first page of a list. If that holds every match, they are counted by id.
pub async fn of_first_page(db: &Db, actor: &Actor, glance: Survey, page: &Listing<Summary>) -> Result<Survey> {
    if glance.is_exact || page.next.is_some() {
        return Ok(glance);
    }
    let ids = Filter::ids(&page.items.iter().map(|entry| entry.id).collect::<Vec<_>>());
    Ok(Survey { unknown_sources: glance.unknown_sources, ..survey(db, actor, &ids, THOROUGH).await? })
}

pub async fn survey(db: &Db, actor: &Actor, filter: &Filter, budget: Duration) -> Result<Survey> {
    actor.require(Permission::ReadEntries)?;
    let query = Query::compile(db, filter).await?;
    let (scanned, minutes, is_complete) = scan(db, &query, budget).await?;
    let (histogram, is_exact) = (histogram(&minutes, is_complete), is_complete || query.fits_tally);
    let (groups, by_status, by_source) = if query.fits_tally {
        // A facet shows what choosing each of its values would give, so it leaves its own term out.
        let statuses = Status::ALL.iter().map(|status| Value::exact(status.as_str())).collect();
        let any_status = filter.without(Field::Status).and(Term::Is(Subject::Field(Field::Status), statuses));
        let by_status = tally(db, Query::compile(db, &any_status).await?).await?;
        let by_source = tally(db, Query::compile(db, &filter.without(Field::Source)).await?).await?;
        (tally(db, query).await?, by_status, by_source)
    } else {
        (scanned.clone(), scanned.clone(), scanned)
    };
    let (mut statuses, mut sources) = (BTreeMap::new(), BTreeMap::new());
    for ((_, status), count) in by_status {
        *statuses.entry(status).or_default() += count;
    }
    for cause in causes::counted(db, &by_source).await? {
        *sources.entry(cause.source).or_default() += cause.count;
    }
    Ok(Survey {
        count: groups.values().sum(),
        is_exact,
        statuses,
        sources,
        causes: causes::counted(db, &groups).await?,
        histogram,
        unknown_sources: sources::unknown_in(db.pool(), filter).await?,
    })
}

/// The matching entries by cause and status, and whether all were counted.
pub(crate) async fn groups(db: &Db, filter: &Filter) -> Result<(Groups, bool)> {
    let query = Query::compile(db, filter).await?;
    if query.fits_tally {
        return Ok((tally(db, query).await?, true));
    }
    scan(db, &query, THOROUGH).await.map(|(groups, _, is_complete)| (groups, is_complete))
}

async fn tally(db: &Db, query: Query) -> Result<Groups> {
    let sql = format!("select cause_id, status, entries from restante.tally e where {}", query.condition);
    let rows: Vec<(CauseId, Status, i64)> = query.build(sql).fetch_all(db.pool()).await?;
    Ok(rows.into_iter().map(|(cause, status, count)| ((cause, status), count)).collect())
}

/// The groups, the counts by the second at which each minute starts, and whether it reached the end.
async fn scan(db: &Db, query: &Query, budget: Duration) -> Result<(Groups, BTreeMap<i64, i64>, bool)> {
    let mut scan = Scan::new(db, query, i64::MAX, budget).await?;
    let (mut groups, mut minutes, mut counted) = (Groups::new(), BTreeMap::new(), 0);
    let statement = |matches: &str| {
        format!(
            "select e.cause_id, e.status, date_bin('1 minute', e.failed_at, 'epoch'), count(*) {matches}
             group by grouping sets ((1, 2), 3)"
        )
    };
    while counted < ENOUGH
        && let Some(rows) = scan.next::<(Option<CauseId>, Option<Status>, Option<Time>, i64)>(statement).await?
    {
        for (cause, status, minute, count) in rows {
            if let Some(group) = cause.zip(status) {
                *groups.entry(group).or_default() += count;
                counted += count;
            } else if let Some(minute) = minute {
                *minutes.entry(minute.timestamp()).or_default() += count;
            }
        }
    }
    Ok((groups, minutes, scan.stopped_at().is_none()))
}

fn histogram(minutes: &BTreeMap<i64, i64>, is_complete: bool) -> Histogram {
    let last = minutes.keys().next_back().copied().unwrap_or_else(|| chrono::Utc::now().timestamp());
    let first = minutes.keys().next().map_or(last, |first| *first).min(last - 47 * 60);
    let needed = (last - first) / (MOST_BARS - 1) + 1;
    let bar_seconds = BAR_SECONDS.iter().copied().find(|seconds| *seconds >= needed).unwrap_or(needed);
    let start = first - first.rem_euclid(bar_seconds);
    let mut bars = vec![0; ((last - start) / bar_seconds + 1) as usize];
    for (minute, count) in minutes {
        bars[((minute - start) / bar_seconds) as usize] += count;
    }
    Histogram { start: Time::from_timestamp(start, 0).unwrap_or_default(), bar_seconds, bars, is_complete }
}
