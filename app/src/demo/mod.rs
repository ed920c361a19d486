//! `restante demo`: the real server, with a sample shop around it.

mod consumer;
mod shop;
mod traffic;

use std::{fs::File, io::Write, os::unix::fs::OpenOptionsExt, time::Duration};

use anyhow::{Context, Result};
use base64::{Engine as _, prelude::BASE64_STANDARD};
use restante_engine::{
    Engine, Error, Paging, Secret,
    accounts::{
        self, AccountKind, logins,
        tokens::{self, NewToken},
        users,
    },
    actor::{Actor, Role},
    entries::search::{Search, search},
    exports::{ExportRequest, Params, State},
    filter::Filter,
};
use traffic::Traffic;

use crate::{
    cli::{self, Database, Options, listen::Listen, serve},
    web::site,
};

pub async fn run(options: Options, listen: Listen) -> Result<()> {
    // Its own directory and its own PostgreSQL, whatever the options and the environment name.
    let data_dir = std::path::absolute(options.data_dir.join("demo"))?;
    let config_file = data_dir.join("restante.toml");
    let options = Options { config: Some(config_file.clone()), data_dir: data_dir.clone(), database_url: None };
    let listener = listen.bind(&Default::default()).await?;
    let database = Database::open(&options).await?;
    let shop_url = database.private.as_ref().context("the demo has no database")?.url("shop")?;
    shop::create(database.db.pool(), &shop_url, &data_dir.join("uploads")).await?;

    let secret = Secret::from(format!("whsec_{}", BASE64_STANDARD.encode(rand::random::<[u8; 32]>())));
    let consumer = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let config = include_str!("restante.toml")
        .replace("@CONSUMER@", &format!("http://{}", consumer.local_addr()?))
        .replace("@SECRET@", secret.expose())
        .replace("@SHOP@", shop_url.expose());
    File::options()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o600)
        .open(&config_file)?
        .write_all(config.as_bytes())?;
    tokio::spawn(axum::serve(consumer, consumer::router(secret)).into_future());

    serve::run(&options, options.load_config()?, &database.db, listener, None, async |engine| {
        let logins = logins(&engine).await?;
        let token = fresh_token(&engine).await?;
        let mut traffic = Traffic::new(site::url("/api/v1"), token.clone())?;
        if search(&engine.db, &cli::actor(), Search::new(&Filter::default(), Paging::default()))
            .await?
            .listing
            .items
            .is_empty()
        {
            traffic.history().await?;
            sample_exports(&engine, &logins).await?;
        }
        println!("\nThe demo is at {}\n\n  Name       Password", site::url("/"));
        logins.iter().for_each(|(role, password)| println!("  {role:10} {}", password.expose()));
        println!("\n  API token  {}\n  Data       {}\n\nPress Ctrl-C to stop.", token.expose(), data_dir.display());
        traffic.trickle().await
    })
    .await
}

/// A user named after each role, with a new password at every start.
async fn logins(engine: &Engine) -> Result<Vec<(Role, Secret)>> {
    let mut logins = Vec::new();
    for role in [Role::Admin, Role::Operator, Role::Viewer, Role::Staff, Role::Auditor] {
        let password = Secret::from(hex::encode(rand::random::<[u8; 8]>()));
        match users::set_password(&engine.db, &cli::actor(), role.as_str(), &password).await {
            Err(Error::NotFound(_)) => {
                drop(users::add(&engine.db, &cli::actor(), role.as_str(), &[role], &password).await?)
            }
            other => other?,
        }
        logins.push((role, password));
    }
    Ok(logins)
}

async fn fresh_token(engine: &Engine) -> Result<Secret> {
    match accounts::disable(&engine.db, &cli::actor(), AccountKind::Token, "demo").await {
        Ok(()) | Err(Error::NotFound(_)) => {
            let new = NewToken { name: "demo".into(), roles: vec![Role::Admin], ..NewToken::default() };
            Ok(tokens::create(&engine.db, &cli::actor(), &new).await?)
        }
        Err(error) => Err(error.into()),
    }
}

/// One package that was built and destroyed, for the auditor, and one that is ready, for staff.
async fn sample_exports(engine: &Engine, logins: &[(Role, Secret)]) -> Result<()> {
    let (_, password) = logins.iter().find(|(role, _)| *role == Role::Staff).context("the demo has no staff")?;
    let login = logins::log_in(&engine.db, "staff", password, &Default::default()).await?.secret;
    let staff: Actor = logins::resume(&engine.db, &engine.config.sessions, &login, None, true)
        .await?
        .context("the demo has no staff")?;
    let request = async |customer: i64, reason: &str| {
        let params = Params([("customer_id".into(), customer.into())].into());
        engine
            .exports
            .request(
                &staff,
                &ExportRequest { recipe: "customer".into(), params, reason: reason.into(), formats: Vec::new() },
            )
            .await
    };
    let (first, _) = request(12, "Access request, ticket 8790").await?;
    while matches!(engine.exports.get(&staff, first.id).await?.state, State::Pending | State::Running) {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    engine.exports.delete(&staff, first.id, Some("the customer withdrew the request")).await?;
    request(7, "Access request, ticket 8812").await?;
    Ok(())
}
