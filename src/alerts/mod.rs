//! Alerts. The duty here keeps each one's state in the database, and queues a notification in the transaction that
//! changes it, so that however many processes run, an alert fires once and clears once.

mod notify;
mod observe;
mod rule;

use std::{
    collections::{BTreeMap, HashMap},
    path::Path,
    time::{Duration, Instant},
};

pub use notify::{NotifierHealth, NotifierSettings};
use observe::Sighting;
pub use rule::RuleSettings;
pub(crate) use rule::rules;
use rule::{Rule, Watch};
use serde::Serialize;
use url::Url;

use crate::{
    Error, Result, Time,
    actor::{Actor, Permission},
    db::{Db, LOCK_SPACE, Lock, Topic, Tx},
    duties,
    entries::ledger::column,
};

/// A rule rests for this many times as long as it took, so that a slow filter costs the database little.
const REST: u32 = 20;
/// A rule that no process has looked at for this long has been taken out of the configuration.
const FORGOTTEN: Duration = Duration::from_secs(120);

pub struct Alerts {
    db: Db,
    rules: Vec<Rule>,
    notifiers: BTreeMap<String, notify::Notifier>,
    /// The names of those in the configuration.
    bridges: Vec<String>,
    /// Where links lead, with no slash at its end.
    site: String,
    resting: tokio::sync::Mutex<HashMap<String, Instant>>,
}

#[derive(Clone, Debug, Serialize, sqlx::FromRow, utoipa::ToSchema)]
pub struct Alert {
    pub rule: String,
    pub subject: String,
    pub title: String,
    /// Of the page that shows it, within the dashboard.
    pub path: String,
    #[schema(value_type = String, format = DateTime)]
    pub since: Time,
}

impl Alerts {
    pub(crate) fn new(
        db: Db,
        settings: &BTreeMap<String, RuleSettings>,
        notifiers: &BTreeMap<String, NotifierSettings>,
        bridges: Vec<String>,
        site: Option<&Url>,
        base: &Path,
    ) -> Result<Self> {
        let open = |(name, settings): (&String, &NotifierSettings)| {
            let notifier =
                settings.open(base).map_err(|error| Error::Invalid(format!("[notifiers.{name}]: {error}")))?;
            Ok((name.clone(), notifier))
        };
        Ok(Self {
            db,
            rules: rules(settings, notifiers)?,
            notifiers: notifiers.iter().map(open).collect::<Result<_>>()?,
            bridges,
            site: site.map_or("", |url| url.as_str().trim_end_matches('/')).into(),
            resting: Default::default(),
        })
    }

    /// The alerts that are firing, newest first.
    pub async fn firing(&self, actor: &Actor) -> Result<Vec<Alert>> {
        actor.require(Permission::Monitor)?;
        let firing = sqlx::query_as(
            "select * from restante.alert where fired_at is not null and not is_news and rule = any($1)
             order by since desc, rule, subject",
        );
        let mut firing: Vec<Alert> =
            firing.bind(column(&self.rules, |rule| &rule.name)).fetch_all(self.db.pool()).await?;
        // The duty that raises alerts cannot tell of its own stalling.
        if let Some(duty) = self.own_duty_if_stalled().await? {
            let title = "Background work has stalled. Is any server running the duties?".into();
            let (rule, since) = (Watch::DutyStalled.to_string(), duty.succeeded_at.unwrap_or_else(chrono::Utc::now));
            firing.retain(|alert| alert.rule != rule);
            firing.insert(0, Alert { rule, subject: String::new(), title, path: "/settings".into(), since });
        }
        Ok(firing)
    }

    async fn own_duty_if_stalled(&self) -> Result<Option<duties::DutyHealth>> {
        Ok(duties::list(&self.db).await?.into_iter().find(|duty| duty.name == "alerts" && duty.is_stalled))
    }

    /// For a process that runs no duties: if no other does either, it is the only one that can say so.
    pub async fn stand_in(&self) -> Result<()> {
        if self.own_duty_if_stalled().await?.is_some() {
            self.evaluate().await?;
            while self.send_due().await? > 0 {}
        }
        Ok(())
    }

    /// A warning for each rule about a source that is not among `known`.
    pub(crate) fn unknown_sources(&self, known: &[String]) -> Vec<String> {
        let is_stray =
            |rule: &&Rule| rule.watch.keys().contains(&"source") && !known.iter().any(|name| rule.is_about(name));
        let warning =
            |rule: &Rule| Some(format!("`{}` is about `{}`, which is no source yet", rule.name, rule.only.as_ref()?));
        self.rules.iter().filter(is_stray).filter_map(warning).collect()
    }

    /// The duty that looks at every rule, and fires and clears their alerts.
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
