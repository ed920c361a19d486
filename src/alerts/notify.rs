//! Sends notifications to a signed webhook or a Slack-compatible one, until each is taken.

use std::{path::Path, time::Duration};

use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Alerts;
use crate::{
    CaFile, Error, Result, Secret, Span, Time,
    actor::{Actor, Permission},
    audit::Event,
    destinations::{Destination, HttpSettings, Outcome, TestResult, Verdict, Webhook, default_timeout},
    sources::Backoff,
};

const BACKOFF: Backoff = Backoff { max_attempts: u32::MAX, base: Span::seconds(2), cap: Span::seconds(600) };
const GIVE_UP: Duration = Duration::from_secs(3 * 86_400);

/// A `[notifiers.NAME]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase", deny_unknown_fields)]
pub enum NotifierSettings {
    Webhook(HttpSettings),
    Slack { url: Secret, ca_file: Option<CaFile> },
}

pub(super) struct Notifier {
    webhook: Webhook,
    is_slack: bool,
    timeout: Span,
}

impl NotifierSettings {
    pub(super) fn open(&self, base: &Path) -> Result<Notifier> {
        Ok(match self {
            Self::Webhook(http) => {
                Notifier { webhook: Webhook::new(http, base)?, is_slack: false, timeout: http.timeout }
            }
            Self::Slack { url, ca_file } => {
                let url = url.expose().parse().map_err(|error| Error::Invalid(format!("url: {error}")))?;
                let timeout = default_timeout();
                Notifier { webhook: Webhook::unsigned(&url, timeout, ca_file.as_ref(), base)?, is_slack: true, timeout }
            }
        })
    }
}

#[derive(Default, sqlx::FromRow)]
struct Notification {
    id: i64,
    kind: String,
    rule: String,
    subject: String,
    title: String,
    path: String,
    created_at: Time,
    attempts: i32,
}

#[derive(Clone, Debug, Serialize, sqlx::FromRow, utoipa::ToSchema)]
pub struct NotifierHealth {
    pub name: String,
    /// How many notifications it has yet to take.
    pub waiting: i64,
    /// What it last said to one of those.
    pub error: Option<String>,
}

impl Notifier {
    async fn send(&self, site: &str, notification: &Notification) -> Outcome {
        let Notification { id, kind, rule, subject, title, path, created_at, .. } = notification;
        let url = format!("{site}{path}");
        let body = if self.is_slack {
            let lead = match kind.as_str() {
                "alert.firing" => "*Firing:* ",
                "alert.cleared" => "*Cleared.* It was: ",
                _ => "",
            };
            // Slack takes these three characters as markup, and no others can make a link or a mention.
            let [url, title] = [&url, title].map(html_escape::encode_text);
            json!({ "text": format!("{lead}<{url}|{title}>") })
        } else {
            json!({ "type": kind, "timestamp": created_at, "data": { "alert": rule, "subject": subject, "title": title, "url": url } })
        };
        let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        let id = format!("notification_{id}_{}", created_at.timestamp());
        self.webhook.post(&id, headers, body.to_string().into()).await
    }
}

impl Alerts {
    /// The duty that sends each notifier its next notification. Returns how many were taken.
    pub async fn send_due(&self) -> Result<u64> {
        let sends: Vec<_> = self.notifiers.iter().map(|(name, notifier)| self.send_next(name, notifier)).collect();
        futures::future::join_all(sends).await.into_iter().map(|taken| taken.map(u64::from)).sum()
    }

    async fn send_next(&self, name: &str, notifier: &Notifier) -> Result<bool> {
        // Pushing `due_at` past the time limit is the lease. A clearing waits for its firing.
        let claim = sqlx::query_as(
            "update restante.notification set due_at = now() + $2, attempts = attempts + 1 where id = (
                 select id from restante.notification n
                 where notifier = $1 and due_at <= now() and not exists (
                     select from restante.notification
                     where (notifier, rule, subject) = (n.notifier, n.rule, n.subject) and id < n.id)
                 order by id limit 1 for update skip locked)
             returning *",
        );
        let claim = claim.bind(name).bind(notifier.timeout.whole() + Duration::from_secs(30));
        let Some::<Notification>(notification) = claim.fetch_optional(self.db.pool()).await? else { return Ok(false) };
        let Outcome { verdict, reply, retry_after } = notifier.send(&self.site, &notification).await;
        if verdict == Verdict::Delivered {
            sqlx::query("delete from restante.notification where id = $1")
                .bind(notification.id)
                .execute(self.db.pool())
                .await?;
            return Ok(true);
        }
        tracing::warn!(notifier = name, notification.attempts, reply, "a notification was not taken");
        let wait = Span(BACKOFF.delay(notification.attempts).max(retry_after.unwrap_or_default())).whole();
        let again = sqlx::query("update restante.notification set due_at = now() + $2, error = $3 where id = $1");
        again.bind(notification.id).bind(wait).bind(reply).execute(self.db.pool()).await?;
        Ok(false)
    }

    /// The duty that drops notifications that nobody has taken for three days.
    pub async fn forget_old(&self) -> Result<()> {
        let old = sqlx::query("delete from restante.notification where created_at < now() - $1").bind(GIVE_UP);
        Ok(old.execute(self.db.pool()).await.map(drop)?)
    }

    /// Sends a made-up notification, to see what the notifier says.
    pub async fn test(&self, actor: &Actor, name: &str) -> Result<TestResult> {
        actor.require(Permission::Administer)?;
        let notifier = self.notifiers.get(name).ok_or_else(|| Error::NotFound(format!("the notifier `{name}`")))?;
        Event::new(actor, "notifier.test", format!("notifier {name}")).record(self.db.orm()).await?;
        let (kind, title, created_at) = ("restante.test".into(), "A test from Restante".into(), chrono::Utc::now());
        let test = Notification { kind, title, path: "/".into(), created_at, ..Default::default() };
        Ok(notifier.send(&self.site, &test).await.into())
    }

    pub(crate) async fn notifier_health(&self) -> Result<Vec<NotifierHealth>> {
        let health = sqlx::query_as(
            "select name, count(n.id) as waiting, max(n.error) as error
             from unnest($1::text[]) name left join restante.notification n on n.notifier = name group by 1 order by 1",
        );
        Ok(health.bind(self.notifiers.keys().collect::<Vec<_>>()).fetch_all(self.db.pool()).await?)
    }

    pub(crate) async fn check_notifiers(&self) -> Vec<(&String, Result<()>)> {
        let mut outcomes = Vec::new();
        for (name, notifier) in &self.notifiers {
            outcomes.push((name, notifier.webhook.check().await));
        }
        outcomes
    }
}
