use std::time::Duration;

use restante_engine::{
    Error, Paging,
    entries::{
        completion::complete,
        search::{Search, count_newer, search},
        survey::{THOROUGH, survey},
    },
    filter::Filter,
    operations::Action,
};
use serde_json::json;

use crate::world::{World, admin};

async fn sample() -> World {
    let world = World::new("").await;
    let two_days_ago = chrono::Utc::now() - chrono::Days::new(2);
    world
        .report_all([
            json!({ "source": "orders", "event_type": "order.paid", "key": "evt_81", "priority": 5, "context": { "offset": 12 }, "headers": { "X-Trace": "t1" },
                    "error": { "type": "TimeoutError", "message": "Pricing TIMED out, 100%", "stack": "at price.py" },
                    "payload": { "id": 123, "total": 250, "email": "A@example.com", "coupon": null, "a.b": 1, "items": [{ "sku": "A-1", "qty": 4 }, { "sku": "B-2" }] } }),
            json!({ "source": "orders", "failed_at": two_days_ago, "error": "order 81 is locked",
                    "payload": { "id": "123", "total": "99.50", "email": "b@example.org", "name": "MUÑOZ", "items": [{ "sku": "B-2", "qty": 1 }] } }),
            json!({ "source": "emails", "failed_at": "2020-06-01T23:30:00-02:00", "body_base64": "dGltZWQgb3V0" }),
        ])
        .await;
    world
}

#[tokio::test]
async fn every_form_of_term_matches_what_the_reference_says() {
    let world = sample().await;
    for (filter, expected) in [
        ("", &[1, 2, 3][..]),
        ("SOURCE:Orders Status:DEAD,waiting", &[1, 2]),
        ("source: ord*  type:ORDER.*", &[1]),
        ("payload.id:123", &[1, 2]),
        ("payload.id:\"123\"", &[2]),
        ("payload.items.sku:B-2", &[1, 2]),
        ("payload.items[0].sku:B-2", &[2]),
        ("payload.\"a.b\":1", &[1]),
        ("payload.total>=100", &[1]),
        ("payload.total < 100", &[2]),
        ("payload.email:*@EXAMPLE.com", &[1]),
        ("payload.email:\"*@example.com\"", &[]),
        ("payload.name:muñ*", &[2]),
        (
            "context.offset:12 header.x-trace:t1 key:evt_81 priority>4 attempts:0 stack:price error.type:timeouterror",
            &[1],
        ),
        ("failed>-2h", &[1]),
        ("failed<2021-01-01 failed:2020-06-02", &[3]),
        ("error:\"timed out\"", &[1]),
        ("error:100%", &[1]),
        ("error:1_0", &[]),
        ("has:payload.coupon", &[1]),
        ("-has:payload.coupon", &[2, 3]),
        ("-payload.id:123", &[3]),
        ("-type:order.paid -has:key", &[2, 3]),
        ("(source:emails OR payload.total:250) -id:9", &[1, 3]),
        ("timed", &[1, 3]),
        ("\"ORDER 81\"", &[2]),
        ("muñoz", &[2]),
        ("payload@>'{\"items\": [{\"qty\": 1}]}'", &[2]),
        ("payload@?'$.items[*] ? (@.qty > 3)'", &[1]),
        ("\"'; drop table restante.entry; --\" OR payload.\"') or true --\":\"\\\") || (true\"", &[]),
    ] {
        assert_eq!(world.find(filter).await.iter().map(|id| id.0).collect::<Vec<_>>(), expected, "{filter}");
    }
}

#[test]
fn a_term_that_is_not_understood_is_an_error_at_its_position_with_a_fix() {
    for (filter, position, suggestion) in [
        ("é sorce:orders", 2, Some("source")),
        ("status:ded", 7, Some("dead")),
        ("paylod.id:1", 0, Some("payload.id")),
        ("customer_id:1", 0, Some("payload.customer_id")),
        ("source=orders", 6, Some(":")),
        ("source!=orders", 6, None),
        ("failed>2h", 7, Some("-2h")),
        ("attempts>many", 9, None),
        ("source:'orders'", 7, Some("\"orders\"")),
        ("source:‘a b’", 7, Some("\"a b\"")),
        ("payload.total:1,000", 16, None),
        ("failed>-5M", 7, None),
        ("source: status:dead", 7, None),
        ("source:", 7, None),
        ("payload.id", 10, None),
        ("a OR", 4, None),
        ("source:a id:1 or 2", 17, None),
        ("status:waiting OR dead", 18, None),
        ("a || b", 2, Some("OR")),
        ("error:\"\"", 6, None),
        ("(a", 0, None),
        ("a)", 1, None),
        ("()", 1, None),
        ("- a", 0, None),
        ("\"\"", 0, None),
        ("\"open", 0, None),
        ("payload@>'{'", 9, None),
    ] {
        let fault = filter.parse::<Filter>().unwrap_err();
        assert_eq!((fault.position, fault.suggestion.as_deref()), (position, suggestion), "{filter}: {fault}");
    }
}

#[test]
fn text_that_begins_like_an_operator_survives_printing() {
    let filter: Filter = "(a)!b".parse().unwrap();
    assert_eq!(filter.to_string().parse(), Ok(filter));
}

#[test]
fn a_filter_is_refused_just_past_its_limits() {
    let nested = |levels| format!("{}a{}", "(".repeat(levels), ")".repeat(levels)).parse::<Filter>();
    assert!(nested(32).is_ok() && "a".repeat(4096).parse::<Filter>().is_ok());
    assert!(
        nested(33).unwrap_err().message.contains("32 levels")
            && "a".repeat(4097).parse::<Filter>().unwrap_err().message.contains("4 KiB")
    );
}

