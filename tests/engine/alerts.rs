use std::sync::{
    Arc,
    atomic::{AtomicU16, Ordering::SeqCst},
};

use restante_engine::{
    config::Config, entries::rollups, exports::ExportRequest, operations::Action, retry::pull::PullResult,
};
use serde_json::{Value, json};

use crate::{
    receiver::{Receiver, code},
    world::{PULL, SECRET, World, admin},
};

fn notifier(receiver: &Receiver) -> String {
    format!(
        "public_url = 'https://ops.example.com/dlq'\nnotifiers.ops = {{ kind = 'webhook', url = '{}', secret = '{SECRET}' }}\n",
        receiver.url
    )
}

fn bodies(receiver: &Receiver) -> Vec<Value> {
    receiver.deliveries().iter().map(|delivery| serde_json::from_slice(&delivery.body).unwrap()).collect()
}

impl World {
    /// Runs the alerts' duties, and gives the titles of those that fire, by rule.
    async fn firing(&self, rule: &str) -> Vec<String> {
        rollups::fold(&self.db).await.unwrap();
        self.engine.alerts.evaluate().await.unwrap();
        while self.engine.alerts.send_due().await.unwrap() > 0 {}
        let firing = self.engine.alerts.firing(&admin()).await.unwrap();
        firing.into_iter().filter(|alert| alert.rule == rule).map(|alert| alert.title).collect()
    }

    async fn let_alerts_age(&self) {
        self.sql("update restante.alert set since = since - interval '10 minutes', seen_at = seen_at - interval '10 minutes'").await;
    }
}

#[tokio::test]
async fn an_alert_is_told_once_on_firing_and_once_on_clearing_signed_with_a_link_and_no_payload() {
    let receiver = Receiver::answering(200).await;
    let rules = "alerts.new_cause.enabled = false\nalerts.backlog = { watch = 'entries', q = 'status:dead has:payload.card', above = 1 }";
    let world = World::new(&(notifier(&receiver) + rules)).await;
    let report = json!({ "source": "orders", "payload": { "card": "hush" }, "error": "hush" });
    world.report(report.clone()).await;
    assert!(world.firing("backlog").await.is_empty());
    for count in [2, 3] {
        world.report(report.clone()).await;
        assert_eq!(world.firing("backlog").await, [format!("backlog: {count} matching, above 1")]);
    }
    world.operate(Action::Resolve, "*").await;
    assert!(world.firing("backlog").await.is_empty() && world.firing("backlog").await.is_empty());

    let told = bodies(&receiver);
    assert_eq!(told.iter().map(|body| &body["type"]).collect::<Vec<_>>(), ["alert.firing", "alert.cleared"]);
    assert_eq!(told[0]["data"]["url"], "https://ops.example.com/dlq/entries?q=status%3Adead+has%3Apayload.card");
    assert!(!json!(told).to_string().contains("hush"));
    for delivery in receiver.deliveries() {
        standardwebhooks::Webhook::new(SECRET).unwrap().verify(&delivery.body, &delivery.headers).unwrap();
    }
}

#[tokio::test]
async fn a_notification_that_fails_is_tried_again_with_its_id_and_its_clearing_waits_behind_it() {
    let status = Arc::new(AtomicU16::new(500));
    let answer = status.clone();
    let receiver = Receiver::new(move |_| std::future::ready(code(answer.load(SeqCst)))).await;
    let world = World::new(&(notifier(&receiver) + "alerts.new_cause.notify = []\nalerts.entries.above = 0")).await;
    world.orders(1).await;
    world.firing("entries").await;
    world.operate(Action::Purge, "*").await;
    world.firing("entries").await;
    let health = world.engine.health(&admin()).await.unwrap().notifiers.remove(0);
    assert_eq!((receiver.deliveries().len(), health.waiting, health.error.as_deref()), (1, 2, Some("HTTP 500")));

    status.store(200, SeqCst);
    world.sql("update restante.notification set due_at = now()").await;
    world.firing("entries").await;
    assert_eq!(
        bodies(&receiver).iter().map(|body| &body["type"]).collect::<Vec<_>>(),
        ["alert.firing", "alert.firing", "alert.cleared"]
    );
    let sent = receiver.deliveries();
    assert!(
        sent[0].header("webhook-id") == sent[1].header("webhook-id")
            && sent[1].header("webhook-id") != sent[2].header("webhook-id")
    );
}

