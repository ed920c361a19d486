//! What all bridges share, tried on the `postgres` kind.

use restante_engine::{
    Engine,
    bridges::{Drain, inbox_sql},
    config::Config,
    db::Db,
    entries::Status,
};
use sqlx::{AssertSqlSafe, PgPool};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{
    proxy::Proxy,
    world::{World, admin, new_database, until},
};

impl World {
    /// Runs the first bridge for as long as the guard lives.
    pub fn run_bridge(&self) -> DropGuard {
        let (engine, stop) = (self.engine.clone(), CancellationToken::new());
        let guard = stop.clone().drop_guard();
        tokio::spawn(async move { engine.bridges[0].run(&stop).await });
        guard
    }

    pub async fn has_entries(&self, count: i64) {
        until(&format!("there are {count} entries"), async || {
            self.number("select count(*) from restante.entry").await >= count
        })
        .await;
        assert_eq!(self.number("select count(*) from restante.entry").await, count);
    }

    pub async fn bridge_error(&self) -> Option<String> {
        self.engine.health(&admin()).await.unwrap().bridges.remove(0).error
    }
}

/// Commits `count` messages, and acknowledges none.
pub async fn store(drain: &mut Drain<'_>, count: usize) {
    let mut stored = 0;
    until("they are stored", async || {
        stored += drain.take().await.unwrap();
        drain.store().await.unwrap();
        stored >= count
    })
    .await;
}

struct Consumer {
    pool: PgPool,
    config: String,
}

impl Consumer {
    async fn new() -> (Self, Proxy) {
        let url = new_database().await;
        let (pool, proxy) = (PgPool::connect(&url).await.unwrap(), Proxy::before(&url).await);
        sqlx::raw_sql(AssertSqlSafe(inbox_sql())).execute(&pool).await.unwrap();
        let config = format!(
            "databases.theirs.url = '{}'\nbridges.theirs = {{ kind = 'postgres', database = 'theirs' }}",
            proxy.url
        );
        (Self { pool, config }, proxy)
    }

    async fn sql(&self, sql: &'static str) {
        sqlx::raw_sql(sql).execute(&self.pool).await.unwrap();
    }

    async fn waiting(&self) -> i64 {
        sqlx::query_scalar("select count(*) from restante.inbox").fetch_one(&self.pool).await.unwrap()
    }
}

const TEN: &str = "select restante.dead_letter('orders', '{}') from generate_series(1, 10)";

#[tokio::test]
async fn another_databases_inbox_is_drained_whole_even_past_an_oversized_row_and_a_late_commit() {
    let (consumer, _proxy) = Consumer::new().await;
    let world = World::new(&consumer.config).await;
    let mut late = consumer.pool.begin().await.unwrap();
    sqlx::query("select restante.dead_letter('orders', '{\"late\": 1.10}', 'boom')").execute(&mut *late).await.unwrap();
    consumer.sql("begin; select restante.dead_letter('orders', '\"undone\"'); rollback").await;
    consumer.sql("select restante.dead_letter('orders', repeat('x', 17 << 20)), restante.dead_letter('', '1')").await;
    consumer.sql(TEN).await;
    let _running = world.run_bridge();
    world.has_entries(12).await;
    late.commit().await.unwrap();
    world.has_entries(13).await;
    assert_eq!(world.body(world.find("error:boom").await[0]).await.unwrap(), b"{\"late\": 1.10}");
    assert_eq!(world.body(world.find("error.type:UnusableReport").await[0]).await.unwrap().len(), 17 << 20);
    until("its inbox is empty", async || consumer.waiting().await == 0).await;
    assert_eq!(world.engine.health(&admin()).await.unwrap().bridges[0].taken, 13);
}

#[tokio::test]
async fn rows_that_were_stored_and_not_acknowledged_make_no_second_entry_nor_fail_again() {
    let (consumer, _proxy) = Consumer::new().await;
    let world = World::new(&consumer.config).await;
    consumer.sql(TEN).await;
    consumer.sql("select restante.dead_letter('orders', '1', key => 'k')").await;
    store(&mut world.engine.bridges[0].open().await.unwrap(), 11).await;
    world.operate(restante_engine::operations::Action::Resolve, "*").await;
    assert_eq!(consumer.waiting().await, 11);
    let _two_at_once = [world.run_bridge(), world.run_bridge()];
    until("its inbox is empty", async || consumer.waiting().await == 0).await;
    world.has_entries(11).await;
    assert_eq!(world.standing(world.find("key:k").await[0]).await.0, Status::Resolved);
}

#[tokio::test]
async fn a_bridge_waits_while_either_database_is_away_and_says_so() {
    let (consumer, theirs) = Consumer::new().await;
    let mut world = World::new("").await;
    let ours = Proxy::before(&world.url).await;
    let (db, config) =
        (Db::connect(&ours.url.as_str().into()).await.unwrap(), Config::parse(&consumer.config).unwrap());
    let direct = std::mem::replace(&mut world.engine, Engine::new(db, config, world.dir.path()).await.unwrap().into());
    assert_eq!(world.bridge_error().await.unwrap(), "no server is running it");
    let _running = world.run_bridge();
    until("it drains", async || world.bridge_error().await.is_none()).await;

    theirs.fail_after(0);
    until("it says so", async || world.bridge_error().await.is_some_and(|error| error.contains("its database failed")))
        .await;
    ours.fail_after(0);
    consumer.sql(TEN).await;
    theirs.fail_after(i64::MAX);
    let has_read =
        "select count(*) > 0 from pg_stat_activity where datname = current_database() and query like 'with first%'
                    and query_start > (select max(failed_at) from restante.inbox)";
    until("it holds the batch", async || sqlx::query_scalar(has_read).fetch_one(&consumer.pool).await.unwrap()).await;
    assert_eq!((consumer.waiting().await, direct.health(&admin()).await.unwrap().inbox), (10, 0));
    ours.fail_after(i64::MAX);
    world.has_entries(10).await;
    until("it drains again", async || world.bridge_error().await.is_none() && consumer.waiting().await == 0).await;
}

#[tokio::test]
async fn a_bridge_to_restantes_own_database_or_one_with_no_inbox_is_refused() {
    for (url, expected) in [("@DATABASE@".into(), "drains by itself"), (new_database().await, "restante inbox-sql")] {
        let world =
            World::new(&format!("databases.a.url = '{url}'\nbridges.a = {{ kind = 'postgres', database = 'a' }}"))
                .await;
        let error = world.engine.bridges[0].open().await.err().unwrap().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn two_brokers_cannot_share_a_source_unless_it_names_its_destination() {
    let bridges = "bridges.a = { kind = 'rabbitmq', url = 'amqp://a', queue = 'q', source = 'Orders' }
                   bridges.b = { kind = 'rabbitmq', url = 'amqp://b', queue = 'q', source = 'orders' }\n";
    assert!(Config::parse(bridges).unwrap_err().to_string().contains("a source of its own"));
    assert_eq!(Config::parse(&format!("{bridges}sources.ORDERS.destination.kind = 'pull'")).unwrap().sources.len(), 1);
}
