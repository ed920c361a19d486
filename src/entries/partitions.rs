//! The duty that makes partitions before they are needed, and builds their payload indexes in bulk.

use sqlx::{AssertSqlSafe, Connection, PgConnection};

use crate::{
    Result,
    db::{Db, LOCK_SPACE, Lock},
};

/// Below this many entries, reading a partition is about as fast as asking its index.
const WORTH_AN_INDEX: i64 = 5000;

/// During a flood, only partitions this far behind are indexed.
const FLOOD_LAG: i64 = 2_000_000;

/// Builds at most one index, and returns how many.
pub async fn maintain(db: &Db) -> Result<u64> {
    let mut tx = db.begin().await?;
    tx.limit("lock_timeout", std::time::Duration::from_secs(2)).await?;
    sqlx::query("select restante.ensure_partition(last_value + 50000) from restante.entry_id")
        .execute(tx.sql())
        .await?;
    tx.commit().await?;

    let Some(_) = unindexed(&mut *db.pool().acquire().await?).await? else { return Ok(0) };
    // A connection of its own, so that the session's lock ends with it whatever happens.
    let mut connection = db.pool().acquire().await?.detach();
    let lock = sqlx::query_scalar("select pg_try_advisory_lock($1, $2)").bind(LOCK_SPACE).bind(Lock::Indexes as i32);
    let mut built = 0;
    if lock.fetch_one(&mut connection).await?
        && let Some((number, is_full)) = unindexed(&mut connection).await?
    {
        let mut statements = vec!["set maintenance_work_mem = '128MB'".to_owned()];
        if is_full {
            statements.push(format!("select restante.index_partition({number})"));
        } else {
            // A build that was interrupted leaves an invalid index behind.
            statements.push(format!("drop index concurrently if exists restante.entry_content_{number}_payload"));
            let create = sqlx::query_scalar("select restante.payload_index_statement($1, 'concurrently')");
            statements.push(create.bind(number).fetch_one(&mut connection).await?);
        }
        statements.push(format!("select restante.analyze_partition({number})"));
        for statement in statements {
            sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut connection).await?;
        }
        built = 1;
    }
    connection.close().await?;
    Ok(built)
}

/// The newest partition that should have an index now and has none, and whether it is full.
///
/// Only the tables' owner can index one that still takes entries without holding those up.
async fn unindexed(connection: &mut PgConnection) -> Result<Option<(i32, bool)>> {
    let query = sqlx::query_as(
        "with head as (
             select last_value as id, coalesce((select received_at > now() - interval '3 seconds' from restante.entry
                                                where id <= last_value - 3000 order by id desc limit 1), false) as flooding,
                    (select pg_has_role(relowner, 'usage') from pg_class where oid = 'restante.entry'::regclass) as is_owner
             from restante.entry_id)
         select number, last_id < id from restante.partition, head
         where case when flooding then last_id < id - $2 else last_id < id or is_owner and first_id <= id - $1 end
           and not exists (select from pg_index where indisvalid
                           and indexrelid = to_regclass(format('restante.entry_content_%s_payload', number)))
         order by number desc limit 1",
    );
    Ok(query.bind(WORTH_AN_INDEX).bind(FLOOD_LAG).fetch_optional(connection).await?)
}