#[tokio::test]
async fn slack_gets_a_name_as_text_and_only_the_first_five_new_causes() {
    let receiver = Receiver::answering(200).await;
    let world = World::new(&format!("notifiers.chat = {{ kind = 'slack', url = '{}' }}", receiver.url)).await;
    let report =
        |kind: char| json!({ "source": "<!channel> & co", "payload": 1, "error": { "type": kind, "message": "hush" } });
    world.report_all(('A'..='H').map(report)).await;
    assert_eq!(world.firing("new_cause").await.len(), 5);
    let first = json!({ "text": "*Firing:* </causes/1|&lt;!channel&gt; &amp; co: cause 1 is new, A>" });
    assert!(bodies(&receiver).contains(&first) && receiver.deliveries().len() == 5);
    world.sql("update restante.cause set first_seen = now() - interval '61 minutes'").await;
    assert!(world.firing("new_cause").await.is_empty());
}

#[tokio::test]
async fn thresholds_are_on_the_figures_of_each_source_over_their_window() {
    let rules = "[alerts]
        flood = { watch = 'arrivals', above = 20, window = '5m' }
        quiet = { watch = 'arrivals', below = 1, window = '5m', source = 'Emails' }
        retry_rate = { above = 0 }
        time_to_retry = { above = '1m' }
        recent = { watch = 'entries', q = 'source:emails', window = '1h', above = 0 }";
    let world = World::new(&format!("{PULL}{rules}")).await;
    world.orders(30).await;
    world
        .report(json!({ "source": "emails", "payload": 1, "failed_at": chrono::Utc::now() - chrono::Days::new(4) }))
        .await;
    world.sql("update restante.entry set received_at = now() - interval '2 minutes'").await;
    world.make_due().await;
    world.settle(&world.claim(6).await, PullResult::Delivered).await.unwrap();
    world.settle(&world.claim(13).await, PullResult::Failed).await.unwrap();
    assert!(world.firing("success_rate").await.is_empty(), "19 attempts are too few");
    world.settle(&world.claim(5).await, PullResult::Failed).await.unwrap();

    for (rule, title) in [
        ("flood", "orders: 30 failures over the last 5 min, above 20"),
        ("quiet", "emails: 0 failures over the last 5 min, below 1"),
        ("success_rate", "orders: 25% success after retry over the last 1 h, below 50%"),
        ("retry_rate", "orders: 0.01 retries a second"),
        ("time_to_retry", "orders: 2 min"),
        ("oldest_unresolved", "emails: an entry has been unresolved for 4 d"),
    ] {
        let firing = world.firing(rule).await;
        assert!(firing.len() == 1 && firing[0].starts_with(title), "{rule}: {firing:?}");
    }
    assert!(world.firing("recent").await.is_empty());
    for alert in world.engine.alerts.firing(&admin()).await.unwrap().iter().filter(|alert| alert.rule != "quiet") {
        if let Some((_, q)) = url::form_urlencoded::parse(alert.path.as_bytes()).find(|(name, _)| name == "/entries?q")
        {
            assert!(!world.find(&q).await.is_empty(), "{alert:?}");
        }
    }
}

#[tokio::test]
async fn a_destination_down_a_stalled_duty_and_an_overdue_deletion_fire_once_they_have_lasted() {
    let receiver = Receiver::answering(503).await;
    let world = World::new(&receiver.source("orders", "")).await;
    world.orders(5).await;
    let request = ExportRequest { recipe: "audit".into(), reason: "test".into(), ..Default::default() };
    world.engine.exports.request(&admin(), &request).await.unwrap();
    world.engine.exports.build_next(&Default::default()).await.unwrap();
    world.make_due().await;
    world.deliver("orders").await;
    world.sql("update restante.export set expires_at = now(); insert into restante.duty values ('inbox', null, 'x', now()), ('alerts', now(), null, now())").await;
    assert_eq!(world.firing("duty_stalled").await, ["Background work has stalled. Is any server running the duties?"]);
    world.sql("delete from restante.duty where name = 'alerts'").await;
    for count in [0, 1] {
        for rule in ["destination_down", "duty_stalled", "deletion_overdue"] {
            assert_eq!(world.firing(rule).await.len(), count, "{rule}");
        }
        world.let_alerts_age().await;
    }
}

