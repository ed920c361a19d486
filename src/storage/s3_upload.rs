//! Streams an object to S3 in equal parts, a few at a time.

use aws_sdk_s3::{
    error::ProvideErrorMetadata,
    types::{CompletedMultipartUpload, CompletedPart, ServerSideEncryption},
};
use futures::TryStreamExt;
use tokio::{io::AsyncReadExt, task::JoinSet};
use tokio_util::io::StreamReader;

use super::{
    Chunks,
    s3::{Bucket, Encryption},
};
use crate::{Error, Result};

const PARTS_IN_FLIGHT: usize = 3;
const MAX_PARTS: i32 = 10_000;

impl Bucket {
    pub async fn upload(&self, key: &str, chunks: Chunks) -> Result<()> {
        let bucket = &self.settings.bucket;
        let encryption = self.settings.encryption.map(|encryption| match encryption {
            Encryption::S3 => ServerSideEncryption::Aes256,
            Encryption::Kms => ServerSideEncryption::AwsKms,
        });
        let create = self.client.create_multipart_upload().bucket(bucket).key(key).content_type("application/zip");
        let create = create.set_server_side_encryption(encryption).set_ssekms_key_id(self.settings.kms_key_id.clone());
        let upload = create.send().await.map_err(|error| self.failed(error))?.upload_id.unwrap_or_default();

        let (parts, size) = self.send_parts(key, &upload, chunks).await?;
        let parts = CompletedMultipartUpload::builder().set_parts(Some(parts)).build();
        let complete = self.client.complete_multipart_upload().bucket(bucket).key(key).upload_id(upload);
        match complete.multipart_upload(parts).send().await {
            // A retried request finds no upload if the first one went through, so the object itself decides.
            Err(error) if error.code() != Some("NoSuchUpload") => return Err(self.failed(error)),
            _ => {}
        }
        let head =
            self.client.head_object().bucket(bucket).key(key).send().await.map_err(|error| self.failed(error))?;
        if head.content_length() != Some(size) {
            return Err(Error::Unavailable(format!("the bucket `{bucket}` holds another size than was uploaded")));
        }
        Ok(())
    }

    /// Returns only when no part is in flight, so that an abort afterwards leaves nothing.
    async fn send_parts(&self, key: &str, upload: &str, chunks: Chunks) -> Result<(Vec<CompletedPart>, i64)> {
        let part_size = self.settings.part_mib << 20;
        let mut source = StreamReader::new(chunks.into_stream());
        let (mut in_flight, mut parts, mut size) = (JoinSet::new(), Vec::new(), 0);
        let send = async {
            for number in 1.. {
                let mut part = Vec::with_capacity(part_size);
                let length = (&mut source).take(part_size as u64).read_to_end(&mut part).await?;
                if length == 0 && number > 1 {
                    break;
                }
                if number > MAX_PARTS {
                    return Err(Error::TooLarge(
                        "the package needs over 10,000 parts; raise the store's part_mib".into(),
                    ));
                }
                size += length as i64;
                let request = self.client.upload_part().bucket(&self.settings.bucket).key(key).upload_id(upload);
                let request = request.part_number(number).body(part.into());
                in_flight.spawn(async move {
                    let sent = request.send().await.map_err(Box::new)?;
                    Ok::<_, Box<_>>(CompletedPart::builder().part_number(number).set_e_tag(sent.e_tag).build())
                });
                if in_flight.len() == PARTS_IN_FLIGHT
                    && let Some(done) = in_flight.join_next().await
                {
                    parts.push(done?.map_err(|error| self.failed(*error))?);
                }
            }
            Ok(())
        };
        let sent = send.await;
        drop(source);
        let rest = in_flight.join_all().await;
        sent?;
        for done in rest {
            parts.push(done.map_err(|error| self.failed(*error))?);
        }
        parts.sort_by_key(CompletedPart::part_number);
        Ok((parts, size))
    }
}
