//! Restante's own database: the pool, transactions, migrations and wake-ups.

mod migrate;
mod private;
mod replica;
mod signals;
mod tx;

use std::{net::IpAddr, sync::Arc, time::Duration};

pub use private::{PrivateServer, is_root};
pub use replica::{Replica, ReplicaSettings, ReplicaState};
use sea_orm::DatabaseConnection;
use serde::Deserialize;
pub use signals::Topic;
use sqlx::{
    ConnectOptions, Connection, PgPool,
    postgres::{PgConnectOptions, PgPoolOptions, PgSslMode},
};
pub(crate) use tx::Tx;
use url::Url;

use crate::{Error, Result, Secret, error::describe_sql};

/// Advisory locks are shared with any application in the same database, so ours all begin with this number.
pub(crate) const LOCK_SPACE: i32 = 0x7265_7374;

const FRESH: Duration = Duration::from_millis(100);

/// The second half of an advisory lock's key. A positive one is a source, whose causes are being added to.
#[derive(Clone, Copy)]
pub(crate) enum Lock {
    Migrations = -1,
    Rollups = -2,
    Indexes = -3,
    Accounts = -4,
    Guesses = -5,
    Alerts = -6,
}

#[derive(Clone)]
pub struct Db {
    pool: PgPool,
    orm: DatabaseConnection,
    signals: Arc<signals::Signals>,
}

impl Db {
    pub async fn connect(url: &Secret) -> Result<Self> {
        let options = connect_options(url)?;
        // A pool would keep trying in silence; one plain connection says at once what is wrong.
        let host = format!("{}:{}", options.get_host(), options.get_port());
        let refused =
            |error| Error::Unavailable(format!("cannot connect to PostgreSQL at {host}: {}", describe_sql(&error)));
        let mut first = options.connect().await.map_err(refused)?;
        let (version, encoding): (i32, String) =
            sqlx::query_as("select current_setting('server_version_num')::int, current_setting('server_encoding')")
                .fetch_one(&mut first)
                .await?;
        first.close().await?;
        if version < 150_000 || encoding != "UTF8" {
            return Err(Error::Invalid(format!(
                "Restante needs PostgreSQL 15 or later and a UTF8 database; this is {} and {encoding}",
                version / 10_000
            )));
        }
        Ok(Self::lazy(options, Duration::from_secs(10)))
    }

    fn lazy(options: PgConnectOptions, patience: Duration) -> Self {
        let pool = PgPoolOptions::new()
            .max_connections(16)
            .acquire_timeout(patience)
            .idle_timeout(Duration::from_secs(120))
            // A connection is tested as it is returned, so one that has only just been is not tested again.
            .test_before_acquire(false)
            .before_acquire(|connection, about| {
                Box::pin(async move {
                    if about.idle_for < FRESH { Ok(true) } else { connection.ping().await.map(|()| true) }
                })
            })
            // Otherwise each connection keeps room for the largest row that it has ever carried.
            .after_release(|connection, _| {
                connection.shrink_buffers();
                Box::pin(async { Ok(true) })
            })
            // Tables here swing between empty and huge, so a cached plan is soon a bad one. And a process that
            // freezes in a transaction must not keep its locks from the others for long.
            .after_connect(|connection, _| {
                let settings =
                    "set plan_cache_mode = force_custom_plan; set jit = off; set client_min_messages = warning;
                                set idle_in_transaction_session_timeout = '30s'";
                Box::pin(async move { sqlx::raw_sql(settings).execute(connection).await.map(drop) })
            })
            .connect_lazy_with(options);
        Self { orm: pool.clone().into(), pool, signals: Arc::default() }
    }

    pub fn pool(&self) -> &PgPool {
        &self.pool
    }

    pub async fn is_reachable(&self) -> bool {
        let ping = tokio::time::timeout(Duration::from_secs(2), self.orm.ping()).await;
        ping.is_ok_and(|ping| ping.is_ok())
    }

    pub(crate) fn orm(&self) -> &DatabaseConnection {
        &self.orm
    }

    pub(crate) async fn begin(&self) -> Result<Tx> {
        Ok(Tx::new(self.pool.begin().await?))
    }

    /// For a transaction that reaches rows by their keys, with any `more` statements run first. Its tables fill and
    /// empty faster than their statistics follow, and only a plain index scan clears away the dead rows that it meets.
    pub(crate) async fn begin_by_key(&self, more: &str) -> Result<Tx> {
        let begin = format!("begin; set local enable_seqscan = off; set local enable_bitmapscan = off; {more}");
        Ok(Tx::new(self.pool.begin_with(sqlx::AssertSqlSafe(begin)).await?))
    }
}

/// Beyond this host, the connection is encrypted and the server verified unless `sslmode` says otherwise.
fn connect_options(url: &Secret) -> Result<PgConnectOptions> {
    let invalid = || Error::Invalid("the database URL is not like postgres://USER:PASSWORD@HOST:5432/DATABASE".into());
    let url = url.expose().trim().parse().ok().filter(|url: &Url| url.scheme().starts_with("postgres"));
    let url = url.ok_or_else(invalid)?;
    let mut options = PgConnectOptions::from_url(&url).map_err(|_| invalid())?;
    let host = options.get_host().trim_matches(['[', ']']);
    let is_local = options.get_socket().is_some()
        || host.starts_with('/')
        || host.eq_ignore_ascii_case("localhost")
        || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    let has_mode = url.query_pairs().any(|(name, _)| name.replace('-', "") == "sslmode");
    if !is_local && !has_mode && std::env::var_os("PGSSLMODE").is_none() {
        options = options.ssl_mode(PgSslMode::VerifyFull);
    }
    Ok(options.application_name("restante").disable_statement_logging())
}

/// A `[databases.NAME]` table: a database that recipes read and `sql` destinations write.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DatabaseSettings {
    pub url: Secret,
}

impl DatabaseSettings {
    pub(crate) fn pool(&self) -> Result<PgPool> {
        let options = PgPoolOptions::new().max_connections(16).acquire_timeout(Duration::from_secs(5));
        Ok(options.idle_timeout(Duration::from_secs(60)).connect_lazy_with(connect_options(&self.url)?))
    }
}
