//! One transaction that serves both SeaORM's entities and plain SQL.

use sea_orm::{ConnectionTrait, DbBackend, DbErr, ExecResult, QueryResult, RuntimeErr, Statement, Values};
use sea_query_sqlx::SqlxValues;
use sqlx::{AssertSqlSafe, PgConnection, Postgres, Transaction, query::Query};
use tokio::sync::Mutex;

use super::{LOCK_SPACE, Lock};
use crate::{Result, Time};

/// Rolls back when dropped. SeaORM's own transaction hides its connection, which COPY needs.
pub(crate) struct Tx(Mutex<Transaction<'static, Postgres>>);

impl Tx {
    pub(super) fn new(inner: Transaction<'static, Postgres>) -> Self {
        Self(Mutex::new(inner))
    }

    pub fn sql(&mut self) -> &mut PgConnection {
        self.0.get_mut()
    }

    pub async fn commit(self) -> Result<()> {
        Ok(self.0.into_inner().commit().await?)
    }

    /// The database's clock, which is the one that all processes agree on.
    pub async fn now(&mut self) -> Result<Time> {
        Ok(sqlx::query_scalar("select clock_timestamp()").fetch_one(self.sql()).await?)
    }

    /// Waits for a lock that lasts until the transaction ends.
    pub async fn lock(&mut self, lock: Lock) -> Result<()> {
        let query = sqlx::query("select pg_advisory_xact_lock($1, $2)").bind(LOCK_SPACE).bind(lock as i32);
        query.execute(self.sql()).await?;
        Ok(())
    }

    /// Sets a time limit, such as `statement_timeout`, until the transaction ends.
    pub async fn limit(&mut self, setting: &str, limit: std::time::Duration) -> Result<()> {
        let millis = limit.as_millis().clamp(1, i32::MAX as u128).to_string();
        sqlx::query("select set_config($1, $2, true)").bind(setting).bind(millis).execute(self.sql()).await?;
        Ok(())
    }
}

fn query(statement: Statement) -> Query<'static, Postgres, SqlxValues> {
    sqlx::query_with(AssertSqlSafe(statement.sql), SqlxValues(statement.values.unwrap_or(Values(Vec::new()))))
}

fn failed(error: sqlx::Error) -> DbErr {
    DbErr::Query(RuntimeErr::SqlxError(error.into()))
}

#[async_trait::async_trait]
impl ConnectionTrait for Tx {
    fn get_database_backend(&self) -> DbBackend {
        DbBackend::Postgres
    }

    async fn execute_raw(&self, statement: Statement) -> Result<ExecResult, DbErr> {
        query(statement).execute(&mut **self.0.lock().await).await.map(Into::into).map_err(failed)
    }

    async fn execute_unprepared(&self, sql: &str) -> Result<ExecResult, DbErr> {
        self.execute_raw(Statement::from_string(DbBackend::Postgres, sql)).await
    }

    async fn query_one_raw(&self, statement: Statement) -> Result<Option<QueryResult>, DbErr> {
        Ok(self.query_all_raw(statement).await?.into_iter().next())
    }

    async fn query_all_raw(&self, statement: Statement) -> Result<Vec<QueryResult>, DbErr> {
        let rows = query(statement).fetch_all(&mut **self.0.lock().await).await.map_err(failed)?;
        Ok(rows.into_iter().map(Into::into).collect())
    }
}
