//! Finds an id up to which every entry that will ever exist has been committed.

use std::time::Duration;

use crate::{Error, Result, db::Db};

const PATIENCE: Duration = Duration::from_secs(40);

/// A later id can commit before an earlier one. But taking an id locks the sequence until its transaction ends, so
/// it is enough to outlast those who hold that lock now.
pub(crate) async fn watermark(db: &Db) -> Result<i64> {
    let given_out = "select case when is_called then last_value else 0 end from restante.entry_id";
    let id = sqlx::query_scalar(given_out).fetch_one(db.pool()).await?;
    let outlast = async {
        let mut writers: Option<Vec<String>> = None;
        while writers.as_ref().is_none_or(|writers| !writers.is_empty()) {
            let holders = sqlx::query_scalar(
                "select virtualtransaction from pg_locks, pg_database d
                 where database = d.oid and datname = current_database() and relation = 'restante.entry_id'::regclass
                   and mode = 'RowExclusiveLock' and ($1::text[] is null or virtualtransaction = any($1))",
            );
            writers = Some(holders.bind(writers).fetch_all(db.pool()).await?);
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        Ok(id)
    };
    let stuck = |_| Error::Unavailable("a report has been under way for too long; trying again".into());
    tokio::time::timeout(PATIENCE, outlast).await.map_err(stuck)?
}
