//! Clears up after workers that died.

use super::{ExportId, Exports, build::scheduler_event};
use crate::{Result, db::Topic};

const MOST_TRIES: i32 = 3;

impl Exports {
    /// The duty that takes exports back from workers that died, and removes what dead tries wrote.
    /// Returns how many of both.
    pub async fn rescue(&self) -> Result<u64> {
        let mut tx = self.db.begin().await?;
        let rescued: Vec<(ExportId, bool)> = sqlx::query_as(
            "update restante.export
             set lease = null, phase = null, state = case when tries >= $1 then 'FAILED' else 'PENDING' end,
                 ended_at = case when tries >= $1 then now() end,
                 error = case when tries >= $1 then 'building it was cut short three times, by a crash or the loss of the database' end
             where state = 'RUNNING' and lease_until <= now() returning id, state = 'FAILED'",
        )
        .bind(MOST_TRIES)
        .fetch_all(tx.sql())
        .await?;
        for (id, _) in rescued.iter().filter(|(_, has_failed)| *has_failed) {
            scheduler_event("export.fail", *id).record(&tx).await?;
        }
        tx.commit().await?;
        if !rescued.is_empty() {
            self.db.wake(Topic::Exports).await;
        }

        // A try whose lease is no longer the export's can never make it READY.
        let abandoned: Vec<(String, String)> = sqlx::query_as(
            "select u.object_key, u.location from restante.export_upload u join restante.export e on e.id = u.export_id
             where e.lease is distinct from u.lease and e.object_key is distinct from u.object_key",
        )
        .fetch_all(self.db.pool())
        .await?;
        let mut outcome = Ok((rescued.len() + abandoned.len()) as u64);
        for (key, location) in abandoned {
            if let Err(error) = self.discard(&key, &location).await {
                outcome = Err(error);
            }
        }
        outcome
    }
}
