use std::io::Read;

use restante_engine::{Paging, exports::State};
use serde_json::{Value, json};

use crate::world::{World, admin, until};

const LAKE: &str = "stores.lake = { kind = 'directory', path = 'lake' }\n";

impl World {
    async fn let_schedules_fall_due(&self) {
        self.engine.exports.run_schedules().await.unwrap();
        self.sql("update restante.export_schedule set next_at = now()").await;
    }

    /// Makes the next run, twice at once, and gives how many exports that started.
    async fn run_schedule(&self) -> u64 {
        self.let_schedules_fall_due().await;
        let exports = &self.engine.exports;
        let (one, other) = tokio::try_join!(exports.run_schedules(), exports.run_schedules()).unwrap();
        exports.build_next(&Default::default()).await.unwrap();
        one + other
    }

    /// One field of each row of each READY package, read from the store as an outside system would.
    async fn delivered(&self, table: &str, pointer: &str) -> Value {
        let exports = self.engine.exports.list(&admin(), &Default::default(), Paging::default()).await.unwrap().items;
        let rows = |key: &String| {
            let mut zip =
                zip::ZipArchive::new(std::fs::File::open(self.dir.path().join("lake").join(key)).unwrap()).unwrap();
            let mut lines = String::new();
            zip.by_name(&format!("data/tables/{table}.jsonl")).unwrap().read_to_string(&mut lines).unwrap();
            lines
                .lines()
                .map(|line| serde_json::from_str::<Value>(line).unwrap().pointer(pointer).cloned())
                .collect::<Value>()
        };
        exports
            .iter()
            .rev()
            .filter(|export| export.state == State::Ready)
            .map(|export| rows(export.object_key.as_ref().unwrap()))
            .collect()
    }
}

#[tokio::test]
async fn each_run_takes_what_arrived_since_the_last_good_one() {
    let schedule = "schedules.nightly = { cron = '0 2 * * *', recipe = 'entries', params.q = 'source:a OR source:b', store = 'lake', ttl = '90d' }";
    let world = World::new(&format!("{LAKE}{schedule}")).await;
    let report = async |source: &str, n: i32| world.report(json!({ "source": source, "payload": n })).await;
    report("a", 1).await;
    assert_eq!(
        world.engine.exports.run_schedules().await.unwrap() + world.engine.exports.run_schedules().await.unwrap(),
        0
    );
    assert_eq!([world.run_schedule().await, world.run_schedule().await], [1, 0], "nothing arrived before the second");

    report("b", 2).await;
    let (lake, aside) = (world.dir.path().join("lake"), world.dir.path().join("aside"));
    std::fs::rename(&lake, &aside).unwrap();
    world.run_schedule().await;
    assert!(world.engine.health(&admin()).await.unwrap().stores[1].error.as_ref().unwrap().contains("Is it mounted?"));
    std::fs::rename(&aside, &lake).unwrap();
    report("a", 3).await;
    world.run_schedule().await;
    report("other", 4).await;
    world.run_schedule().await;

    assert_eq!(world.delivered("entries", "/payload").await, json!([[1], [2, 3], []]));
    assert_eq!(world.number("select count(*) from restante.export where state = 'FAILED'").await, 1);
    assert_eq!(world.number("select min(extract(day from expires_at - ready_at)) from restante.export").await, 90);
}

#[tokio::test]
async fn an_entry_that_commits_after_a_later_one_is_not_skipped() {
    let world =
        World::new(&format!("{LAKE}schedules.all = {{ cron = '@hourly', recipe = 'entries', store = 'lake' }}")).await;
    world.report(json!({ "source": "a", "payload": 1, "key": "k" })).await;
    // The report of 2 takes its id, and then waits for the key of 1, which it repeats.
    let mut hold = world.db.pool().begin().await.unwrap();
    sqlx::query("select from restante.entry_identity for update").execute(&mut *hold).await.unwrap();
    let slow =
        world.report_all([json!({ "source": "a", "payload": 1, "key": "k" }), json!({ "source": "a", "payload": 2 })]);
    let (release, released) = tokio::sync::oneshot::channel();
    let run = async {
        until("it waits", async || world.number("select count(*) from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'").await > 0).await;
        world.report(json!({ "source": "a", "payload": 3 })).await;
        release.send(()).unwrap();
        world.run_schedule().await
    };
    let let_go = async {
        released.await.unwrap();
        let has_looked = "select count(*) from pg_stat_activity where datname = current_database() and query like 'select virtualtransaction%'";
        until("the run looks for writers", async || world.number(has_looked).await > 0).await;
        assert_eq!(world.number("select count(*) from restante.export").await, 0);
        hold.commit().await.unwrap();
    };
    tokio::join!(slow, run, let_go);
    assert_eq!(world.delivered("entries", "/payload").await, json!([[1, 2, 3]]));
}

#[tokio::test]
async fn a_recipe_gets_times_that_join_up() {
    let config = "databases.own.url = '@DATABASE@'
        schedules.sales = { cron = '@daily', recipe = 'sales', params = { from = '@since', to = '@until' }, store = 'lake', settle = '0s' }
        [recipes.sales]
        title = 'Sales'\ndatabase = 'own'\ntables.sales = 'select * from sale where at >= $1 and at < $2 order by n'
        params = [{ name = 'from', type = 'timestamp' }, { name = 'to', type = 'timestamp' }]";
    let world = World::new(&format!("{LAKE}{config}")).await;
    world.sql("create table sale (n serial, at timestamptz); insert into sale (at) values ('2001-01-01')").await;
    for _ in 0..2 {
        world.run_schedule().await;
        world.sql("insert into sale (at) select run_until from restante.export_schedule").await;
    }
    assert_eq!(world.delivered("sales", "/n").await, json!([[1], [2]]));
}
