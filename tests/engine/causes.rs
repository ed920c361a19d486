use std::collections::BTreeSet;

use rand::{RngExt, SeedableRng, rngs::StdRng};
use restante_engine::{
    Paging,
    entries::{
        causes::{self, Cause, MAX_PER_SOURCE},
        masking::pattern,
        traits::traits,
    },
    filter::Filter,
};
use serde_json::json;

use crate::world::{World, admin};

/// Errors as their runtimes word them. Each `<…>` is filled in at random.
const ERRORS: &[&str] = &[
    "java.net.SocketTimeoutException: Read timed out after <n> ms calling <url>",
    "java.lang.NullPointerException: Cannot invoke \"String.length()\" because \"<word>\" is null",
    "java.lang.NullPointerException: Cannot invoke \"Order.total()\" because \"<word>\" is null",
    "Row was updated or deleted by another transaction : [com.example.Order#<n>]",
    "HikariPool-<n> - Connection is not available, request timed out after <n>ms (total=<n>, active=<n>)",
    "java.lang.IllegalStateException: no handler for com.example.Event@<hash>\n\tat com.example.Bus.send(Bus.java:<n>)",
    "Traceback (most recent call last):\n  File \"<path>\", line <n>, in run\nKeyError: '<word>'",
    "Traceback (most recent call last):\n  File \"<path>\", line <n>, in run\nZeroDivisionError: division by zero",
    "Traceback (most recent call last):\n  File \"<path>\", line <n>, in run\n    go()\nIntegrityError: duplicate key\n(Background on this error at: <url>)",
    "Traceback (most recent call last):\n  File \"<path>\", line <n>, in run\n    go()\nOperationalError: server closed\n(Background on this error at: <url>)",
    "Request <n> failed with status code 401",
    "Request <n> failed with status code 503",
    "[Errno 2] No such file or directory: '<path>'",
    "invalid literal for int() with base 10: '<word>'",
    "'NoneType' object has no attribute 'total'",
    "'NoneType' object has no attribute 'customer'",
    "HTTPSConnectionPool(host='<host>', port=<n>): Max retries exceeded with url: <path> (Caused by <Conn object at 0x<hash>>)",
    "Cannot read properties of undefined (reading 'id')",
    "connect ECONNREFUSED <ip>:<n>",
    "getaddrinfo ENOTFOUND <host>",
    "Unexpected token '<word>', \"<word>\"... is not valid JSON",
    "dial tcp <ip>:<n>: connect: connection refused",
    "dial tcp [2001:db8::<n>]:<n>: i/o timeout",
    "rpc error: code = NotFound desc = order <uuid> not found",
    "panic: runtime error: index out of range [<n>] with length <n>",
    "Post \"<url>\": context deadline exceeded",
    "duplicate key value violates unique constraint \"orders_pkey\"\nDETAIL: Key (id)=(<n>) already exists.",
    "duplicate key value violates unique constraint \"customer_email_key\" Key (email)=(<email>) already exists.",
    "deadlock detected: Process <n> waits for ShareLock on transaction <n>; blocked by process <n>.",
    "null value in column \"total\" of relation \"orders\" violates not-null constraint. Failing row contains (<n>, <word>, null).",
    "invalid input syntax for type uuid: \"<word>\"",
    "token for <email> expired at <time>",
    "unknown skus: <list>",
    "orders <list> can't be shipped and won't be billed",
    "payment pi_<token> was declined",
    "{\"request_id\": \"<uuid>\", \"error\": {\"message\": \"quota exceeded for project <n>\"}}",
    "{\"request_id\": \"<uuid>\", \"error\": {\"message\": \"card expired\"}}",
    "注文<n>の処理に失敗しました:「<word>」が見つかりません",
    "",
];

