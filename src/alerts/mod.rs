//! Alerts: their rules and notifiers, and which of them are firing.

mod evaluate;
mod notify;
mod observe;
mod rule;

use std::{
    collections::{BTreeMap, HashMap},
    path::Path,
    time::Instant,
};

pub use notify::{NotifierHealth, NotifierSettings};
pub use rule::RuleSettings;
pub(crate) use rule::rules;
use rule::{Rule, Watch};
use serde::Serialize;
use url::Url;

use crate::{
    Error, Result, Time,
    actor::{Actor, Permission},
    db::Db,
    duties,
    entries::ledger::column,
};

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
}
