//! The listening socket, with or without TLS.

use std::{future, io, net::SocketAddr, time::Duration};

use anyhow::{Result, anyhow, ensure};
use axum::Router;
use axum_server::{
    Handle, Server,
    accept::Accept,
    tls_rustls::{RustlsAcceptor, RustlsConfig},
};
use hyper_util::rt::TokioTimer;
use restante_engine::config::Config;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;

/// How long requests under way may take after a signal to stop. A download resumes from where it was cut.
const GRACE: Duration = Duration::from_secs(5);
/// How long a connection may take to send its next request's head. Proxies keep idle ones for a minute.
const SILENCE: Duration = Duration::from_secs(90);

#[derive(clap::Args)]
pub struct Listen {
    /// The address and port to listen on
    #[arg(long, value_name = "ADDRESS", default_value_t = super::USUAL_ADDRESS)]
    listen: SocketAddr,
    /// Serve without TLS on an address other than loopback, as behind a proxy on a private network
    #[arg(long)]
    allow_plain_http: bool,
}

pub struct Listener {
    socket: TcpListener,
    tls: Option<RustlsConfig>,
}

impl Listen {
    pub async fn bind(&self, config: &Config) -> Result<Listener> {
        let (address, tls) = (self.listen, load(config).await?);
        ensure!(
            tls.is_some() || address.ip().to_canonical().is_loopback() || self.allow_plain_http,
            "on {address}, passwords and payloads would cross the network unencrypted. Set `server.tls` in the \
             configuration or, behind a proxy on a private network, pass --allow-plain-http."
        );
        let refused = |error| anyhow!("cannot listen on {address}: {error}. Choose another with --listen.");
        Ok(Listener { socket: TcpListener::bind(address).await.map_err(refused)?, tls })
    }
}

pub async fn load(config: &Config) -> Result<Option<RustlsConfig>> {
    let Some(tls) = &config.server.tls else { return Ok(None) };
    let loaded = RustlsConfig::from_pem_file(config.base.join(&tls.certificate), config.base.join(&tls.key)).await;
    loaded.map(Some).map_err(|error| anyhow!("server.tls: the certificate and key cannot be used: {error}"))
}

/// The certificate that new connections get.
pub struct Certificate(Option<RustlsConfig>);

impl Certificate {
    pub fn is_in_use(&self) -> bool {
        self.0.is_some()
    }

    pub async fn reload(&self, config: &Config) -> Result<()> {
        match (&self.0, load(config).await?) {
            (Some(current), Some(new)) => current.reload_from_config(new.get_inner()),
            (current, new) => {
                ensure!(current.is_none() && new.is_none(), "turning server.tls on or off needs a restart")
            }
        }
        Ok(())
    }
}

impl Listener {
    pub fn address(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    pub fn certificate(&self) -> Certificate {
        Certificate(self.tls.clone())
    }

    pub async fn serve(self, router: Router, stop: CancellationToken) -> io::Result<()> {
        let handle = Handle::<SocketAddr>::new();
        let mut server = Server::from_listener(self.socket).handle(handle.clone());
        server.http_builder().http1().timer(TokioTimer::new()).header_read_timeout(SILENCE);
        tokio::spawn(async move {
            stop.cancelled().await;
            handle.graceful_shutdown(Some(GRACE));
        });
        let service = router.into_make_service_with_connect_info::<SocketAddr>();
        match self.tls {
            Some(tls) => server.acceptor(RustlsAcceptor::new(tls).acceptor(Tune)).serve(service).await,
            None => server.acceptor(Tune).serve(service).await,
        }
    }
}

#[derive(Clone)]
struct Tune;

impl<S> Accept<TcpStream, S> for Tune {
    type Stream = TcpStream;
    type Service = S;
    type Future = future::Ready<io::Result<(TcpStream, S)>>;

    fn accept(&self, stream: TcpStream, service: S) -> Self::Future {
        drop(stream.set_nodelay(true));
        // A download's record counts what the kernel has taken, which by default can be megabytes that never left.
        #[cfg(target_os = "linux")]
        drop(socket2::SockRef::from(&stream).set_tcp_notsent_lowat(128 << 10));
        future::ready(Ok((stream, service)))
    }
}
