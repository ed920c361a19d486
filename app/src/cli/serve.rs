//! `restante serve`: the web server and the scheduler, until a signal stops them.

use std::sync::Arc;

use anyhow::Result;
use restante_engine::{Engine, accounts::links, config::Config, db::Db, scheduler, sources};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::watch,
};
use tokio_util::sync::CancellationToken;

use super::{
    Database, Options,
    listen::{Listen, Listener},
};
use crate::web::{self, site};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Part {
    Pages,
    Duties,
}

pub async fn serve(options: Options, listen: Listen, only: Option<Part>) -> Result<()> {
    let config = options.load_config()?;
    let listener = listen.bind(&config).await?;
    let database = Database::open(&options).await?;
    // Before it says that it is up, after which losing the database must not stop it.
    let setup = if only == Some(Part::Duties) { None } else { links::offer_setup(&database.db).await? };
    run(&options, config, &database.db, listener, only, async |_| {
        println!("Restante is at {}", site::url("/"));
        if let Some(link) = setup {
            println!("Create the first admin at {}", site::account_link(&link));
        }
        Ok(())
    })
    .await
}

/// Serves until a signal, running `alongside` meanwhile.
pub async fn run(
    options: &Options,
    config: Config,
    db: &Db,
    listener: Listener,
    only: Option<Part>,
    alongside: impl AsyncFnOnce(Arc<Engine>) -> Result<()>,
) -> Result<()> {
    if !cfg!(islands) {
        tracing::warn!(
            "built without islands: pages work by links and forms alone, with no completion, keys or live progress"
        );
    }
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut hangup = signal(SignalKind::hangup())?;
    let certificate = listener.certificate();
    let public_url = config.public_url.clone();
    site::set(public_url.clone(), listener.address()?, certificate.is_in_use());
    let engine = assemble(options, config, db).await?;
    let (engines, stop) = (watch::Sender::new(engine.clone()), CancellationToken::new());

    tracing::info!(version = env!("CARGO_PKG_VERSION"), address = %listener.address()?, "started");
    let server =
        tokio::spawn(listener.serve(web::router(engines.subscribe(), only != Some(Part::Duties))?, stop.clone()));
    let scheduler = match only {
        Some(Part::Pages) => tokio::spawn(scheduler::stand_by(engines.subscribe(), stop.clone())),
        _ => tokio::spawn(scheduler::run(engines.subscribe(), stop.clone())),
    };
    let reload = async {
        while hangup.recv().await.is_some() {
            let reread = async {
                let config = options.load_config()?;
                if config.public_url != public_url {
                    tracing::warn!("a new public_url takes effect at the next start");
                }
                certificate.reload(&config).await?;
                assemble(options, config, db).await
            };
            match reread.await {
                Ok(engine) => {
                    engines.send_replace(engine);
                    tracing::info!("reloaded the configuration");
                }
                Err(error) => tracing::error!(%error, "kept the old configuration"),
            }
        }
    };
    let outcome = tokio::select! {
        Err(error) = alongside(engine) => Err(error),
        () = reload => Ok(()),
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
    };
    tracing::info!("stopping; work under way is finished or handed back");
    stop.cancel();
    tokio::select! {
        _ = async { tokio::join!(server, scheduler) } => {}
        _ = interrupt.recv() => {}
    }
    outcome
}

async fn assemble(options: &Options, config: Config, db: &Db) -> Result<Arc<Engine>> {
    let config = Config { public_url: site::url("/").parse().ok(), ..config };
    let engine = Engine::new(db.clone(), config, &options.data_dir).await?;
    sources::publish(db, &engine.config.sources).await?;
    Ok(Arc::new(engine))
}
