use restante_engine::exports::{ExportId, State};
use serde_json::json;
use sqlx::{Postgres, Transaction};
use tokio_util::sync::CancellationToken;

use crate::{
    shop::{
        BOTH, FILES,
        Kind::{Directory, S3},
        Shop, USUAL, noise, unzip,
    },
    world::{admin, until},
};

/// The first table, which cannot be read until the test opens the gate.
const GATED: &str = "tables.a_gate = 'select pg_advisory_xact_lock_shared(1)::text as passed where $1 > 0'";

async fn close_gate(shop: &Shop) -> Transaction<'static, Postgres> {
    shop.db.pool().begin_with("begin; select pg_advisory_xact_lock(1)").await.unwrap()
}

async fn at_gate(shop: &Shop) {
    let waiting =
        "select count(*) from pg_stat_activity where datname = current_database() and wait_event = 'advisory'";
    until("the build is at the gate", async || shop.number(waiting).await > 0).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_source_that_fails_midway_fails_the_export_and_leaves_nothing() {
    for kind in BOTH {
        let shop = Shop::new(
            kind,
            "tables.rows = 'select md5(n::text), 1 / (20000 - n) as q from generate_series($1, 30000) n'",
        )
        .await;
        assert_eq!(shop.failure().await, "reading the table `rows` failed: division by zero");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_missing_file_fails_the_export_after_parts_have_gone_unless_it_is_allowed() {
    for kind in BOTH {
        let first =
            "files.a_first = { store = 'uploads', query = \"select 'big' as key, 'big' as name where $1 > 0\" }";
        let mut shop = Shop::new(kind, &format!("{first}\n{FILES}")).await;
        shop.add_file("big", "big", Some(noise(16 << 20))).await;
        shop.add_file("lost", "lost <1>.pdf", None).await;
        assert_eq!(shop.failure().await, "the file `lost` of `docs` could not be read: it is not in its store");

        let config = shop.config(&FILES.replace(" }", ", allow_missing = true }"));
        shop.configure(&config).await;
        let export = shop.ready().await;
        assert_eq!(export.contents.missing, ["files/docs/lost _1_.pdf"]);
        assert!(
            String::from_utf8_lossy(&unzip(&shop.bytes(&export).await)["data/index.html"]).contains("lost _1_.pdf")
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_whose_body_is_cut_short_fails_the_export() {
    let shop = Shop::new(S3, FILES).await;
    shop.add_file("cut", "cut", Some(noise(3 << 20))).await;
    shop.s3_proxy.cut_each_connection_after(1 << 20);
    assert!(shop.failure().await.starts_with("the file `cut` of `docs` could not be read"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_store_that_fails_midway_fails_the_export_and_is_swept_when_it_is_back() {
    let shop = Shop::new(S3, FILES).await;
    shop.add_file("big", "big", Some(noise(24 << 20))).await;
    shop.s3_proxy.fail_after(36 << 20);
    let export = shop.build(shop.request().await).await;
    assert!(export.state == State::Failed && export.error.unwrap().starts_with("storing the package failed"));
    assert_eq!(shop.stored().await, 1);

    shop.s3_proxy.fail_after(i64::MAX);
    shop.exports().rescue().await.unwrap();
    assert_eq!((shop.stored().await, shop.number("select count(*) from restante.export_upload").await), (0, 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn rows_that_are_written_meanwhile_are_not_in_the_snapshot_and_a_truncate_waits() {
    let shop = Shop::new(Directory, &format!("{GATED}\n{USUAL}")).await;
    let gate = close_gate(&shop).await;
    let interfere = async {
        at_gate(&shop).await;
        shop.sql("insert into orders values (12, 1, 9); update customer set email = 'new'").await;
        assert!(sqlx::raw_sql("set local lock_timeout = 20; truncate orders").execute(shop.db.pool()).await.is_err());
        drop(gate);
    };
    let files = unzip(&shop.bytes(&tokio::join!(shop.ready(), interfere).0).await);
    assert_eq!(files["data/tables/orders.jsonl"].iter().filter(|byte| **byte == b'\n').count(), 2);
    assert_eq!(files["data/tables/customer.jsonl"], b"{\"id\":1,\"email\":\"one@example.com\"}\n");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_table_that_escapes_the_snapshot_before_it_is_locked_fails_the_export() {
    for (change, table) in [
        ("truncate late_1", "late_1"),
        ("alter table late alter n type bigint", "late_1"),
        ("drop table late_1", "late"),
    ] {
        // Inside a function, the table is not locked until it is read.
        let shop =
            Shop::new(Directory, &format!("{GATED}\ntables.late = 'select late_rows() as n where $1 > 0'")).await;
        shop.sql(
            "create table late (part int, n int) partition by list (part); create table late_1 partition of late for values in (1);
             insert into late values (1, 1);
             create function late_rows() returns bigint language plpgsql stable as 'begin return (select count(*) from late); end'",
        )
        .await;
        let gate = close_gate(&shop).await;
        let interfere = async {
            at_gate(&shop).await;
            shop.sql(change).await;
            drop(gate);
        };
        assert!(
            tokio::join!(shop.failure(), interfere).0.starts_with(&format!("the table {table} was emptied")),
            "{change}"
        );
    }
}

#[tokio::test]
async fn rows_hidden_by_row_level_security_fail_the_export_by_name() {
    let mut shop = Shop::new(Directory, USUAL).await;
    let (role, mut url) = (format!("reader_{}", rand::random::<u32>()), url::Url::parse(&shop.url).unwrap());
    shop.sql(&format!(
        "create role {role} login password 'p'; grant select on customer, orders to {role};
         alter table orders enable row level security; create policy some_rows on orders using (total > 0)"
    ))
    .await;
    url.set_username(&role).and(url.set_password(Some("p"))).unwrap();
    let config = shop.config(USUAL).replace("@DATABASE@", url.as_str());
    shop.configure(&config).await;
    assert!(shop.failure().await.contains("row-level security policy for table \"orders\""));
}

#[tokio::test]
async fn a_recipe_cannot_write_or_outlast_its_timeout() {
    for (contents, reason) in [
        ("tables.t = \"select nextval('restante.entry_id'), $1 as n\"", "read-only"),
        ("timeout = '200ms'\ntables.t = 'select pg_sleep(60 * $1)'", "`timeout`"),
    ] {
        let shop = Shop::new(Directory, contents).await;
        assert!(shop.failure().await.contains(reason));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn cancelling_stops_the_worker_and_stopping_hands_the_export_back() {
    let shop = Shop::new(Directory, &format!("{GATED}\n{USUAL}")).await;
    let (_gate, id, stop) = (close_gate(&shop).await, shop.request().await, CancellationToken::new());
    let (built, ()) = tokio::join!(shop.exports().build_next(&stop), async {
        at_gate(&shop).await;
        assert_eq!(
            (shop.exports().rescue().await.unwrap(), shop.get(id).await.progress.phase.as_deref()),
            (0, Some("reading"))
        );
        stop.cancel();
    });
    assert_eq!(
        (built.unwrap(), shop.get(id).await.state, shop.get(id).await.progress.tries),
        (true, State::Pending, 0)
    );

    let cancel = async {
        until("it runs", async || shop.get(id).await.state == State::Running).await;
        shop.exports().cancel(&admin(), id).await.unwrap();
    };
    let export = tokio::join!(shop.build(id), cancel).0;
    assert_eq!(
        (export.state, export.error.unwrap().as_str(), shop.stored().await),
        (State::Failed, "cancelled by test", 0)
    );
}

/// Claims the next export and dies without a word.
async fn crash(shop: &Shop, id: ExportId) {
    let stop = CancellationToken::new();
    tokio::select! {
        _ = shop.exports().build_next(&stop) => panic!("the build ended"),
        () = until("it runs", async || shop.get(id).await.state == State::Running) => {}
    }
    shop.sql("update restante.export set lease_until = now() where state = 'RUNNING'").await;
    shop.exports().rescue().await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn an_export_that_kills_its_worker_fails_after_three_tries_and_blocks_no_other() {
    let shop = Shop::new(
        Directory,
        "tables.a = 'select case when $1 = 1 then pg_advisory_xact_lock_shared(1)::text end as passed'",
    )
    .await;
    let (_gate, id) = (close_gate(&shop).await, shop.request().await);
    crash(&shop, id).await;
    assert_eq!(shop.build(shop.request_as(&admin(), json!(2)).await.unwrap().0.id).await.state, State::Ready);
    for expected in [State::Pending, State::Failed] {
        crash(&shop, id).await;
        assert_eq!(shop.get(id).await.state, expected);
    }
    assert!(shop.get(id).await.error.unwrap().contains("three times"));
    assert_ne!(shop.request().await, id);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_that_lost_its_lease_cannot_make_the_export_ready() {
    for kind in BOTH {
        let shop = Shop::new(kind, &format!("{GATED}\n{USUAL}")).await;
        let (gate, id) = (close_gate(&shop).await, shop.request().await);
        let take_away = async {
            at_gate(&shop).await;
            shop.sql("update restante.export set lease = 1").await;
            drop(gate);
        };
        assert_eq!((tokio::join!(shop.build(id), take_away).0.state, shop.stored().await), (State::Running, 0));
    }
}
