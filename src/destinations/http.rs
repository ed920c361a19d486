//! Delivery by HTTP POST, signed as Standard Webhooks specifies.

use std::{path::Path, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use chrono::{DateTime, Utc};
use hmac::{Hmac, KeyInit, Mac};
use reqwest::{
    Client, Response,
    header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER},
};
use serde::Deserialize;
use sha2::Sha256;
use url::Url;

use super::{CONNECT_TIMEOUT, Destination, Message, Outcome, REPLY_BYTES, Verdict};
use crate::{CaFile, Error, Result, Secret, Span, error::root_cause};

const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(86_400);

/// Headers that describe the original's own hop or framing, or that each delivery sets afresh.
const NOT_FORWARDED: &[&str] = &[
    "host",
    "connection",
    "keep-alive",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "expect",
    "content-length",
    "accept-encoding",
    "forwarded",
    "x-real-ip",
    "x-http-method-override",
];
const NOT_FORWARDED_PREFIXES: &[&str] = &["proxy-", "x-forwarded-", "webhook-", "restante-"];

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HttpSettings {
    pub url: Url,
    pub secret: Secret,
    #[serde(default = "super::default_timeout")]
    pub timeout: Span,
    pub ca_file: Option<CaFile>,
}

impl std::fmt::Debug for HttpSettings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("HttpSettings").field("host", &self.url.host_str()).finish_non_exhaustive()
    }
}

/// The `webhook-signature` of a message.
pub fn sign(secret: &Secret, id: &str, timestamp: i64, body: &[u8]) -> Result<String> {
    Ok(signature(signing_key(secret)?, id, timestamp, body))
}

fn signing_key(secret: &Secret) -> Result<Hmac<Sha256>> {
    let key = secret.expose().trim().strip_prefix("whsec_").and_then(|key| BASE64_STANDARD.decode(key).ok());
    key.filter(|key| key.len() >= 16).and_then(|key| Hmac::new_from_slice(&key).ok()).ok_or_else(|| {
        Error::Invalid("the secret must be `whsec_` and then at least 16 bytes in base64; make one with: echo whsec_$(openssl rand -base64 32)".into())
    })
}

fn signature(key: Hmac<Sha256>, id: &str, timestamp: i64, body: &[u8]) -> String {
    let mac = key.chain_update(format!("{id}.{timestamp}.")).chain_update(body).finalize();
    format!("v1,{}", BASE64_STANDARD.encode(mac.into_bytes()))
}

pub(crate) struct Webhook {
    client: Client,
    url: Url,
    key: Option<Hmac<Sha256>>,
    timeout: Span,
}

impl Webhook {
    pub fn new(settings: &HttpSettings, base: &Path) -> Result<Self> {
        let unsigned = Self::unsigned(&settings.url, settings.timeout, settings.ca_file.as_ref(), base)?;
        Ok(Self { key: Some(signing_key(&settings.secret)?), ..unsigned })
    }

