//! The shop's events. Each goes to its consumers, and those that fail are reported over Restante's own API.

use std::time::Duration;

use anyhow::Result;
use chrono::{TimeDelta, Utc};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use restante_engine::{Secret, Time};
use serde_json::{Value, json};

use super::consumer::{Fault, handle};

const CONSUMERS: &[(&str, &str)] = &[
    ("orders", "order.paid"),
    ("payments", "payment.captured"),
    ("emails", "receipt.requested"),
    ("crm", "customer.updated"),
];

pub struct Traffic {
    client: reqwest::Client,
    api: String,
    token: Secret,
    random: StdRng,
}

impl Traffic {
    pub fn new(api: String, token: Secret) -> Result<Self> {
        Ok(Self {
            client: reqwest::Client::builder().no_proxy().build()?,
            api,
            token,
            random: StdRng::seed_from_u64(Utc::now().timestamp() as u64),
        })
    }

    async fn post(&self, path: &str, body: &impl serde::Serialize) -> Result<Value> {
        let request = self.client.post(format!("{}{path}", self.api)).bearer_auth(self.token.expose()).json(body);
        Ok(request.send().await?.error_for_status()?.json().await?)
    }

    /// Five days of ordinary trouble, and in the last three hours an incident.
    pub async fn history(&mut self) -> Result<()> {
        let (mut reports, now) = (Vec::new(), Utc::now());
        for minutes_ago in (1..5 * 24 * 60).rev() {
            let is_incident = minutes_ago < 180;
            for _ in 0..self.random.random_range(0..if is_incident { 14 } else { 2 }) {
                reports.extend(self.failures(now - TimeDelta::minutes(minutes_ago), is_incident));
            }
        }
        self.post("/entries", &reports).await.map(drop)
    }

    pub async fn trickle(&mut self) -> Result<()> {
        loop {
            tokio::time::sleep(Duration::from_secs(3)).await;
            let reports = self.failures(Utc::now(), true);
            if let Err(error) = self.post("/entries", &reports).await {
                tracing::warn!(%error, "the demo could not report");
            }
        }
    }

    /// The reports that one new order leads to.
    fn failures(&mut self, time: Time, is_incident: bool) -> Vec<Value> {
        let random = &mut self.random;
        let (order, customer): (u32, u32) = (random.random_range(100_000..999_999), random.random_range(1..=60));
        let is_hit = is_incident && random.random_bool(0.6);
        let (country, currency) =
            [("US", "USD"), ("DE", "EUR"), ("GB", "GBP"), ("FR", "EUR"), ("JP", "JPY"), ("BR", "BRL")]
                [if is_hit { 5 } else { random.random_range(0..6) }];
        let mut event = json!({
            "order_id": order,
            "total": f64::from(random.random_range(900..90_000)) / 100.0,
            "currency": currency,
            "customer": { "id": customer, "email": format!("customer{customer}@example.com"), "tier": (["free", "pro", "team"][customer as usize % 3]) },
            "shipping": { "country": country, "express": random.random_bool(0.2) },
            "items": [{ "sku": format!("A-{}", random.random_range(1..9)), "quantity": if random.random_bool(0.01) { -1 } else { random.random_range(1..5) } }],
            "checkout": if is_hit { "2.14.0" } else { ["2.13.1", "2.13.2"][random.random_range(0..2)] },
        });
        if !is_hit {
            event["customer"]["tax_id"] = format!("{country}-{:07}", customer * 7919).into();
        }
        let report = |(source, event_type): &(&str, &str)| {
            let Fault { kind, message, .. } =
                handle(source, &event, 0).err().filter(|_| !is_hit || *source == "orders")?;
            // What the scheduler would have put right long ago is left out of the history.
            if (Utc::now() - time).num_minutes() > 20 && handle(source, &event, 2).is_ok() {
                return None;
            }
            let stack = format!(
                "Traceback (most recent call last):\n  File \"shop/{source}.py\", line 41, in handle\n    apply(event)\n{kind}: {message}"
            );
            Some(json!({
                "source": source, "event_type": event_type, "key": format!("evt_{order}"), "payload": event, "failed_at": time,
                "error": { "type": kind, "message": message, "stack": stack },
                "headers": { "traceparent": format!("00-{:032x}-{order:016x}-01", u128::from(order).wrapping_mul(u128::MAX / 7919)), "authorization": "Bearer sample" },
                "context": { "topic": source, "partition": order % 4, "offset": order },
            }))
        };
        CONSUMERS.iter().filter_map(report).collect()
    }
}
