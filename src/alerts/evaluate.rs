//! The duty that keeps each alert's state in the database, and queues a notification in the transaction that changes
//! it, so that however many processes run, an alert fires once and clears once.

use std::time::{Duration, Instant};

use super::{
    Alerts,
    observe::Sighting,
    rule::{Rule, Watch},
};
use crate::{
    Error, Result,
    db::{LOCK_SPACE, Lock, Topic, Tx},
    entries::ledger::column,
};

/// A rule rests for this many times as long as it took, so that a slow filter costs the database little.
const REST: u32 = 20;
/// A rule that no process has looked at for this long has been taken out of the configuration.
const FORGOTTEN: Duration = Duration::from_secs(120);

impl Alerts {
    /// Looks at every rule, and fires and clears their alerts.
    pub async fn evaluate(&self) -> Result<()> {
        let (mut resting, mut outcome) = (self.resting.lock().await, Ok(()));
        for rule in &self.rules {
            let began = Instant::now();
            if resting.get(&rule.name).is_none_or(|until| *until <= began) {
                // One rule that cannot be looked at must not silence the others.
                let checked = self.check(rule).await;
                outcome = outcome
                    .and(checked.map_err(|error| Error::Unavailable(format!("[alerts.{}]: {error}", rule.name))));
                let took = began.elapsed();
                resting.extend(
                    (took.as_millis() > 500).then(|| (rule.name.clone(), began + (took * REST).min(FORGOTTEN / 2))),
                );
            }
        }
        let mut tx = self.db.begin().await?;
        let removed = "rule <> all($1) and seen_at < now() - $2";
        sqlx::query(clear(removed))
            .bind(column(&self.rules, |rule| &rule.name))
            .bind(FORGOTTEN)
            .execute(tx.sql())
            .await?;
        tx.commit().await.and(outcome)
    }

    async fn check(&self, rule: &Rule) -> Result<()> {
        // Held while looking too, or a process with an older sight could undo another's newer one.
        let mut tx = self.db.begin().await?;
        let lock =
            sqlx::query_scalar("select pg_try_advisory_xact_lock($1, $2)").bind(LOCK_SPACE).bind(Lock::Alerts as i32);
        if lock.fetch_one(tx.sql()).await? {
            let queued = record(&mut tx, rule, &rule.observe(&self.db, &self.bridges).await?).await?;
            tx.commit().await?;
            if queued > 0 {
                self.db.nudge(Topic::Notifications);
            }
        }
        Ok(())
    }
}

/// The statement that ends the alerts for which `condition` holds, and tells those who were told of them.
fn clear(condition: &str) -> sqlx::AssertSqlSafe<String> {
    sqlx::AssertSqlSafe(format!(
        "with cleared as (delete from restante.alert where {condition} returning *)
         insert into restante.notification (notifier, kind, rule, subject, title, path)
         select unnest(notified), 'alert.cleared', rule, subject, title, path from cleared where not is_news"
    ))
}

/// Returns how many notifications it queued.
async fn record(tx: &mut Tx, rule: &Rule, seen: &[Sighting]) -> Result<u64> {
    let subjects = column(seen, |sighting| &sighting.subject);
    let cleared = sqlx::query(clear("rule = $1 and subject <> all($2)")).bind(&rule.name).bind(&subjects);
    let cleared = cleared.execute(tx.sql()).await?.rows_affected();
    if seen.is_empty() {
        return Ok(cleared);
    }
    sqlx::query(
        "insert into restante.alert (rule, is_news, subject, title, path) select $1, $2, * from unnest($3, $4, $5)
         on conflict (rule, subject) do update set title = excluded.title, path = excluded.path, seen_at = now()",
    )
    .bind(&rule.name)
    .bind(rule.watch == Watch::ExportReady)
    .bind(&subjects)
    .bind(column(seen, |sighting| &sighting.title))
    .bind(column(seen, |sighting| &sighting.path))
    .execute(tx.sql())
    .await?;
    let fire = sqlx::query(
        "with fired as (update restante.alert set fired_at = now(), notified = $3
                        where rule = $1 and fired_at is null and since <= now() - $2 returning *)
         insert into restante.notification (notifier, kind, rule, subject, title, path)
         select unnest(notified), case when is_news then 'export.ready' else 'alert.firing' end, rule, subject, title, path
         from fired",
    );
    Ok(cleared
        + fire.bind(&rule.name).bind(rule.hold.whole()).bind(&rule.notify).execute(tx.sql()).await?.rows_affected())
}