    pub fn unsigned(url: &Url, timeout: Span, ca_file: Option<&CaFile>, base: &Path) -> Result<Self> {
        if !matches!(url.scheme(), "http" | "https") {
            return Err(Error::Invalid("the url must begin with http:// or https://".into()));
        }
        let authorities = ca_file.map(|file| file.read(base)).transpose()?.unwrap_or_default();
        let client = Client::builder()
            .tls_certs_merge(reqwest::Certificate::from_pem_bundle(authorities.as_bytes()).unwrap_or_default())
            .user_agent(concat!("restante/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT.min(timeout.0 / 2))
            .timeout(timeout.0)
            .build()
            .map_err(|error| Error::Unavailable(root_cause(&error)))?;
        Ok(Self { client, url: url.clone(), key: None, timeout })
    }

    /// `id` is the same at every try, so that the receiver can tell a repeat.
    pub async fn post(&self, id: &str, mut headers: HeaderMap, body: Bytes) -> Outcome {
        if let Some(key) = &self.key {
            let timestamp = Utc::now().timestamp();
            let signature = signature(key.clone(), id, timestamp, &body);
            headers.extend(HeaderValue::try_from(id).map(|id| (HeaderName::from_static("webhook-id"), id)));
            headers.insert("webhook-timestamp", timestamp.into());
            headers.extend(
                HeaderValue::try_from(signature).map(|value| (HeaderName::from_static("webhook-signature"), value)),
            );
        }
        headers.insert(reqwest::header::CONTENT_LENGTH, body.len().into());
        match self.client.post(self.url.clone()).headers(headers).body(body).send().await {
            Ok(response) => judge(response).await,
            Err(error) if error.is_connect() => Outcome::new(Verdict::Unreachable, &root_cause(&error)),
            Err(error) if error.is_timeout() => {
                Outcome::new(Verdict::Failed, &format!("no answer within {}", self.timeout))
            }
            Err(error) => Outcome::new(Verdict::Failed, &root_cause(&error)),
        }
    }

    fn headers(message: &Message) -> HeaderMap {
        let mut headers = HeaderMap::new();
        for header in message.headers.iter().filter(|header| !header.is_credential()) {
            let value = header.bytes().and_then(|bytes| HeaderValue::from_bytes(&bytes).ok());
            if let (Ok(name), Some(value)) = (HeaderName::try_from(&header.name), value)
                && !NOT_FORWARDED.contains(&name.as_str())
                && !NOT_FORWARDED_PREFIXES.iter().any(|prefix| name.as_str().starts_with(prefix))
                // Text is never still compressed, whatever the original request said.
                && !(name == "content-encoding" && message.body.as_deref().is_none_or(|body| str::from_utf8(body).is_ok()))
                && headers.len() < 100
            {
                headers.append(name, value);
            }
        }
        let ours = [
            (CONTENT_TYPE.as_str(), message.content_type.clone()),
            ("restante-event-type", message.event_type.clone().filter(|name| name.len() <= 256)),
            ("restante-tombstone", message.body.is_none().then(|| "true".into())),
        ];
        for (name, value) in ours.into_iter().chain(message.own_headers().map(|(name, value)| (name, Some(value)))) {
            if let Some(value) = value.and_then(|value| HeaderValue::try_from(value).ok()) {
                headers.insert(name, value);
            }
        }
        headers
    }
}

#[async_trait::async_trait]
impl Destination for Webhook {
    async fn send(&self, message: &Message) -> Outcome {
        let id = format!("entry_{}_{}", message.entry, message.received_at.timestamp());
        self.post(&id, Self::headers(message), message.body.clone().unwrap_or_default()).await
    }

    fn takes_tests(&self) -> bool {
        true
    }

    async fn check(&self) -> Result<()> {
        let address =
            format!("{}:{}", self.url.host_str().unwrap_or_default(), self.url.port_or_known_default().unwrap_or(80));
        let connected = tokio::time::timeout(CONNECT_TIMEOUT, tokio::net::TcpStream::connect(&address)).await;
        let connected = connected.map_err(std::io::Error::from).flatten();
        connected.map(drop).map_err(|error| Error::Unavailable(format!("cannot connect to {address}: {error}")))
    }
}

async fn judge(mut response: Response) -> Outcome {
    let status = response.status();
    let verdict = match status.as_u16() {
        200..=299 => Verdict::Delivered,
        429 | 502..=504 => Verdict::Busy,
        401 | 403 | 404 | 408 | 409 | 425 => Verdict::Failed,
        400..=499 => Verdict::Rejected,
        _ => Verdict::Failed,
    };
    let retry_after = response.headers().get(RETRY_AFTER).and_then(|value| retry_after(value.to_str().ok()?.trim()));
    let mut reply = format!("HTTP {} ", status.as_u16()).into_bytes();
    while reply.len() < REPLY_BYTES
        && let Ok(Some(chunk)) = response.chunk().await
    {
        reply.extend_from_slice(&chunk[..chunk.len().min(REPLY_BYTES)]);
    }
    Outcome { retry_after, ..Outcome::new(verdict, &String::from_utf8_lossy(&reply)) }
}

fn retry_after(value: &str) -> Option<Duration> {
    let date = || (DateTime::parse_from_rfc2822(value).ok()?.to_utc() - Utc::now()).to_std().ok();
    Some(value.parse().ok().map(Duration::from_secs).or_else(date)?.min(LONGEST_RETRY_AFTER))
}
