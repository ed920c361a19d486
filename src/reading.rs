//! Chooses the replica or the primary for lists, charts and analysis. Nothing else ever reads the replica.

use crate::{
    Engine, Error, Result, Time,
    actor::{Actor, Permission},
    db::Db,
};

impl Engine {
    /// Runs `query` on the replica if that is well and has whatever the actor has changed, and else on the primary.
    pub async fn read<'a, T, F>(&'a self, actor: &Actor, query: impl Fn(&'a Db) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        if let Some(replica) = &self.replica
            && let Some(replayed_to) = replica.replayed_to()
            && !self.has_written_since(actor, replayed_to).await?
        {
            match replica.attempt(&query).await {
                // What it lacks may be on its way.
                Err(Error::Sql(_) | Error::Orm(_) | Error::Unavailable(_) | Error::NotFound(_)) => {}
                outcome => return outcome,
            }
        }
        query(&self.db).await
    }

    /// Call it after the actor has changed something, and before telling them so.
    pub async fn note_write(&self, actor: &Actor) {
        if self.replica.is_some() && actor.may(Permission::ReadEntries) {
            // Two seconds ahead, so that a busy token costs one write in that time.
            let note = sqlx::query(
                "update restante.account set wrote_until = clock_timestamp() + interval '2 seconds'
                 where id = $1 and (wrote_until is null or wrote_until < clock_timestamp())",
            );
            if let Err(error) = note.bind(actor.account).execute(self.db.pool()).await {
                tracing::warn!(%error, "could not note a write; its author may read from a replica that lacks it");
            }
        }
    }

    /// An operation goes on changing entries after its request has been answered.
    async fn has_written_since(&self, actor: &Actor, time: Time) -> Result<bool> {
        let has_written = sqlx::query_scalar(
            "select exists (select from restante.account where id = $1 and wrote_until >= $3)
                 or exists (select from (select * from restante.operation order by id desc limit 200) recent
                            where actor = $2 and (state = 'running' or ended_at >= $3 - interval '2 seconds'))",
        );
        Ok(has_written.bind(actor.account).bind(&actor.name).bind(time).fetch_one(self.db.pool()).await?)
    }
}
