//! A TCP proxy on loopback, in front of one of the test's own servers, that can fail.

use std::sync::{
    Arc,
    atomic::{AtomicI64, Ordering::SeqCst},
};

use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

pub struct Proxy {
    /// The URL that it was given, leading through the proxy.
    pub url: String,
    /// How many more bytes it carries. At zero it cuts every connection.
    budget: Arc<AtomicI64>,
    /// One connection is cut when it has carried this many bytes one way.
    per_connection: Arc<AtomicI64>,
}

impl Proxy {
    pub async fn before(url: &str) -> Self {
        let (mut url, listener) = (url::Url::parse(url).unwrap(), TcpListener::bind("127.0.0.1:0").await.unwrap());
        let port = url.port().unwrap();
        url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
        let limits = [(); 2].map(|()| Arc::new(AtomicI64::new(i64::MAX)));
        let proxy = Self { url: url.into(), budget: limits[0].clone(), per_connection: limits[1].clone() };
        tokio::spawn(async move {
            while let Ok((mut client, _)) = listener.accept().await {
                let limits = limits.clone();
                tokio::spawn(async move {
                    let mut server = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
                    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
                    tokio::select! { () = carry(from_client, to_server, &limits) => {}, () = carry(from_server, to_client, &limits) => {} }
                });
            }
        });
        proxy
    }

    pub fn fail_after(&self, bytes: i64) {
        self.budget.store(bytes, SeqCst);
    }

    pub fn cut_each_connection_after(&self, bytes: i64) {
        self.per_connection.store(bytes, SeqCst);
    }
}

async fn carry(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    [budget, per_connection]: &[Arc<AtomicI64>; 2],
) {
    let (mut buffer, mut carried) = (vec![0; 64 << 10], 0);
    while let Ok(length @ 1..) = from.read(&mut buffer).await {
        carried += length as i64;
        if budget.fetch_sub(length as i64, SeqCst) <= 0
            || carried > per_connection.load(SeqCst)
            || to.write_all(&buffer[..length]).await.is_err()
        {
            return;
        }
    }
}
