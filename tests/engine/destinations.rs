use restante_engine::{
    destinations::sign,
    entries::{AttemptResult, Status},
};
use serde_json::json;

use crate::{
    receiver::{Receiver, code},
    world::{SECRET, World},
};

#[test]
fn the_signature_is_that_of_the_standard_webhooks_test_vector() {
    let signature = sign(&SECRET.into(), "msg_p5jXN8AQM9LWM0D4loKWxJek", 1_614_265_330, br#"{"test": 2432232314}"#);
    assert_eq!(signature.unwrap(), "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=");
}

#[tokio::test]
async fn every_attempt_passes_the_reference_verifier_with_a_stable_id() {
    let receiver = Receiver::answering(500).await;
    let world = World::new(&receiver.source("orders", "")).await;
    let id = world.orders(1).await[0];
    for _ in 0..2 {
        world.make_due().await;
        world.deliver("orders").await;
    }
    let deliveries = receiver.deliveries();
    for (delivery, attempt) in deliveries.iter().zip(["1", "2"]) {
        standardwebhooks::Webhook::new(SECRET).unwrap().verify(&delivery.body, &delivery.headers).unwrap();
        assert_eq!(delivery.header("restante-entry").unwrap(), id.to_string());
        assert_eq!(
            (delivery.header("restante-attempt"), delivery.header("content-type")),
            (Some(attempt), Some("application/json"))
        );
    }
    assert_eq!(deliveries[0].header("webhook-id"), deliveries[1].header("webhook-id"));
}

#[tokio::test]
async fn credentials_are_masked_unsearchable_and_not_sent() {
    let receiver = Receiver::answering(200).await;
    let world = World::new(&receiver.source("orders", "")).await;
    let headers = json!({ "Authorization": "hush", "Cookie": "hush", "X-API-Key": "hush", "x_auth_token": "hush", "Host": "hush", "Content-Length": "999", "webhook-id": "hush", "bad name": "x", "traceparent": ["a", "b"] });
    let id = world.report(json!({ "source": "orders", "payload": 1, "headers": headers })).await;

    assert_eq!(
        world.entry(id).await.headers.iter().filter(|header| header.value.as_deref() == Some("[masked]")).count(),
        4
    );
    assert_eq!(world.find("has:header.authorization OR header.cookie:hush OR hush").await, []);
    assert_eq!(world.find("header.TraceParent:b").await, [id]);
    world.make_due().await;
    world.deliver("orders").await;
    let sent = &receiver.deliveries()[0].headers;
    assert!(
        sent.values().all(|value| value != "hush") && sent.get_all("traceparent").iter().eq(["a", "b"]),
        "{sent:?}"
    );
}

#[tokio::test]
async fn only_2xx_succeeds_and_most_4xx_are_final() {
    let receiver =
        Receiver::new(|delivery| async move { (code(delivery.n() as u16), [("location", "/elsewhere")]) }).await;
    let world = World::new(&receiver.source("orders", "")).await;
    let expected = [
        (Status::Resolved, vec![200, 204]),
        (Status::Dead, vec![400, 410, 422]),
        (Status::Waiting, vec![302, 307, 401, 403, 404, 408, 409, 425, 500]),
    ];
    let statuses = expected.iter().flat_map(|(_, statuses)| statuses);
    world.report_all(statuses.map(|n| json!({ "source": "orders", "payload": { "n": n } }))).await;
    world.make_due().await;

    assert_eq!((world.deliver("orders").await, receiver.deliveries().len()), (14, 14));
    for (status, answers) in expected {
        for answer in answers {
            assert_eq!(
                world.standing(world.find(&format!("payload.n:{answer}")).await[0]).await,
                (status, 1),
                "{answer}"
            );
        }
    }
}

#[tokio::test]
async fn a_destination_that_never_answers_fails_the_attempt_at_its_timeout() {
    let receiver = Receiver::new(|_| std::future::pending::<()>()).await;
    let world = World::new(&receiver.source("orders", "").replace("secret =", "timeout = '1s', secret =")).await;
    let id = world.orders(1).await[0];
    world.make_due().await;
    world.deliver("orders").await;
    let attempt = &world.entry(id).await.attempt_log[0];
    assert_eq!(
        (attempt.result, attempt.reply.as_str(), attempt.trigger.as_str()),
        (AttemptResult::Failed, "no answer within 1s", "schedule")
    );
    assert!(attempt.duration_ms >= 1000);
}

#[tokio::test]
async fn a_statement_gets_the_body_as_text_and_its_error_is_the_reply() {
    let world = World::new(
        "databases.shop.url = '@DATABASE@'
         sources.orders.destination = { kind = 'sql', database = 'shop', statement = 'insert into queue values ($1::json, $2)' }",
    )
    .await;
    world.sql("create table queue (job json check (job ->> 'n' <> '2'), entry bigint)").await;
    let bodies = [
        ("payload", json!({ "n": "'); drop table queue; --" })),
        ("payload", json!({ "n": 2 })),
        ("body_base64", json!("ew==")),
        ("body_base64", json!("/w==")),
    ];
    let ids = world.report_all(bodies.map(|(field, body)| json!({ "source": "orders", field: body }))).await;
    world.make_due().await;
    world.deliver("orders").await;

    assert_eq!(world.number("select entry from queue where job ->> 'n' = '''); drop table queue; --'").await, ids[0].0);
    for (id, (status, reply)) in ids.into_iter().zip([
        (Status::Resolved, "rows affected: 1"),
        (Status::Waiting, "check constraint"),
        (Status::Dead, "invalid input"),
        (Status::Dead, "not text"),
    ]) {
        let entry = world.entry(id).await;
        assert!(
            entry.summary.status == status && entry.attempt_log[0].reply.contains(reply),
            "{:?}",
            entry.attempt_log
        );
    }
    assert!(world.engine.check().await.iter().all(|finding| finding.outcome.is_ok()));
}
