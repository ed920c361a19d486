//! Retrying: claiming due entries under a lease, delivering them, and settling what came of it.

mod claim;
mod courier;
mod desk;
mod overdue;
pub mod pull;
mod settle;
mod test_delivery;

use std::time::Duration;

pub use courier::deliver;
pub use overdue::{assume_resolved, rescue};
pub(crate) use test_delivery::test_delivery;

use crate::{Result, db::Db};

/// For each source but the `busy` that is sent to and has something scheduled, its folded name and how long until it is due.
pub async fn upcoming(db: &Db, busy: &[&str]) -> Result<Vec<(String, Duration)>> {
    let due: Vec<(String, f64)> = sqlx::query_as(
        "select folded_name, extract(epoch from greatest(due_at, probe_at, now()) - now())::float8
         from restante.source s, lateral (
             (select now() as due_at from restante.schedule where source_id = s.id and due_at is null and lease_id is null
              order by urgent desc, priority desc limit 1)
             union all
             (select due_at from restante.schedule where source_id = s.id and due_at is not null order by due_at limit 1)
             limit 1) next
         where destination <> 'pull' and not paused and folded_name <> all($1)",
    )
    .bind(busy)
    .fetch_all(db.pool())
    .await?;
    Ok(due.into_iter().map(|(source, seconds)| (source, Duration::from_secs_f64(seconds))).collect())
}
