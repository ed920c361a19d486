use base64::{Engine, prelude::BASE64_STANDARD};
use restante_engine::{
    Error, Paging,
    actor::{Actor, Role},
    entries::{
        AttemptResult, MAX_BODY, Status, read_request,
        search::{Search, search},
    },
    filter::Filter,
    operations::Action,
    retry::pull::PullResult,
};
use serde_json::json;

use crate::{
    receiver::{Receiver, code},
    world::{PULL, World, admin},
};

#[tokio::test]
async fn content_that_postgres_rejects_is_stored_unchanged_and_its_siblings_are_searchable() {
    let receiver = Receiver::new(|_| async { (code(500), "bad\0reply") }).await;
    let world = World::new(&receiver.source("orders", "")).await;
    let deep = format!("{}1{}", "[".repeat(100_000), "]".repeat(100_000));
    let payloads = [
        r#"{"a":"\u0000","b":1}"#,
        r#"{"a":"\ud800","b":1}"#,
        r#"{"a":1e200000,"b":1}"#,
        r#"{"\udc00\\u0000":"\ud83d\ude00","b":1}"#,
        &deep,
    ];
    let line = |payload| {
        format!(
            r#"{{"source":"orders","payload":{payload},"error":"a\u0000\ud800","headers":{{"h\u0000":"\u0000"}},"context":{payload}}}"#
        )
    };
    let ids = world.try_report(&payloads.map(line).join("\n")).await.unwrap();

    assert_eq!(world.find("payload.b:1 context.b:1").await, ids[..4]);
    world.make_due().await;
    world.deliver("orders").await;
    for (id, payload) in ids.iter().zip(payloads) {
        assert_eq!(world.body(*id).await.unwrap(), payload.as_bytes());
        assert!(receiver.deliveries().iter().any(|delivery| delivery.body == payload));
        assert_eq!(world.entry(*id).await.attempt_log[0].reply, "HTTP 500 bad\u{FFFD}reply");
    }
}

