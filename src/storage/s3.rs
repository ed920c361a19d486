//! A store in an S3 bucket.

use std::{ops::Range, path::Path, time::Duration};

use aws_sdk_s3::{
    Client,
    config::{
        BehaviorVersion, Credentials, Region, RequestChecksumCalculation, ResponseChecksumValidation,
        StalledStreamProtectionConfig, retry::RetryConfig, timeout::TimeoutConfig,
    },
    error::{ProvideErrorMetadata, SdkError},
};
use aws_smithy_http_client::tls::{Provider, TlsContext, TrustStore, rustls_provider::CryptoMode};
use futures::StreamExt;
use serde::Deserialize;

use super::{Chunks, Object, Store};
use crate::{CaFile, Error, Result, Secret};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct S3Settings {
    pub bucket: String,
    pub region: String,
    pub endpoint: Option<url::Url>,
    pub ca_file: Option<CaFile>,
    /// Put before every key.
    #[serde(default)]
    pub prefix: String,
    pub access_key_id: Option<String>,
    pub secret_access_key: Option<Secret>,
    pub credentials: Option<CredentialChain>,
    pub encryption: Option<Encryption>,
    pub kms_key_id: Option<String>,
    /// An object has at most 10,000 parts.
    #[serde(default = "default_part_mib")]
    pub part_mib: usize,
}

word_enum!(CredentialChain { Aws = "aws" });
word_enum!(Encryption { S3 = "sse-s3", Kms = "sse-kms" });

fn default_part_mib() -> usize {
    8
}

pub(super) struct Bucket {
    pub client: Client,
    pub settings: S3Settings,
}

impl Bucket {
    pub async fn new(settings: &S3Settings, base: &Path) -> Result<Self> {
        let invalid = |message: &str| Err(Error::Invalid(message.into()));
        if !(5..=5120).contains(&settings.part_mib) {
            return invalid("part_mib must be from 5 to 5120");
        }
        if settings.kms_key_id.is_some() && settings.encryption != Some(Encryption::Kms) {
            return invalid("kms_key_id needs encryption = \"sse-kms\"");
        }
        let region = Region::new(settings.region.clone());
        let config = match (&settings.access_key_id, &settings.secret_access_key, settings.credentials) {
            (Some(id), Some(secret), None) => aws_sdk_s3::Config::builder()
                .behavior_version(BehaviorVersion::latest())
                .region(region)
                .credentials_provider(Credentials::new(id, secret.expose(), None, None, "restante")),
            // Only on request, because this chain ends by calling the instance metadata address.
            (None, None, Some(CredentialChain::Aws)) => {
                (&aws_config::defaults(BehaviorVersion::latest()).region(region).load().await).into()
            }
            _ => return invalid("give either access_key_id and secret_access_key, or credentials = \"aws\""),
        };
        let timeouts = TimeoutConfig::builder().connect_timeout(Duration::from_secs(5));
        let mut config = config
            .retry_config(RetryConfig::standard().with_max_attempts(4).with_initial_backoff(Duration::from_millis(250)))
            .timeout_config(timeouts.operation_attempt_timeout(Duration::from_secs(300)).build())
            .stalled_stream_protection(
                StalledStreamProtectionConfig::enabled().grace_period(Duration::from_secs(60)).build(),
            );
        if let Some(file) = &settings.ca_file {
            let trusted =
                TlsContext::builder().with_trust_store(TrustStore::default().with_pem_certificate(file.read(base)?));
            let client = aws_smithy_http_client::Builder::new().tls_provider(Provider::Rustls(CryptoMode::AwsLc));
            let trusted = trusted.build().map_err(|error| Error::Invalid(format!("ca_file: {error}")))?;
            config = config.http_client(client.tls_context(trusted).build_https());
        }
        if let Some(endpoint) = &settings.endpoint {
            config = config
                .endpoint_url(endpoint.as_str().trim_end_matches('/'))
                .force_path_style(true)
                .request_checksum_calculation(RequestChecksumCalculation::WhenRequired)
                .response_checksum_validation(ResponseChecksumValidation::WhenRequired);
        }
        Ok(Self { client: Client::from_conf(config.build()), settings: settings.clone() })
    }

    pub fn full_key(&self, key: &str) -> Result<String> {
        // Some servers and proxies resolve `..`, which would lead out of the prefix or the bucket.
        if key.split('/').any(|part| part == "..") {
            return Err(Error::Invalid(format!("the key `{key}` leads outside its store")));
        }
        Ok(format!("{}{key}", self.settings.prefix))
    }