#[tokio::test]
async fn a_jsonpath_that_postgres_refuses_is_a_filter_error() {
    let world = World::new("").await;
    assert!(
        matches!(world.draft(Action::Purge, "a payload@?'$.['").await, Err(Error::Filter(fault)) if fault.position == 2)
    );
}

#[tokio::test]
async fn the_examples_in_the_reference_all_run() {
    let (world, mut in_block, mut examples) = (World::new("").await, false, Vec::new());
    for line in include_str!("../../docs/filter.md").lines() {
        match line.strip_prefix("```") {
            Some(tag) => in_block = tag == "filter",
            None if in_block => examples.push(line),
            None => examples
                .extend(line.strip_prefix("| `").and_then(|cell| cell.split_once("` |")).map(|(example, _)| example)),
        }
    }
    assert!(examples.len() > 20);
    for example in examples {
        assert_eq!(world.find(example).await, [], "{example}");
    }
}

#[tokio::test]
async fn paging_has_no_gap_and_no_repeat_while_entries_arrive() {
    let world = World::new("").await;
    let batch = |count| (0..count).map(|_| json!({ "source": "a", "payload": 1, "failed_at": "2027-01-01T00:00:00Z" }));
    let ids = world.report_all(batch(1000)).await;
    let (mut seen, mut cursor, all) = (Vec::new(), None, Filter::default());
    while {
        let page =
            search(&world.db, &admin(), Search::new(&all, Paging { limit: Some(100), cursor })).await.unwrap().listing;
        seen.extend(page.items.iter().map(|entry| entry.id));
        cursor = page.next.map(|next| next.parse().unwrap());
        cursor.is_some()
    } {
        world.report_all(batch(7)).await;
    }
    assert!(seen.into_iter().eq(ids.iter().rev().copied()));
    assert_eq!(count_newer(&world.db, &admin(), &all, ids[999]).await.unwrap(), 63);
}

#[tokio::test]
async fn a_search_or_count_that_runs_out_of_time_says_so_and_can_go_on() {
    let world = World::new("").await;
    let (ids, filter) = (world.orders(10_000).await, "payload.n<2".parse().unwrap());
    let (mut cursor, mut pages) = (None, Vec::new());
    loop {
        let page = search(
            &world.db,
            &admin(),
            Search { budget: Duration::ZERO, ..Search::new(&filter, Paging { limit: None, cursor }) },
        )
        .await
        .unwrap();
        assert_eq!(page.searched_back_to.is_some(), page.listing.next.is_some());
        pages.push(page.listing.items.iter().map(|entry| entry.id).collect::<Vec<_>>());
        let Some(next) = page.listing.next else { break };
        cursor = next.parse().ok();
    }
    assert!(pages.len() > 1 && pages.concat() == [ids[1], ids[0]]);

    let count =
        async |filter: &str, budget| survey(&world.db, &admin(), &filter.parse().unwrap(), budget).await.unwrap();
    assert!(!count("payload.n<2", Duration::ZERO).await.is_exact);
    let (scanned, tallied) = (count("payload.n<2", THOROUGH).await, count("source:orders", Duration::ZERO).await);
    assert_eq!((scanned.count, scanned.is_exact, scanned.histogram.bars.iter().sum::<i64>()), (2, true, 2));
    assert_eq!((tallied.count, tallied.is_exact, tallied.histogram.is_complete), (10_000, true, false));
}

#[tokio::test]
async fn instants_do_not_depend_on_the_time_zone_of_the_database() {
    let mut world = World::new("").await;
    world
        .sql(&format!("alter database {} set timezone = 'Europe/Berlin'", world.url.rsplit('/').next().unwrap()))
        .await;
    world.db = restante_engine::db::Db::connect(&world.url.as_str().into()).await.unwrap();
    world.configure("").await;
    // Berlin's clocks show 02:30 twice in this night.
    let times = ["2026-10-25T06:15:00+05:45", "2026-10-25T02:30:00+01:00", "2026-10-25T23:30:00Z"];
    let ids = world.report_all(times.map(|time| json!({ "source": "a", "payload": 1, "failed_at": time }))).await;
    assert_eq!(world.entry(ids[0]).await.summary.failed_at.to_rfc3339(), "2026-10-25T00:30:00+00:00");
    assert_eq!(
        (world.find("failed>2026-10-25T01:00").await, world.find("failed:2026-10-25").await),
        (ids[1..].to_vec(), ids)
    );
}

#[tokio::test]
async fn completion_offers_fields_then_paths_then_values() {
    let world = sample().await;
    for (typed, first) in [
        ("sou", "source:"),
        ("a -source:o", "a -source:orders "),
        ("status:dead,w", "status:dead,waiting "),
        ("payload.items.s", "payload.items.sku:"),
        ("payload.sku", "payload.items.sku:"),
        ("(payload.items.sku:", "(payload.items.sku:B-2 "),
        ("has:payload.cou", "has:payload.coupon "),
        ("header.", "header.x-trace:"),
        ("type:", "type:order.paid "),
    ] {
        assert_eq!(complete(&world.db, &admin(), typed).await.unwrap()[0].text, first);
    }
    assert_eq!(complete(&world.db, &admin(), "source:emails payload.").await.unwrap(), []);
}
