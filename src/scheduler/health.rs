//! What each duty last did, kept in the database so that any process can show it.

use std::time::{Duration, Instant};

use serde::Serialize;

use super::Duty;
use crate::{
    Error, Result, Time,
    actor::{Actor, Permission},
    db::Db,
};

/// A duty whose outcome has not changed says so only this often.
const QUIET: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct Health {
    /// Whether this process hears notifications. If not, it is polling.
    pub is_listening: bool,
    pub postgres: String,
    pub partitions: i64,
    pub inbox: i64,
    pub duties: Vec<DutyHealth>,
}

#[derive(Clone, Debug, Serialize, sqlx::FromRow, utoipa::ToSchema)]
pub struct DutyHealth {
    pub name: String,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub succeeded_at: Option<Time>,
    /// Why the latest pass failed, if it did.
    pub error: Option<String>,
}

pub async fn health(db: &Db, actor: &Actor) -> Result<Health> {
    actor.require(Permission::Administer)?;
    let facts = "select current_setting('server_version'), (select count(*) from restante.partition), (select count(*) from restante.inbox)";
    let (postgres, partitions, inbox) = sqlx::query_as(facts).fetch_one(db.pool()).await?;
    let duties = sqlx::query_as("select * from restante.duty order by name").fetch_all(db.pool()).await?;
    Ok(Health { is_listening: db.is_listening(), postgres, partitions, inbox, duties })
}

pub(super) struct Reporter {
    duty: Duty,
    last: Option<(Instant, Option<String>)>,
}

impl Reporter {
    pub fn new(duty: Duty) -> Self {
        Self { duty, last: None }
    }

    pub async fn report(&mut self, db: &Db, error: Option<&Error>) {
        let error = error.map(Error::to_string);
        if self.last.as_ref().is_some_and(|(at, last)| *last == error && at.elapsed() < QUIET) {
            return;
        }
        if let Some(error) = &error {
            tracing::warn!(duty = %self.duty, error, "a pass failed");
        }
        let record = sqlx::query(
            "insert into restante.duty as d values ($1, case when $2::text is null then now() end, $2)
             on conflict (name) do update set succeeded_at = coalesce(excluded.succeeded_at, d.succeeded_at), error = $2",
        );
        // If the database is down, the pass has just said so.
        drop(record.bind(self.duty).bind(&error).execute(db.pool()).await);
        self.last = Some((Instant::now(), error));
    }
}