    pub fn failed<E: ProvideErrorMetadata + std::error::Error + 'static>(&self, error: SdkError<E>) -> Error {
        let innermost = std::iter::successors(Some(&error as &dyn std::error::Error), |&cause| cause.source()).last();
        let cause = match (error.code(), error.raw_response()) {
            (Some(code), _) => format!("{code}: {}", error.message().unwrap_or("no further detail")),
            (None, Some(response)) => format!("HTTP {}", response.status().as_u16()),
            (None, None) => innermost.map(ToString::to_string).unwrap_or_default(),
        };
        Error::Unavailable(format!("the bucket `{}` failed: {cause}", self.settings.bucket))
    }

    async fn open_uploads(&self, key: &str) -> Result<Vec<String>> {
        let list = self.client.list_multipart_uploads().bucket(&self.settings.bucket).prefix(key);
        let list = list.send().await.map_err(|error| self.failed(error))?;
        let ours = list.uploads().iter().filter(|upload| upload.key() == Some(key));
        Ok(ours.filter_map(|upload| upload.upload_id().map(String::from)).collect())
    }

    /// The object's versions and delete markers. `None` stands for the object in a store without versions.
    async fn versions(&self, key: &str) -> Result<Vec<Option<String>>> {
        let bucket = &self.settings.bucket;
        let list = match self.client.list_object_versions().bucket(bucket).prefix(key).send().await {
            Ok(list) => list,
            Err(error) if error.code() == Some("NotImplemented") => {
                let list = self.client.list_objects_v2().bucket(bucket).prefix(key).send().await;
                let list = list.map_err(|error| self.failed(error))?;
                return Ok(list.contents().iter().filter(|object| object.key() == Some(key)).map(|_| None).collect());
            }
            Err(error) => return Err(self.failed(error)),
        };
        let versions = list.versions().iter().map(|version| (version.key(), version.version_id()));
        let markers = list.delete_markers().iter().map(|marker| (marker.key(), marker.version_id()));
        Ok(versions
            .chain(markers)
            .filter(|(found, _)| *found == Some(key))
            .map(|(_, id)| id.map(String::from))
            .collect())
    }
}

#[async_trait::async_trait]
impl Store for Bucket {
    async fn location(&self) -> Result<String> {
        let S3Settings { endpoint, bucket, prefix, .. } = &self.settings;
        let host = endpoint.as_ref().map(|url| &url[url::Position::BeforeHost..url::Position::AfterPort]);
        Ok(format!("s3:{}/{bucket}/{prefix}", host.unwrap_or("aws")))
    }

    async fn read(&self, key: &str, range: Option<Range<u64>>) -> Result<Object> {
        let range = range.map(|range| format!("bytes={}-{}", range.start, range.end - 1));
        let get = self.client.get_object().bucket(&self.settings.bucket).key(self.full_key(key)?).set_range(range);
        let object = get.send().await.map_err(|error| match error.code() {
            Some("NoSuchKey") => Error::NotFound(format!("the file `{key}`")),
            _ => self.failed(error),
        })?;
        let length = object.content_length().unwrap_or_default() as u64;
        let chunks = futures::stream::try_unfold(object.body, |mut body| async move {
            Ok(body.try_next().await?.map(|chunk| (chunk, body)))
        });
        Ok(Object { length, chunks: chunks.boxed() })
    }

    async fn write(&self, key: &str, chunks: Chunks) -> Result<()> {
        self.upload(&self.full_key(key)?, chunks).await
    }

    async fn destroy(&self, key: &str) -> Result<()> {
        let (bucket, key) = (&self.settings.bucket, &self.full_key(key)?);
        for _ in 0..4 {
            let (uploads, versions) = (self.open_uploads(key).await?, self.versions(key).await?);
            if uploads.is_empty() && versions.is_empty() {
                return Ok(());
            }
            for upload in uploads {
                match self.client.abort_multipart_upload().bucket(bucket).key(key).upload_id(upload).send().await {
                    Err(error) if error.code() != Some("NoSuchUpload") => return Err(self.failed(error)),
                    _ => {}
                }
            }
            for version in versions {
                let delete = self.client.delete_object().bucket(bucket).key(key).set_version_id(version);
                delete.send().await.map_err(|error| self.failed(error))?;
            }
        }
        Err(Error::Unavailable(format!("the bucket `{bucket}` still lists `{key}` after deleting it")))
    }

    async fn reach(&self) -> Result<()> {
        let list =
            self.client.list_objects_v2().bucket(&self.settings.bucket).prefix(&self.settings.prefix).max_keys(1);
        list.send().await.map(drop).map_err(|error| self.failed(error))
    }
}