fn fill(template: &str, random: &mut StdRng) -> String {
    let mut text = template.to_owned();
    for slot in [
        "<list>", "<url>", "<email>", "<path>", "<host>", "<uuid>", "<time>", "<ip>", "<hash>", "<token>", "<word>",
        "<n>",
    ] {
        while text.contains(slot) {
            let mut letters = |alphabet: &[u8], length| {
                (0..length).map(|_| alphabet[random.random_range(0..alphabet.len())] as char).collect::<String>()
            };
            let value = match slot {
                "<list>" => vec!["<n>"; letters(b"123456789", 1).parse().unwrap()].join(", "),
                "<url>" => "https://<host>/v<n>/<word>?id=<n>".into(),
                "<email>" => "<word>@<host>".into(),
                "<path>" => "/srv/<word>/<word>.py".into(),
                "<host>" => "<word>.example.com".into(),
                "<uuid>" => [8, 4, 4, 4, 12].map(|length| letters(b"0123456789abcdef", length)).join("-"),
                "<time>" => ["2027-01-<n>T10:<n>:00Z", "Tue, <n> Mar 2027 10:<n>:00 GMT", "<n>/<n>/2027 <n>:<n> PM"]
                    [letters(b"012", 1).parse::<usize>().unwrap()]
                .into(),
                "<ip>" => "192.0.2.<n>".into(),
                "<hash>" => letters(b"0123456789abcdef", 8),
                "<token>" => letters(b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ", 24),
                "<word>" => letters(b"ghijklmnopqrstuvwxyz", 6),
                _ => random.random_range(0..99_999).to_string(),
            };
            text = text.replacen(slot, &value, 1);
        }
    }
    text
}

async fn all_causes(world: &World) -> Vec<Cause> {
    causes::list(&world.db, &admin(), &Filter::default(), Paging { limit: Some(1000), cursor: None })
        .await
        .unwrap()
        .listing
        .items
}

#[test]
fn each_kind_of_error_has_one_pattern_and_no_two_kinds_share_one() {
    let (mut random, mut all) = (StdRng::seed_from_u64(1), BTreeSet::new());
    for template in ERRORS {
        let patterns: BTreeSet<_> = (0..60).map(|_| pattern(&fill(template, &mut random))).collect();
        assert_eq!(patterns.len(), 1, "{template}: {patterns:#?}");
        assert!(all.insert(patterns), "{template}");
    }
}

#[tokio::test]
async fn ten_thousand_errors_that_differ_only_in_their_values_are_one_cause() {
    let (world, mut random) = (World::new("").await, StdRng::seed_from_u64(2));
    let mut reports = |template, count| {
        (0..count)
            .map(|_| json!({ "source": "a", "payload": 1, "error": fill(template, &mut random) }))
            .collect::<Vec<_>>()
    };
    world
        .report_all(
            [
                reports("order <uuid> from <ip> failed <n> times at <time>", 10_000),
                reports("", 3),
                reports("在庫<n>が不足しています", 2),
            ]
            .concat(),
        )
        .await;
    let found: Vec<_> = all_causes(&world).await.into_iter().map(|cause| (cause.title, cause.count)).collect();
    assert_eq!(
        found,
        [
            ("order * from * failed * times at *".into(), 10_000),
            ("(no error given)".into(), 3),
            ("在庫*が不足しています".into(), 2)
        ]
    );
}

#[tokio::test]
async fn a_plain_word_that_keeps_changing_is_learnt_to_be_a_variable() {
    let (world, mut random) = (World::new("").await, StdRng::seed_from_u64(3));
    for _ in 0..3 {
        world
            .report_all(
                (0..100).map(
                    |_| json!({ "source": "a", "payload": 1, "error": fill("user <word> is locked", &mut random) }),
                ),
            )
            .await;
    }
    let causes = all_causes(&world).await;
    assert_eq!((causes[0].title.as_str(), causes[0].count, causes.len()), ("user * is locked", 294, 7));
}

#[tokio::test]
async fn so_are_two_words_side_by_side() {
    let (world, mut random) = (World::new("").await, StdRng::seed_from_u64(3));
    let mut report =
        |_| json!({ "source": "a", "payload": 1, "error": fill("Customer <word> <word> has no address", &mut random) });
    world.report_all((0..50).map(&mut report)).await;
    assert_eq!(all_causes(&world).await[0].count, 44);
}

#[tokio::test]
async fn the_causes_of_a_source_are_bounded() {
    let (world, mut random) = (World::new("").await, StdRng::seed_from_u64(4));
    world
        .report_all(
            (0..700)
                .map(|_| json!({ "source": "a", "payload": 1, "error": fill("<word> <word> <word>", &mut random) })),
        )
        .await;
    let causes = all_causes(&world).await;
    assert_eq!((causes.len(), causes.iter().map(|cause| cause.count).sum::<i64>()), (MAX_PER_SOURCE, 700));
}

#[tokio::test]
async fn traits_name_what_sets_a_cause_apart_and_leave_out_ids_and_noise() {
    let (world, mut random) = (World::new("").await, StdRng::seed_from_u64(5));
    let mut report = |n: u32| {
        let is_hit = n.is_multiple_of(3);
        let country = if random.random_bool(if is_hit { 0.98 } else { 0.04 }) {
            "BR"
        } else {
            ["US", "DE", "FR", "JP", "GB"][random.random_range(0..5)]
        };
        let mut payload = json!({ "id": n, "version": 2, "express": random.random_bool(0.5), "day": if is_hit { "2027-01-02" } else { "2027-01-01" }, "shipping": { "country": country } });
        if !is_hit {
            payload["tax_id"] = n.into();
        }
        json!({ "source": "orders", "payload": payload, "error": if is_hit { "tax" } else { "other" } })
    };
    let ids = world.report_all((0..3000).map(&mut report)).await;
    let found = traits(&world.db, &admin(), world.entry(ids[0]).await.summary.cause).await.unwrap().traits;

    let named: Vec<_> = found.iter().map(|each| (each.path.as_str(), each.value.as_deref())).collect();
    assert_eq!(named, [("payload.tax_id", None), ("payload.shipping.country", Some("BR"))]);
    assert!(found[1].share > 0.94 && found[1].share_of_others < 0.08);
    assert_eq!(world.find(&found[0].filter).await.len(), 1000);
}
