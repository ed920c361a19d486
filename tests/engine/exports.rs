use restante_engine::{
    Error, Paging,
    actor::Role,
    entries::{Status, read_request},
    exports::{ExportQuery, State},
    operations::Action,
};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::{
    shop::{BOTH, Kind::Directory, Shop, USUAL, unzip},
    world::{PULL, World, admin},
};

#[tokio::test(flavor = "multi_thread")]
async fn fifty_equal_requests_and_two_schedulers_make_one_package() {
    for kind in BOTH {
        let (shop, actor, stop) = (Shop::new(kind, USUAL).await, admin(), CancellationToken::new());
        let requests = futures::future::try_join_all(
            (0..50).map(|n| shop.request_as(&actor, [json!(1), json!(" 1 ")][n % 2].clone())),
        )
        .await
        .unwrap();
        assert_eq!(requests.iter().filter(|(_, is_new)| *is_new).count(), 1);
        assert!(requests.iter().all(|(export, _)| export.id == requests[0].0.id && export.state == State::Pending));

        let built = tokio::try_join!(shop.exports().build_next(&stop), shop.exports().build_next(&stop)).unwrap();
        let export = shop.get(requests[0].0.id).await;
        assert_eq!(
            (built.0 != built.1, export.state, export.requests.len(), shop.stored().await),
            (true, State::Ready, 50, 1)
        );
        assert_ne!(shop.request().await, export.id);
    }
}

#[tokio::test]
async fn a_customer_who_does_not_exist_is_refused_and_never_gets_an_empty_package() {
    let shop = Shop::new(Directory, USUAL).await;
    for (customer, reason) in [
        (json!(99), "Customer 99 does not exist"),
        (json!("1; drop table orders"), "not a whole number"),
        (json!(null), "needs a value"),
    ] {
        assert!(
            matches!(shop.request_as(&admin(), customer).await, Err(Error::Invalid(message)) if message.contains(reason)),
            "{reason}"
        );
    }
    let id = shop.request().await;
    shop.sql("delete from orders; delete from customer").await;
    assert!(shop.build(id).await.error.unwrap().contains("Customer 1 does not exist"));
}

#[tokio::test]
async fn a_lookup_finds_the_subject_by_part_of_an_address() {
    let shop = Shop::new(Directory, USUAL).await;
    let found = async |typed| json!(shop.exports().lookup(&admin(), "customer", "id", typed).await.unwrap());
    assert_eq!(found(" TWO@ ").await, json!([{ "value": "2", "label": "two@example.com" }]));
    assert_eq!((found("%").await, found("' or true --").await), (json!([]), json!([])));
}

#[tokio::test]
async fn a_package_is_open_to_its_requesters_and_its_record_to_auditors() {
    let shop = Shop::new(Directory, USUAL).await;
    let (asker, other) = (shop.actor("asker", Role::Staff).await, shop.actor("other", Role::Staff).await);
    let (auditor, operator) =
        (shop.actor("auditor", Role::Auditor).await, shop.actor("operator", Role::Operator).await);
    let id = shop.build(shop.request_as(&asker, json!(1)).await.unwrap().0.id).await.id;

    assert!(shop.exports().package(&asker, id).await.is_ok() && shop.exports().get(&auditor, id).await.is_ok());
    assert!(matches!(shop.exports().package(&other, id).await, Err(Error::NotFound(_))));
    assert!(matches!(shop.exports().package(&auditor, id).await, Err(Error::Forbidden(_))));
    assert!(
        shop.exports().make_link(&auditor, id).await.is_err()
            && shop.exports().delete(&auditor, id, None).await.is_err()
    );
    assert!(matches!(shop.request_as(&operator, json!(1)).await, Err(Error::Forbidden(_))));

    let today = chrono::Utc::now().date_naive().to_string();
    let query = ExportQuery {
        state: "ready".into(),
        requester: "ASK".into(),
        subject: "one@".into(),
        recipe: "customer".into(),
        from: "2020-01-01".into(),
        to: today,
    };
    for (actor, query, count) in [
        (&other, ExportQuery::default(), 0),
        (&auditor, query.clone(), 1),
        (&auditor, ExportQuery { subject: "two".into(), ..query }, 0),
    ] {
        assert_eq!(shop.exports().list(actor, &query, Paging::default()).await.unwrap().items.len(), count);
    }
}

