//! The servers that `make test` starts, and waiting for them. The binary's tests use this file too.

use std::time::Duration;

use sqlx::{AssertSqlSafe, Connection, PgConnection};

pub const SECRET: &str = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw";

pub fn service(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run the tests with `make test`"))
}

pub async fn new_database() -> String {
    let (server, name) = (service("TEST_DATABASE_URL"), format!("test_{:016x}", rand::random::<u64>()));
    let mut connection = PgConnection::connect(&server).await.unwrap();
    sqlx::raw_sql(AssertSqlSafe(format!("create database {name}"))).execute(&mut connection).await.unwrap();
    format!("{}/{name}", server.rsplit_once('/').unwrap().0)
}

/// Waits for something that another task or process is doing.
pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    let waited = tokio::time::timeout(Duration::from_secs(180), wait).await;
    waited.unwrap_or_else(|_| panic!("gave up waiting until {what}"));
}