#[tokio::test]
async fn numbers_repeated_keys_and_spacing_survive_search_and_replay() {
    let receiver = Receiver::answering(200).await;
    let world = World::new(&receiver.source("orders", "")).await;
    let payload = "{ \"a\" : 9007199254740993,\n\t\"b\":23958446825181076828, \"c\":1.10, \"c\":1.10 }";
    let ids = world.try_report(&format!(r#"{{"source":"orders","payload":{payload}}}"#)).await.unwrap();

    assert_eq!(world.find("payload.a:9007199254740993 payload.b:23958446825181076828 payload.c:1.10").await, ids);
    assert_eq!(world.find("payload.a:9007199254740992 OR payload.b:23958446825181076829").await, []);
    world.make_due().await;
    world.deliver("orders").await;
    assert_eq!(receiver.deliveries()[0].body, payload);
}

#[tokio::test]
async fn bytes_an_empty_body_null_and_a_tombstone_are_four_different_things() {
    let receiver = Receiver::answering(200).await;
    let world = World::new(&receiver.source("orders", "concurrency = 1")).await;
    let bytes: Vec<u8> = (0..=255).collect();
    let bodies = [
        ("body_base64", json!(BASE64_STANDARD.encode(&bytes))),
        ("body_base64", json!("")),
        ("payload", json!(null)),
        ("body_base64", json!(null)),
    ];
    let ids =
        world.report_all(bodies.map(|(field, body)| json!({ "source": "orders", "key": "same", field: body }))).await;
    world.make_due().await;
    world.deliver("orders").await;

    for (index, expected) in [Some(bytes), Some(vec![]), Some(b"null".to_vec()), None].into_iter().enumerate() {
        let delivery = &receiver.deliveries()[index];
        assert_eq!(world.body(ids[index]).await, expected);
        assert_eq!(delivery.header("restante-tombstone").is_some(), expected.is_none());
        assert_eq!(delivery.body, expected.unwrap_or_default());
    }
}

#[tokio::test]
async fn a_huge_body_and_error_are_kept_whole_while_the_list_stays_small() {
    let world = World::new("").await;
    let (payload, error) = (json!({ "text": "x".repeat(5 << 20) }), "é".repeat(1 << 20));
    let id =
        world.report(json!({ "source": "orders", "payload": payload, "error": error, "key": "k".repeat(5000) })).await;

    assert_eq!(world.body(id).await.unwrap(), payload.to_string().as_bytes());
    assert_eq!(world.entry(id).await.summary.error.message, error);
    let page = search(&world.db, &admin(), Search::new(&Filter::default(), Paging::default())).await.unwrap();
    assert!(json!(page).to_string().len() < 2000);
}

#[test]
fn a_request_reads_the_same_however_it_was_saved() {
    let one = r#"{"source": " orders ", "payload": 7, "failed_at": "2027-01-02 10:00:00+00"}"#;
    let pretty = one.replace(", ", ",\r\n  ");
    for text in [
        format!("{one}\n{one}"),
        format!("\u{FEFF}\r\n{one}\r\n\r\n{one}\r\n"),
        format!(" [{pretty},\n{one}]\n"),
        format!("{pretty}{pretty}"),
    ] {
        let reports = read_request(text.as_bytes()).unwrap();
        assert_eq!(reports.len(), 2, "{text}");
        assert_eq!(
            (reports[1].source.as_str(), reports[1].failed_at.unwrap().to_rfc3339().as_str()),
            ("orders", "2027-01-02T10:00:00+00:00")
        );
    }
}

#[tokio::test]
async fn a_bad_batch_is_refused_whole_with_its_line_and_field() {
    let world = World::new("").await;
    for (bad, expected) in [
        (r#"{"payload":1}"#, "`source` is missing"),
        (r#"{"source":"a"}"#, "`payload` or `body_base64` is missing"),
        (r#"{"source":"a","paylod":1}"#, "`paylod`: unknown field; did you mean `payload`?"),
        (r#"{"source":"a","payload":1,"priority":"high"}"#, "`priority`: expected a whole number"),
        (r#"{"source":"a","payload":1,"failed_at":"01/02/2027"}"#, "`failed_at`: expected a time"),
        (r#"{"source":"a","body_base64":"***"}"#, "`body_base64`: not base64"),
        (r#"{"source":"a","payload":1,"body_base64":""}"#, "not both"),
        (r#"{"source":"a","payload":{]}"#, "key must be a string"),
    ] {
        let error =
            world.try_report(&format!("{{\"source\":\"a\",\"payload\":1}}\n\n{bad}")).await.unwrap_err().to_string();
        assert!(error.starts_with("entry 2, line 3: ") && error.contains(expected), "{error}");
    }
    assert_eq!(world.find("*").await, []);
}

#[test]
fn each_limit_is_refused_by_name_just_past_it() {
    let body = |length: usize| format!(r#"{{"source":"a","payload":"{}"}}"#, "x".repeat(length - 2));
    let batch = |count| r#"{"source":"a","payload":1}"#.repeat(count);
    assert!(read_request(body(MAX_BODY).as_bytes()).is_ok() && read_request(batch(10_000).as_bytes()).is_ok());
    let repeated = |name: usize, times: usize| {
        json!({ "source": "a", "payload": 1, "headers": { "h".repeat(name): vec![0; times] } }).to_string()
    };
    assert!(read_request(repeated(1023, 1024).as_bytes()).is_ok());
    let endless = std::io::Read::chain(&br#"{"source":"a","payload":""#[..], std::io::repeat(b'x'));
    assert!(restante_engine::entries::each_report(endless, |_| Ok(())).unwrap_err().to_string().contains("64 MiB"));
    for (request, limit) in [
        (body(MAX_BODY + 1), "16 MiB"),
        (batch(10_001), "10,000 entries"),
        (json!({ "source": "a", "payload": 1, "key": "k".repeat(MAX_BODY) }).to_string(), "`key`: it is over"),
        (repeated(1023, 1025), "1 MiB"),
        (repeated(1023, 1024).repeat(200), "64 MiB"),
    ] {
        assert!(matches!(read_request(request.as_bytes()), Err(Error::TooLarge(message)) if message.contains(limit)));
    }
}

#[tokio::test]
async fn the_same_source_key_and_body_is_one_entry_unless_that_was_purged() {
    let world = World::new("").await;
    let report = |source, key: Option<&str>, payload| json!({ "source": source, "key": key, "payload": payload });
    let ids = world
        .report_all([
            report("a", Some("k"), 1),
            report("A", Some("k"), 1),
            report("a", Some("k"), 2),
            report("b", Some("k"), 1),
            report("a", None, 1),
            report("a", None, 1),
        ])
        .await;
    assert_eq!((ids[0], world.find("*").await.len()), (ids[1], 5));
    assert_eq!(world.report(report("a", Some("k"), 1)).await, ids[0]);

    world.operate(Action::Purge, &format!("id:{}", ids[0])).await;
    let again = world.report_all([report("a", Some("k"), 1), report("a", Some("k"), 1)]).await;
    assert!(again[0] != ids[0] && again[0] == again[1]);
    world.operate(Action::Erase, "status:purged").await;
    assert_eq!(world.report(report("a", Some("k"), 1)).await, again[0]);
    world.assert_consistent().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn batches_with_the_same_keys_in_opposite_orders_agree() {
    let world = World::new("").await;
    let batch = |backwards: bool| {
        let keys = (0..600).map(move |n| if backwards { 599 - n } else { n });
        world.report_all(keys.map(|n| json!({ "source": format!("s{}", n % 3), "key": n, "payload": n, "error": format!("e{}", ["a", "b"][n % 2]) })))
    };
    let (forwards, mut backwards, _, _) = tokio::join!(batch(false), batch(true), batch(false), batch(true));
    backwards.reverse();
    assert_eq!((&forwards, world.find("*").await.len()), (&backwards, 600));
}

#[tokio::test]
async fn requests_that_share_a_commit_each_get_their_own_ids() {
    let world = World::new("").await;
    let ids = futures::future::join_all((0..100).map(|n| world.report(json!({ "source": "a", "payload": n })))).await;
    for (n, id) in ids.into_iter().enumerate() {
        assert_eq!(world.body(id).await.unwrap(), n.to_string().as_bytes());
    }
}

#[tokio::test]
async fn an_entry_that_fails_again_is_reopened_with_its_attempts_and_its_new_error() {
    let world = World::new(PULL).await;
    let first = json!({ "source": "orders", "key": "k", "payload": 1, "error": "first" });
    let id = world.report(first.clone()).await;
    for (attempt, again) in [
        (1, json!({ "source": "orders", "payload": "other", "retry_of": id, "error": "second" })),
        (2, first.clone()),
        (3, first.clone()),
    ] {
        world.make_due().await;
        world.settle(&world.claim(1).await, PullResult::Delivered).await.unwrap();
        assert_eq!(world.standing(id).await, (Status::Resolved, attempt));
        assert_eq!(world.report(again.clone()).await, id);

        let entry = world.entry(id).await;
        assert_eq!(entry.summary.status, if attempt < 3 { Status::Waiting } else { Status::Dead });
        assert_eq!(entry.summary.error.message, again["error"]);
        assert_eq!(entry.attempt_log.last().unwrap().result, AttemptResult::Failed);
    }
    assert_eq!(world.body(id).await.unwrap(), b"1");
    world.assert_consistent().await;
}

#[tokio::test]
async fn a_retry_of_that_matches_nothing_in_its_source_makes_a_new_entry() {
    let world = World::new("").await;
    let id = world.orders(1).await[0];
    for (source, retry_of) in [("other", json!(id)), ("orders", json!("999")), ("orders", json!("not an id"))] {
        assert_ne!(world.report(json!({ "source": source, "payload": 1, "retry_of": retry_of })).await, id);
    }
}

#[tokio::test]
async fn a_late_report_of_an_earlier_attempt_does_not_reopen_the_entry() {
    let world = World::new(PULL).await;
    let id = world.orders(1).await[0];
    for result in [PullResult::Failed, PullResult::Delivered] {
        world.make_due().await;
        world.settle(&world.claim(1).await, result).await.unwrap();
    }
    world.report(json!({ "source": "orders", "payload": 1, "retry_of": id, "attempt": 1 })).await;
    assert_eq!(world.standing(id).await, (Status::Resolved, 2));
}

#[tokio::test]
async fn a_consumer_that_reports_and_then_answers_200_has_one_entry_that_dies_at_the_limit() {
    let mut world = World::new("").await;
    let intake = world.engine.intake.clone();
    let receiver = Receiver::new(move |delivery| {
        let (intake, report) =
            (intake.clone(), format!(r#"{{"source":"orders","payload":{}}}"#, str::from_utf8(&delivery.body).unwrap()));
        async move { drop(intake.report(&admin(), read_request(report.as_bytes()).unwrap()).await.unwrap()) }
    })
    .await;
    world.configure(&receiver.source("orders", "retry = { max_attempts = 3 }")).await;
    let id = world.orders(1).await[0];
    for _ in 0..4 {
        world.make_due().await;
        world.deliver("orders").await;
    }
    assert_eq!((world.find("*").await, world.standing(id).await), (vec![id], (Status::Dead, 3)));
    assert!(world.entry(id).await.attempt_log.iter().all(|attempt| attempt.result == AttemptResult::Failed));
}

#[tokio::test]
async fn another_key_with_the_body_of_an_attempt_under_way_is_another_event() {
    let world = World::new(PULL).await;
    let id = world.report(json!({ "source": "orders", "key": "a", "payload": 1 })).await;
    world.make_due().await;
    world.claim(1).await;
    assert_ne!(world.report(json!({ "source": "orders", "key": "b", "payload": 1 })).await, id);
}

#[tokio::test]
async fn a_producer_reports_only_to_its_own_sources() {
    let world = World::new("").await;
    let producer = Actor { roles: vec![Role::Producer], sources: vec!["orders".into()], ..admin() };
    let report = |sources: &[&str]| {
        let reports: Vec<_> = sources.iter().map(|source| json!({ "source": source, "payload": 1 })).collect();
        world.engine.intake.report(&producer, read_request(json!(reports).to_string().as_bytes()).unwrap())
    };
    assert!(matches!(report(&["orders", "emails"]).await, Err(Error::Forbidden(_))));
    assert_eq!(report(&["Orders"]).await.unwrap(), world.find("*").await);
}
