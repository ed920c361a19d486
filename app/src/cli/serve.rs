//! `restante serve`: the web server and the scheduler, until a signal stops them.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Result, anyhow};
use axum::serve::ListenerExt;
use restante_engine::{Engine, accounts::setup, config::Config, db::Db, scheduler, sources};
use tokio::{
    net::{TcpListener, TcpStream},
    signal::unix::{SignalKind, signal},
    sync::watch,
};
use tokio_util::sync::CancellationToken;

use super::{Database, Options};
use crate::web::{self, site};

/// How long requests under way may take after a signal to stop. A download resumes from where it was cut.
const GRACE: Duration = Duration::from_secs(5);

pub async fn bind(address: SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(address)
        .await
        .map_err(|error| anyhow!("cannot listen on {address}: {error}. Choose another with --listen."))
}

pub async fn serve(options: Options, address: SocketAddr) -> Result<()> {
    let (config, listener) = (options.load_config()?, bind(address).await?);
    let database = Database::open(&options).await?;
    run(&options, config, &database.db, listener, async |engine| {
        println!("Restante is at {}", site::url("/"));
        if let Some(secret) = setup::offer(&engine.db).await? {
            println!("Create the first admin at {}", site::url(&format!("/setup/{}", secret.expose())));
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
    listener: TcpListener,
    alongside: impl AsyncFnOnce(Arc<Engine>) -> Result<()>,
) -> Result<()> {
    if !cfg!(islands) {
        tracing::warn!(
            "built without islands: pages work by links and forms alone, with no completion, keys or live progress"
        );
    }
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut hangup = signal(SignalKind::hangup())?;
    let public_url = config.public_url.clone();
    site::set(public_url.clone(), listener.local_addr()?);
    let engine = assemble(options, config, db).await?;
    let (engines, stop) = (watch::Sender::new(engine.clone()), CancellationToken::new());

    let service = web::router(engines.subscribe())?.into_make_service_with_connect_info::<SocketAddr>();
    let listener = listener.tap_io(tune);
    let server = tokio::spawn(
        axum::serve(listener, service).with_graceful_shutdown(stop.clone().cancelled_owned()).into_future(),
    );
    let scheduler = tokio::spawn(scheduler::run(engines.subscribe(), stop.clone()));
    let reload = async {
        while hangup.recv().await.is_some() {
            match async { assemble(options, options.load_config()?, db).await }.await {
                Ok(engine) => {
                    if engine.config.public_url != public_url {
                        tracing::warn!("a new public_url takes effect at the next start");
                    }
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
    stop.cancel();
    tokio::select! {
        _ = async { tokio::join!(tokio::time::timeout(GRACE, server), scheduler) } => {}
        _ = interrupt.recv() => {}
    }
    outcome
}

fn tune(stream: &mut TcpStream) {
    drop(stream.set_nodelay(true));
    // A download's record counts what the kernel has taken, which by default can be megabytes that never left.
    #[cfg(target_os = "linux")]
    drop(socket2::SockRef::from(&*stream).set_tcp_notsent_lowat(128 << 10));
}

async fn assemble(options: &Options, config: Config, db: &Db) -> Result<Arc<Engine>> {
    let engine = Engine::new(db.clone(), config, &options.data_dir).await?;
    sources::publish(db, &engine.config.sources).await?;
    Ok(Arc::new(engine))
}
