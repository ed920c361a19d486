//! A database and an engine of a test's own.

use std::sync::Arc;

use restante_engine::{
    Engine, Paging, Result,
    actor::Actor,
    config::Config,
    db::Db,
    entries::{
        self, EntryId, Status,
        detail::{self, Entry},
        search::{Search, search},
    },
    operations::{self, Action, Draft, Operation, Start},
    retry::{
        self,
        pull::{self, Batch, ClaimRequest, ItemResult, PullResult, Receipt, Results},
    },
    sources,
};
use serde_json::{Value, json};
use sqlx::AssertSqlSafe;
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

pub use crate::services::{SECRET, new_database, service, until};

pub const PULL: &str = "[sources.orders]\ndestination = { kind = 'pull' }\nretry = { max_attempts = 3 }\n";
pub const BY_HAND: &str = "[sources.orders]\ndestination = { kind = 'pull' }\nretry = { max_attempts = 0 }\n";

pub fn admin() -> Actor {
    Actor::system("test")
}

pub struct World {
    pub engine: Arc<Engine>,
    pub db: Db,
    pub url: String,
    pub dir: TempDir,
}

impl World {
    /// In `config`, `@DATABASE@` stands for this world's own database.
    pub async fn new(config: &str) -> Self {
        let (url, dir) = (new_database().await, TempDir::new().unwrap());
        let db = Db::connect(&url.as_str().into()).await.unwrap();
        db.migrate().await.unwrap();
        let engine = Arc::new(Engine::new(db.clone(), Config::default(), dir.path()).await.unwrap());
        let mut world = Self { engine, db, url, dir };
        world.configure(config).await;
        world
    }

    pub async fn configure(&mut self, config: &str) {
        let config =
            Config { base: self.dir.path().into(), ..Config::parse(&config.replace("@DATABASE@", &self.url)).unwrap() };
        sources::publish(&self.db, &config.sources).await.unwrap();
        self.engine = Arc::new(Engine::new(self.db.clone(), config, self.dir.path()).await.unwrap());
    }

    pub async fn sql(&self, sql: &str) {
        sqlx::raw_sql(AssertSqlSafe(sql)).execute(self.db.pool()).await.unwrap();
    }

    pub async fn number(&self, sql: &str) -> i64 {
        sqlx::query_scalar(AssertSqlSafe(format!("select ({sql})::bigint"))).fetch_one(self.db.pool()).await.unwrap()
    }

    pub async fn try_report(&self, text: &str) -> Result<Vec<EntryId>> {
        self.engine.intake.report(&admin(), entries::read_request(text.as_bytes())?).await
    }

    pub async fn report(&self, report: Value) -> EntryId {
        self.try_report(&report.to_string()).await.unwrap()[0]
    }

    pub async fn report_all(&self, reports: impl IntoIterator<Item = Value>) -> Vec<EntryId> {
        let mut ids = Vec::new();
        for batch in reports.into_iter().collect::<Vec<_>>().chunks(5000) {
            ids.extend(self.try_report(&json!(batch).to_string()).await.unwrap());
        }
        ids
    }

    /// Reports `count` entries to `orders`, with payloads `{"n": 0}` and so on.
    pub async fn orders(&self, count: usize) -> Vec<EntryId> {
        self.report_all((0..count).map(|n| json!({ "source": "orders", "payload": { "n": n }, "error": "boom" }))).await
    }

    pub async fn entry(&self, id: EntryId) -> Entry {
        detail::get(&self.db, &admin(), id).await.unwrap()
    }

    pub async fn standing(&self, id: EntryId) -> (Status, i32) {
        let summary = self.entry(id).await.summary;
        (summary.status, summary.attempts)
    }

    pub async fn body(&self, id: EntryId) -> Option<Vec<u8>> {
        detail::body(&self.db, &admin(), id).await.unwrap().bytes.map(Vec::from)
    }

    /// Every match, oldest first.
    pub async fn find(&self, filter: &str) -> Vec<EntryId> {
        let (filter, mut ids, mut cursor) = (filter.parse().unwrap(), Vec::new(), None);
        loop {
            let page = search(&self.db, &admin(), Search::new(&filter, Paging { limit: Some(1000), cursor }))
                .await
                .unwrap()
                .listing;
            ids.extend(page.items.iter().map(|entry| entry.id));
            let Some(next) = page.next else { return ids.into_iter().rev().collect() };
            cursor = next.parse().ok();
        }
    }

    pub async fn draft(&self, action: Action, q: &str) -> Result<Operation> {
        operations::draft(&self.db, &admin(), &Draft { action, q: q.into(), ids: Vec::new(), include_resolved: false })
            .await
    }

    pub async fn start(&self, operation: &Operation) -> Operation {
        operations::start(&self.db, &admin(), operation.id, &Start::default()).await.unwrap();
        self.advance(operation).await
    }

    /// Runs the operations' duty until it has no more to do, and returns the operation as it is then.
    pub async fn advance(&self, operation: &Operation) -> Operation {
        while operations::advance(&self.db).await.unwrap().0 > 0 {}
        operations::get(&self.db, &admin(), operation.id).await.unwrap()
    }

    pub async fn operate(&self, action: Action, q: &str) -> Operation {
        self.start(&self.draft(action, q).await.unwrap()).await
    }

    /// Lets the time of every scheduled retry and probe come.
    pub async fn make_due(&self) {
        self.sql("update restante.schedule set due_at = now() where due_at is not null; update restante.source set probe_at = null").await;
    }

    pub async fn lapse_leases(&self) {
        self.sql("update restante.lease set expires_at = now()").await;
    }

    pub async fn deliver(&self, source: &str) -> u64 {
        retry::deliver(&self.db, source, self.engine.destination(source).unwrap(), &CancellationToken::new())
            .await
            .unwrap()
    }

    pub async fn claim(&self, limit: usize) -> Batch {
        pull::claim(&self.db, &admin(), "orders", &ClaimRequest { limit, ..Default::default() }).await.unwrap()
    }

    pub async fn settle(&self, batch: &Batch, result: PullResult) -> Result<Receipt> {
        let results = batch.items.iter().map(|item| ItemResult { id: item.id, result, reply: String::new() }).collect();
        pull::settle(&self.db, &admin(), "orders", &Results { lease: batch.lease.unwrap(), results }).await
    }

    /// The rollups equal a recount, and the schedule holds exactly the waiting and retrying entries.
    pub async fn assert_consistent(&self) {
        let drift = "select count(*) from (select source_id, cause_id, status, count(*) as entries from restante.entry group by 1, 2, 3) recount
                     full join restante.tally using (source_id, cause_id, status) where recount.entries is distinct from tally.entries";
        let astray = "select count(*) from restante.entry e full join restante.schedule s on s.entry_id = e.id
                      where case when s.entry_id is null then e.status in ('waiting', 'retrying')
                                 else e.status is distinct from case when lease_id is null then 'waiting' else 'retrying' end end";
        let halves = "select count(*) from restante.entry e full join restante.entry_content c on c.id = e.id where e.id is null or c.id is null";
        assert_eq!([self.number(drift).await, self.number(astray).await, self.number(halves).await], [0; 3]);
    }
}
