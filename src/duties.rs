//! What each duty last did, kept in the database so that any process can show it.

use std::time::{Duration, Instant};

use serde::Serialize;

use crate::{
    Error, Result, Time,
    actor::{Actor, Permission},
    db::Db,
};

/// A duty whose outcome has not changed says so only this often.
const QUIET: Duration = Duration::from_secs(30);
/// How far past its time a duty may be before it counts as stalled.
const LEEWAY: Duration = Duration::from_secs(300);

#[derive(Clone, Debug, Serialize, sqlx::FromRow, utoipa::ToSchema)]
pub struct DutyHealth {
    pub name: String,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub succeeded_at: Option<Time>,
    /// Why the latest pass failed, if it did.
    pub error: Option<String>,
    pub is_stalled: bool,
}

pub async fn health(db: &Db, actor: &Actor) -> Result<Vec<DutyHealth>> {
    actor.require(Permission::Monitor)?;
    list(db).await
}

pub(crate) async fn list(db: &Db) -> Result<Vec<DutyHealth>> {
    // One pass at a package may take hours, and shows that it is alive by its lease.
    let duties = sqlx::query_as(
        "select *, expected_by < now() and not (name = 'packages' and exists (
                       select from restante.export where state = 'RUNNING' and lease_until > now())) as is_stalled
         from restante.duty order by name",
    );
    Ok(duties.fetch_all(db.pool()).await?)
}

pub(crate) struct Reporter {
    duty: &'static str,
    every: Duration,
    last: Option<(Instant, Option<String>)>,
}

impl Reporter {
    pub fn new(duty: &'static str, every: Duration) -> Self {
        Self { duty, every, last: None }
    }

    pub async fn report(&mut self, db: &Db, error: Option<&Error>) {
        let error = error.map(Error::to_string);
        if self.last.as_ref().is_some_and(|(at, last)| *last == error && at.elapsed() < QUIET) {
            return;
        }
        if let Some(error) = &error {
            tracing::warn!(duty = self.duty, error, "a pass failed");
        }
        let record = sqlx::query(
            "insert into restante.duty as d values ($1, case when $2::text is null then now() end, $2, now() + $3)
             on conflict (name) do update set succeeded_at = coalesce(excluded.succeeded_at, d.succeeded_at), error = $2,
                 expected_by = case when $2 is null then excluded.expected_by else d.expected_by end",
        );
        // If the database is down, the pass has just said so.
        drop(record.bind(self.duty).bind(&error).bind(self.every + LEEWAY).execute(db.pool()).await);
        self.last = Some((Instant::now(), error));
    }
}
