//! The shop's consumers. They fail some events for reasons in the events, and take most of them on a retry.

use axum::{
    Router,
    body::Bytes,
    extract::{Path, State},
    http::{HeaderMap, StatusCode},
    routing::post,
};
use restante_engine::{Secret, destinations::sign};
use serde_json::Value;

pub struct Fault {
    pub kind: &'static str,
    pub message: String,
    /// Whether no retry can succeed until the event is edited.
    pub is_permanent: bool,
}

/// Handles an event. `attempt` is 0 when it first comes.
pub fn handle(source: &str, event: &Value, attempt: u64) -> Result<(), Fault> {
    let fault = |kind, message| Err(Fault { kind, message, is_permanent: false });
    let (order, customer) = (event["order_id"].as_u64().unwrap_or(0), &event["customer"]["id"]);
    let quantity = event["items"][0]["quantity"].as_i64().unwrap_or(1);
    match source {
        "orders" if quantity < 1 => Err(Fault {
            kind: "ValueError",
            message: format!("quantity must be positive, got {quantity}"),
            is_permanent: true,
        }),
        // As if the bug were fixed once the automatic attempts had run out.
        "orders" if event["shipping"]["country"] == "BR" && event["customer"]["tax_id"].is_null() && attempt <= 2 => {
            fault("ValidationError", "tax_id is required for country BR".into())
        }
        "orders" if event["items"][0]["sku"] == "A-3" && order.is_multiple_of(3) && attempt <= 2 => {
            fault("OutOfStock", format!("no stock of A-3 left for order {order}"))
        }
        "orders" if order.is_multiple_of(7) && attempt < 1 => {
            fault("DeadlockDetected", format!("process {} waits for a lock on stock", 2000 + order % 7000))
        }
        "payments" if order.is_multiple_of(3) && attempt <= order % 5 / 2 => {
            fault("TimeoutError", format!("pricing did not answer within {} ms", 3000 + order % 40))
        }
        "emails" if order.is_multiple_of(11) => {
            fault("ConnectionError", format!("connect to 192.0.2.{}:587 refused", 10 + order % 3))
        }
        "crm" if order.is_multiple_of(13) => fault("NotFound", format!("customer {customer} does not exist")),
        _ => Ok(()),
    }
}

/// The endpoints that retries are sent to.
pub fn router(secret: Secret) -> Router {
    Router::new().route("/{source}", post(receive)).with_state(secret)
}

async fn receive(
    State(secret): State<Secret>,
    Path(source): Path<String>,
    headers: HeaderMap,
    body: Bytes,
) -> (StatusCode, String) {
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let expected = sign(&secret, header("webhook-id"), header("webhook-timestamp").parse().unwrap_or(0), &body);
    if !expected.is_ok_and(|expected| expected == header("webhook-signature")) {
        return (StatusCode::UNAUTHORIZED, "the signature is wrong".into());
    }
    match handle(
        &source,
        &serde_json::from_slice(&body).unwrap_or_default(),
        header("restante-attempt").parse().unwrap_or(0),
    ) {
        Ok(()) => (StatusCode::OK, "accepted".into()),
        Err(Fault { message, is_permanent: true, .. }) => (StatusCode::UNPROCESSABLE_ENTITY, message),
        Err(Fault { message, .. }) => (StatusCode::INTERNAL_SERVER_ERROR, message),
    }
}
