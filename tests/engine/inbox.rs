use restante_engine::entries::{Status, inbox};
use sqlx::AssertSqlSafe;

use crate::world::{PULL, World};

#[tokio::test]
async fn a_report_from_sql_commits_and_rolls_back_with_its_transaction() {
    let world = World::new(PULL).await;
    let report = "begin; select restante.dead_letter(source => 'orders', payload => '{\"a\":  1.10}', error => 'boom', key => 'k',
                  headers => '{\"h\": \"v\"}', context => '{\"offset\": 3}', priority => 2, error_type => 'E', event_type => 't')";
    world.sql(&format!("{report}; rollback")).await;
    assert_eq!(inbox::drain(&world.db).await.unwrap(), 0);
    let name = rand::random::<u64>();
    world.sql(&format!("{report}; prepare transaction '{name}'")).await;
    world.sql(&format!("commit prepared '{name}'")).await;
    assert_eq!(inbox::drain(&world.db).await.unwrap(), 1);

    let ids =
        world.find("status:waiting error:boom key:k header.h:v context.offset:3 priority:2 error.type:E type:t").await;
    assert_eq!(world.body(ids[0]).await.unwrap(), b"{\"a\":  1.10}");
    assert_eq!(world.entry(ids[0]).await.content_type.unwrap(), "application/json");
}

#[tokio::test]
async fn a_payload_may_be_text_json_or_jsonb_and_a_body_bytes() {
    let world = World::new("").await;
    for body in
        ["payload => 'plain'::text", "payload => '[ 1 ]'::json", "payload => '[ 2 ]'::jsonb", "body => '\\x00ff'"]
    {
        world.sql(&format!("select restante.dead_letter(source => 'a', {body})")).await;
    }
    inbox::drain(&world.db).await.unwrap();
    for (id, body) in
        world.find("-error.type:UnusableReport").await.into_iter().zip([&b"plain"[..], b"[ 1 ]", b"[2]", b"\x00\xff"])
    {
        assert_eq!(world.body(id).await.unwrap(), body);
    }
    assert_eq!(world.find("*").await.len(), 4);
    let refused = sqlx::query("select restante.dead_letter('a', 7)").execute(world.db.pool()).await.unwrap_err();
    assert!(refused.to_string().contains("must be text, json or jsonb"));
    let huge = sqlx::query("select restante.dead_letter('a', repeat('x', 64 << 20))").execute(world.db.pool()).await;
    assert!(huge.unwrap_err().to_string().contains("limit of 64 MiB"));
}

#[tokio::test]
async fn unusable_rows_become_dead_entries_that_say_why_and_hold_up_none() {
    let world = World::new(PULL).await;
    world
        .sql(
            "select restante.dead_letter('orders', repeat('x', 17 << 20), 'too big');
             select restante.dead_letter(null, '{}');
             select restante.dead_letter('orders', '{}', headers => '7');
             select restante.dead_letter('orders', retry_of => 999);
             select restante.dead_letter('orders', n::text) from generate_series(1, 10) n",
        )
        .await;
    while inbox::drain(&world.db).await.unwrap() > 0 {}

    assert_eq!(world.find("status:waiting").await.len(), 10);
    let unusable = world.find("error.type:UnusableReport").await;
    for (index, why) in ["16 MiB", "the source is empty", "the headers"].into_iter().enumerate() {
        let summary = world.entry(unusable[index]).await.summary;
        assert!(summary.status == Status::Dead && summary.error.message.contains(why), "{summary:?}");
    }
    assert_eq!(world.body(unusable[0]).await.unwrap().len(), 17 << 20);
}

#[tokio::test]
async fn a_caller_needs_a_grant_on_the_function_and_can_read_nothing() {
    let world = World::new("").await;
    let role = format!("producer_{}", rand::random::<u32>());
    let as_role = async |sql: &str| {
        sqlx::raw_sql(AssertSqlSafe(format!("set local role {role}; {sql}"))).execute(world.db.pool()).await.is_ok()
    };
    world.sql(&format!("create role {role}; grant usage on schema restante to {role}")).await;
    assert!(!as_role("select restante.dead_letter('a', '1')").await);
    world.sql(&format!("grant execute on function restante.dead_letter to {role}")).await;
    assert!(as_role("select restante.dead_letter('a', '1')").await);
    assert!(!as_role("select from restante.inbox").await);
}
