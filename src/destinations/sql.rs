//! Delivery by one statement in a configured database.

use std::{collections::BTreeMap, sync::Arc};

use serde::Deserialize;
use sqlx::{AssertSqlSafe, Executor, PgPool, SqlSafeStr, postgres::PgTypeInfo};

use super::{Destination, Message, Outcome, Verdict};
use crate::{Error, Result, Span, error::describe_sql};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SqlSettings {
    pub database: String,
    /// `$1` is the body as text, `$2` the entry's id and `$3` the attempt's number.
    pub statement: String,
    #[serde(default = "super::default_timeout")]
    pub timeout: Span,
}

pub(super) struct Statement {
    pool: PgPool,
    sql: Arc<str>,
    timeout: Span,
}

impl Statement {
    pub fn new(settings: &SqlSettings, databases: &BTreeMap<String, PgPool>) -> Result<Self> {
        let missing = || Error::Invalid(format!("there is no [databases.{}]", settings.database));
        let pool = databases.get(&settings.database).ok_or_else(missing)?.clone();
        Ok(Self { pool, sql: settings.statement.as_str().into(), timeout: settings.timeout })
    }

    async fn run(&self, message: &Message, body: Option<&str>) -> Outcome {
        let begin =
            AssertSqlSafe(format!("begin; set local statement_timeout = {}", self.timeout.0.as_millis().min(1 << 30)));
        let mut tx = match self.pool.begin_with(begin).await {
            Ok(tx) => tx,
            Err(sqlx::Error::PoolTimedOut) => {
                return Outcome::new(Verdict::Unreachable, "no connection to the database");
            }
            Err(error) => return Outcome::new(Verdict::Unreachable, &describe_sql(&error)),
        };
        let run = async {
            let query =
                sqlx::query(AssertSqlSafe(self.sql.clone())).bind(body).bind(message.entry).bind(message.attempt);
            let rows = query.execute(&mut *tx).await?.rows_affected();
            tx.commit().await.map(|()| rows)
        };
        match run.await {
            Ok(rows) => Outcome::new(Verdict::Delivered, &format!("rows affected: {rows}")),
            Err(error) => {
                let verdict = match error.as_database_error().and_then(|error| error.code()).as_deref() {
                    // Shutting down, read-only, or out of resources: no fault of this entry.
                    Some(code) if code.starts_with("57P") || code.starts_with("53") || code == "25006" => Verdict::Busy,
                    // The data does not fit its type, and never will.
                    Some(code) if code.starts_with("22") => Verdict::Rejected,
                    _ => Verdict::Failed,
                };
                Outcome::new(verdict, &describe_sql(&error))
            }
        }
    }
}

#[async_trait::async_trait]
impl Destination for Statement {
    async fn send(&self, message: &Message) -> Outcome {
        let Ok(body) = message.body.as_deref().map(str::from_utf8).transpose() else {
            return Outcome::new(Verdict::Rejected, "the body is not text, so it cannot be the statement's $1");
        };
        // The server enforces the limit; this one is for a server that has stopped answering.
        let outcome = tokio::time::timeout(self.timeout.0 + Span::seconds(10).0, self.run(message, body)).await;
        outcome.unwrap_or_else(|_| Outcome::new(Verdict::Failed, &format!("no answer within {}", self.timeout)))
    }

    async fn check(&self) -> Result<()> {
        let types = ["text", "int8", "int4"].map(PgTypeInfo::with_name);
        let prepared = self.pool.prepare_with(AssertSqlSafe(self.sql.clone()).into_sql_str(), &types).await;
        prepared.map(drop).map_err(|error| Error::Unavailable(describe_sql(&error)))
    }
}
