//! A consumer on loopback that keeps what it is sent.

use std::sync::{Arc, Mutex};

use axum::{Router, body::Bytes, extract::DefaultBodyLimit, http::HeaderMap, response::IntoResponse};
use tokio::net::TcpListener;

use crate::world::SECRET;

#[derive(Clone)]
pub struct Delivery {
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Delivery {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    /// The `n` of a payload made by `World::orders`.
    pub fn n(&self) -> u64 {
        serde_json::from_slice::<serde_json::Value>(&self.body).unwrap()["n"].as_u64().unwrap()
    }
}

pub struct Receiver {
    pub url: String,
    deliveries: Arc<Mutex<Vec<Delivery>>>,
}

impl Receiver {
    pub async fn new<F>(answer: impl Fn(Delivery) -> F + Clone + Send + Sync + 'static) -> Self
    where
        F: Future<Output: IntoResponse> + Send,
    {
        let (listener, deliveries) =
            (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(Mutex::new(Vec::new())));
        let receiver =
            Self { url: format!("http://{}/events", listener.local_addr().unwrap()), deliveries: deliveries.clone() };
        let receive = move |headers, body| async move {
            let delivery = Delivery { headers, body };
            deliveries.lock().unwrap().push(delivery.clone());
            answer(delivery).await.into_response()
        };
        tokio::spawn(
            axum::serve(listener, Router::new().fallback(receive).layer(DefaultBodyLimit::disable())).into_future(),
        );
        receiver
    }

    pub async fn answering(status: u16) -> Self {
        Self::new(move |_| async move { code(status) }).await
    }

    pub fn deliveries(&self) -> Vec<Delivery> {
        self.deliveries.lock().unwrap().clone()
    }

    /// The configuration of a source that sends here, with `more` of its keys.
    pub fn source(&self, name: &str, more: &str) -> String {
        format!(
            "[sources.{name}]\ndestination = {{ kind = 'http', url = '{}', secret = '{SECRET}' }}\n{more}\n",
            self.url
        )
    }
}

pub fn code(status: u16) -> axum::http::StatusCode {
    status.try_into().unwrap()
}
