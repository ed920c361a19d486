//! The ends of an export: cancelling, and destroying the package.

use std::collections::HashMap;

use super::{Export, ExportId, Exports, build::scheduler_event};
use crate::{Error, Result, actor::Actor, audit::Event, text};

impl Exports {
    /// Fails an export that is PENDING or RUNNING. Its worker notices within a second and clears up.
    pub async fn cancel(&self, actor: &Actor, id: ExportId) -> Result<Export> {
        let cancel =
            "update restante.export set state = 'FAILED', error = $2, end_reason = $2, ended_at = now(), lease = null, phase = null
                      where id = $1 and state in ('PENDING', 'RUNNING')";
        self.change(actor, id, "cancel", cancel, format!("cancelled by {}", actor.name), None).await?;
        self.get(actor, id).await
    }

    /// Brings a READY package's expiry forward to now, and destroys it.
    pub async fn delete(&self, actor: &Actor, id: ExportId, reason: Option<&str>) -> Result<Export> {
        let reason = text::remark(reason)?;
        let words = format!(
            "deleted early by {}{}",
            actor.name,
            reason.as_ref().map_or(String::new(), |reason| format!(": {reason}"))
        );
        let expire = "update restante.export set expires_at = now(), end_reason = $2 where id = $1 and state = 'READY' and expires_at > now()";
        self.change(actor, id, "delete", expire, words, reason).await?;
        self.expire(Some(id)).await?;
        self.get(actor, id).await
    }

    async fn change(
        &self,
        actor: &Actor,
        id: ExportId,
        verb: &str,
        sql: &'static str,
        words: String,
        reason: Option<String>,
    ) -> Result<()> {
        self.own(actor, id).await?;
        let mut tx = self.db.begin().await?;
        if sqlx::query(sql).bind(id).bind(words).execute(tx.sql()).await?.rows_affected() == 0 {
            drop(tx);
            return Err(Error::Conflict(format!(
                "export {id} is {}, so there is nothing to {verb}",
                self.get(actor, id).await?.state
            )));
        }
        Event::new(actor, &format!("export.{verb}"), format!("export {id}")).reason(reason).record(&tx).await?;
        tx.commit().await
    }

    /// The duty that destroys packages past their expiry. Returns how many became EXPIRED.
    pub async fn expire_due(&self) -> Result<u64> {
        self.expire(None).await
    }

    async fn expire(&self, only: Option<ExportId>) -> Result<u64> {
        // A failure ends the pass for its store, so those that have failed take turns: one may be undeletable.
        let due = sqlx::query_as::<_, (ExportId, String, String)>(
            "select id, object_key, location from restante.export
             where state = 'READY' and expires_at <= now() and ($1::bigint is null or id = $1) order by error is not null, random()",
        );
        let (mut expired, mut failed_stores) = (0, HashMap::new());
        for (id, key, location) in due.bind(only).fetch_all(self.db.pool()).await? {
            if !failed_stores.contains_key(&location)
                && let Err(error) = async { self.store_at(&location).await?.destroy(&key).await }.await
            {
                failed_stores.insert(location.clone(), format!("the package could not be deleted yet: {error}"));
            }
            let mut tx = self.db.begin().await?;
            if let Some(error) = failed_stores.get(&location) {
                let overdue = "update restante.export set error = $2 where id = $1 and state = 'READY' and error is distinct from $2";
                sqlx::query(overdue).bind(id).bind(error).execute(tx.sql()).await?;
            } else {
                let gone = "update restante.export set state = 'EXPIRED', ended_at = now(), error = null where id = $1 and state = 'READY'";
                if sqlx::query(gone).bind(id).execute(tx.sql()).await?.rows_affected() == 1 {
                    scheduler_event("export.expire", id)
                        .detail(serde_json::json!({ "location": location }))
                        .record(&tx)
                        .await?;
                    expired += 1;
                }
            }
            tx.commit().await?;
        }
        Ok(expired)
    }
}