#[tokio::test]
async fn a_process_that_runs_no_duties_tells_when_no_other_does() {
    let receiver = Receiver::answering(200).await;
    let world = World::new(&(notifier(&receiver) + "alerts.duty_stalled.for = '0s'")).await;
    world.sql("insert into restante.duty values ('inbox', null, null, now()), ('alerts', null, null, now() + interval '1 hour')").await;
    world.engine.alerts.stand_in().await.unwrap();
    world.sql("update restante.duty set expected_by = now()").await;
    world.engine.alerts.stand_in().await.unwrap();
    let titles: Vec<_> = bodies(&receiver).iter().map(|body| body["data"]["title"].clone()).collect();
    assert_eq!(titles, ["Background work has stalled: alerts, inbox"]);
}

#[tokio::test]
async fn a_failed_export_alerts_a_cancelled_one_does_not_and_a_ready_one_is_news() {
    let receiver = Receiver::answering(200).await;
    let config = "databases.own.url = '@DATABASE@'
        recipes.broken = { title = 'Broken', database = 'own', tables.a = 'select 1 / 0' }
        alerts = { export_ready = {}, export_failures = { above = 0 }, export_duration = { above = 0 } }";
    let world = World::new(&(notifier(&receiver) + config)).await;
    let exports = &world.engine.exports;
    for (recipe, is_cancelled) in [("broken", true), ("broken", false), ("audit", false)] {
        let request = ExportRequest { recipe: recipe.into(), reason: "test".into(), ..Default::default() };
        let id = exports.request(&admin(), &request).await.unwrap().0.id;
        if is_cancelled {
            exports.cancel(&admin(), id).await.unwrap();
        }
        exports.build_next(&Default::default()).await.unwrap();
    }
    assert_eq!(world.firing("export_failed").await, ["Export 2, of broken, failed"]);
    assert_eq!(world.firing("export_failures").await, ["Exports of broken: 1 failed over the last 1 h, above 0"]);
    assert!(
        world.firing("export_duration").await[0].starts_with("Exports of audit: ")
            && world.firing("export_ready").await.is_empty()
    );
    let news: Vec<_> = bodies(&receiver).into_iter().filter(|body| body["data"]["alert"] == "export_ready").collect();
    assert_eq!((news.len(), &news[0]["type"], &news[0]["data"]["subject"]), (1, &json!("export.ready"), &json!("3")));
}

#[tokio::test]
async fn a_process_that_lacks_a_rule_leaves_its_alert_until_nobody_has_it() {
    let receiver = Receiver::answering(200).await;
    let mut world =
        World::new(&(notifier(&receiver) + "alerts.new_cause.enabled = false\nalerts.entries.above = 0")).await;
    world.orders(1).await;
    world.firing("entries").await;
    world.configure(&(notifier(&receiver) + "alerts.new_cause.enabled = false")).await;
    for told in [1, 2] {
        assert_eq!((world.firing("entries").await.len(), receiver.deliveries().len()), (0, told));
        world.let_alerts_age().await;
    }
}

#[test]
fn a_rule_that_could_not_work_is_refused() {
    for (text, expected) in [
        ("alerts.new_caus.enabled = false", "`watch` is missing"),
        ("alerts.arrivals = {}", "needs a threshold"),
        ("alerts.new_cause.above = 1", "`above` does not apply"),
        ("alerts.success_rate.below = 90", "at most 1"),
        ("alerts.entries = { above = 'many' }", "not an amount"),
        ("alerts.entries = { above = 1, q = 'sorce:a' }", "Did you mean `source`?"),
        ("alerts.entries.above = '15m'", "takes a plain number"),
        ("alerts.oldest_unresolved.above = 3", "takes a duration"),
        ("alerts.export_failed.recipe = 'nope'", "no [recipes.nope]"),
        ("alerts.new_cause.notify = ['x']", "no [notifiers.x]"),
        ("schedules.a = { cron = 'nightly', recipe = 'entries' }", "not a cron expression"),
        ("schedules.a = { cron = '0 0 31 2 *', recipe = 'entries' }", "not a cron expression"),
        ("schedules.a = { cron = '@daily', recipe = 'x' }", "no [recipes.x]"),
        ("schedules.a = { cron = '@daily', recipe = 'entries', store = 'x' }", "no [stores.x]"),
        ("schedules.a = { cron = '@daily', recipe = 'entries', params.filter = 'x' }", "no parameter `filter`"),
    ] {
        let error = Config::parse(text).unwrap_err().to_string();
        assert!(error.contains(expected), "{text}: {error}");
    }
}
