use restante_engine::{
    Span,
    entries::{
        overview::{Period, overview},
        partitions,
        retention::{Retention, enforce},
        rollups,
    },
    operations::Action,
    retry::pull::PullResult,
};

use crate::world::{PULL, World, admin};

async fn age(world: &World, days: u32) {
    world.sql(&format!("update restante.entry set changed_at = changed_at - interval '{days} days'")).await;
}

async fn skip_to(world: &World, id: i64) {
    world.sql(&format!("select setval('restante.entry_id', {id})")).await;
}

#[tokio::test]
async fn by_default_only_resolved_and_purged_entries_go_each_after_its_time() {
    let world = World::new("").await;
    let ids = world.orders(3).await;
    world.operate(Action::Resolve, "payload.n:0").await;
    world.operate(Action::Purge, "payload.n:1").await;
    for (days, removed) in [(6, 0), (2, 1), (23, 1), (3000, 0)] {
        age(&world, days).await;
        assert_eq!(enforce(&world.db, &Retention::default()).await.unwrap(), removed);
    }
    assert_eq!(world.find("*").await, [ids[2]]);
    assert_eq!(enforce(&world.db, &Retention { dead: Some(Span::days(90)), ..Default::default() }).await.unwrap(), 1);
    world.assert_consistent().await;
}

#[tokio::test]
async fn a_report_makes_the_partitions_that_it_needs_even_under_a_long_reader() {
    let world = World::new("").await;
    let mut reader = world.db.pool().begin().await.unwrap();
    sqlx::query("select from restante.entry, restante.entry_content, restante.attempt")
        .execute(&mut *reader)
        .await
        .unwrap();
    skip_to(&world, 499_990).await;
    assert_eq!(world.orders(20).await, world.find("*").await);
    assert_eq!(world.number("select count(*) from restante.partition where number in (4, 5)").await, 2);
}

#[tokio::test]
async fn a_partition_is_dropped_whole_but_one_dead_entry_keeps_only_itself() {
    let world = World::new("").await;
    world.report(serde_json::json!({ "source": "orders", "key": "k", "payload": 1 })).await;
    skip_to(&world, 100_000).await;
    let kept = world.orders(50).await[7];
    skip_to(&world, 200_000).await;
    world.operate(Action::Resolve, &format!("-id:{kept}")).await;
    age(&world, 31).await;

    assert_eq!(enforce(&world.db, &Retention::default()).await.unwrap(), 50);
    assert_eq!(world.find("*").await, [kept]);
    assert_eq!(
        world.number("select count(to_regclass('restante.entry_0')) + count(to_regclass('restante.attempt_0'))").await,
        0
    );
    assert_eq!(world.number("select count(*) from restante.entry_identity").await, 0);
    world.assert_consistent().await;
}

#[tokio::test]
async fn retention_neither_waits_for_nor_loses_an_entry_that_is_being_reopened() {
    let world = World::new("").await;
    let ids = world.orders(2).await;
    world.operate(Action::Resolve, "*").await;
    age(&world, 31).await;
    skip_to(&world, 200_000).await;
    let mut writer = world.db.pool().begin().await.unwrap();
    sqlx::query("update restante.entry set status = 'dead' where id = $1")
        .bind(ids[0])
        .execute(&mut *writer)
        .await
        .unwrap();

    assert_eq!(enforce(&world.db, &Retention::default()).await.unwrap(), 1);
    writer.commit().await.unwrap();
    assert_eq!(world.find("*").await, [ids[0]]);
    world.assert_consistent().await;
}

#[tokio::test]
async fn a_payload_search_gives_the_same_with_its_index_and_uses_it() {
    let world = World::new("").await;
    // Too wide for PostgreSQL to keep statistics on.
    let wide = |n| serde_json::json!({ "source": "orders", "payload": { "n": n, "text": "x".repeat(1100) } });
    let ids = world.report_all((0..20_000).map(wide)).await;
    assert_eq!(world.find("payload.n:77").await, [ids[77]]);
    world.sql("update restante.entry set received_at = now() - interval '1 minute'").await;
    assert_eq!(
        [partitions::maintain(&world.db).await.unwrap(), partitions::maintain(&world.db).await.unwrap()],
        [1, 0]
    );
    crate::world::until("the index has been used", async || {
        assert_eq!(world.find("payload.n:77").await, [ids[77]]);
        world.number("select idx_scan from pg_stat_user_indexes where indexrelname = 'entry_content_0_payload'").await
            > 0
    })
    .await;
}

#[tokio::test]
async fn the_overview_is_the_same_before_and_after_folding() {
    let world = World::new(PULL).await;
    world.orders(10).await;
    world.make_due().await;
    world.settle(&world.claim(4).await, PullResult::Delivered).await.unwrap();
    world.settle(&world.claim(1).await, PullResult::Rejected).await.unwrap();
    for _ in 0..2 {
        for period in Period::ALL {
            let overview = overview(&world.db, &admin(), *period).await.unwrap();
            let total = overview.trend.total;
            assert_eq!((total.failed, total.recovered, total.attempts, total.delivered), (10, 4, 5, 4));
            assert_eq!(
                serde_json::json!(overview.statuses),
                serde_json::json!({ "dead": 1, "waiting": 5, "resolved": 4 })
            );
            assert_eq!((overview.causes[0].cause.unresolved, overview.causes[0].failed.iter().sum::<i64>()), (6, 10));
        }
        rollups::fold(&world.db).await.unwrap();
    }
    assert_eq!(world.number("select count(*) from restante.tally_change").await, 0);
}