#[tokio::test]
async fn the_record_only_moves_forward_and_cannot_be_deleted() {
    let shop = Shop::new(Directory, USUAL).await;
    let id = shop.ready().await.id;
    let is_refused = async |sql: &'static str| sqlx::query(sql).execute(shop.db.pool()).await.is_err();
    assert!(
        is_refused("update restante.export set state = 'PENDING'").await
            && is_refused("update restante.export set sha256 = 'x'").await
    );
    assert!(is_refused("update restante.export set expires_at = expires_at + interval '1 day'").await);

    let deleted = shop.exports().delete(&admin(), id, Some("sent by post")).await.unwrap();
    assert_eq!(
        (deleted.state, deleted.end_reason.unwrap().as_str(), shop.stored().await),
        (State::Expired, "deleted early by test: sent by post", 0)
    );
    assert!(deleted.recipe_hash.is_some() && deleted.sha256.is_some() && deleted.contents.items.len() == 4);
    for sql in [
        "update restante.export set state = 'READY', ended_at = null",
        "delete from restante.export",
        "truncate restante.export cascade",
        "delete from restante.export_request",
    ] {
        assert!(is_refused(sql).await, "{sql}");
    }
}

#[tokio::test]
async fn exported_entries_import_again_with_identical_bodies_and_are_not_sent_unasked() {
    let (shop, elsewhere) = (Shop::new(Directory, USUAL).await, World::new(PULL).await);
    let bodies = [
        r#""payload":{"a":9007199254740993,"a":1.10 , "b":"\u0000\ud800"}"#,
        "\"payload\":{\n \"pretty\": true\r\n}",
        r#""payload":null"#,
        r#""body_base64":"AP8=""#,
        r#""body_base64":"IDE=""#,
        r#""body_base64":"""#,
        r#""body_base64":null"#,
    ];
    let lines = bodies.map(|body| {
        format!(r#"{{"source":"orders","key":"k","error":"boom","headers":{{"authorization":"hush","a":"b"}},{body}}}"#)
    });
    let ids = shop.try_report(&lines.join("\n")).await.unwrap();
    shop.report(json!({ "source": "other", "payload": 1 })).await;
    shop.operate(Action::Resolve, "*").await;
    let request =
        |q| serde_json::from_value(json!({ "recipe": "entries", "params": { "q": q }, "reason": "r" })).unwrap();
    assert!(shop.exports().request(&admin(), &request("source:none")).await.is_err());
    let export = shop.build(shop.exports().request(&admin(), &request("source:orders")).await.unwrap().0.id).await;
    let files = unzip(&shop.bytes(&export).await);
    let jsonl = &files["data/tables/entries.jsonl"];

    assert!(files.values().all(|file| !String::from_utf8_lossy(file).contains("hush")));
    let copies = elsewhere.engine.intake.report(&admin(), read_request(jsonl).unwrap()).await.unwrap();
    assert_eq!(elsewhere.find("status:dead error:boom header.a:b").await.len(), ids.len());
    for (id, copy) in ids.iter().zip(copies) {
        assert_eq!(shop.body(*id).await, elsewhere.body(copy).await);
    }
    assert_eq!(shop.engine.intake.report(&admin(), read_request(jsonl).unwrap()).await.unwrap(), ids);
    assert_eq!(shop.standing(ids[0]).await.0, Status::Resolved);

    shop.operate(Action::Purge, "*").await;
    assert_eq!(shop.draft(Action::Erase, "status:purged").await.unwrap().preview.packages, [export.id.to_string()]);
}

#[tokio::test]
async fn an_auditor_exports_the_audit_trail() {
    let shop = Shop::new(Directory, USUAL).await;
    let (first, auditor) = (shop.ready().await, shop.actor("auditor", Role::Auditor).await);
    let request =
        serde_json::from_value(json!({ "recipe": "audit", "reason": "yearly", "formats": ["jsonl"] })).unwrap();
    let files =
        unzip(&shop.bytes(&shop.build(shop.exports().request(&auditor, &request).await.unwrap().0.id).await).await);
    assert!(String::from_utf8_lossy(&files["data/tables/exports.jsonl"]).contains(&first.sha256.unwrap()));
    assert!(
        String::from_utf8_lossy(&files["data/tables/actions.jsonl"]).contains("export.ready")
            && !files.keys().any(|name| name.ends_with(".csv"))
    );
}

#[tokio::test]
async fn check_prepares_each_query_and_warns_of_a_forgotten_table() {
    for kind in BOTH {
        let mut shop = Shop::new(kind, USUAL).await;
        shop.sql("create table refund (order_id int references orders)").await;
        for (more, expected) in [
            ("", "refund refers to orders"),
            ("left_out = ['refund']", ""),
            ("tables.all = 'select * from refund'\nshared = ['all']", ""),
            ("tables.x = 'select $1 as a, 2 as a'", "tables.x: two columns are named a"),
            ("tables.x = 'select nope, $1 from orders'", "tables.x: column \"nope\" does not exist"),
        ] {
            let config = shop.config(&format!("{USUAL}\n{more}"));
            shop.configure(&config).await;
            let said: String = shop
                .engine
                .check()
                .await
                .into_iter()
                .map(|finding| finding.outcome.map_or_else(|error| error.to_string(), |warnings| warnings.concat()))
                .collect();
            assert!(said.starts_with(expected) && said.is_empty() == expected.is_empty(), "{said}");
        }
        assert_eq!(shop.stored().await, 0);
    }
}
