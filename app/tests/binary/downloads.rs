use reqwest::Method;
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::process::Command;

use crate::{
    services::{service, until},
    site::{Site, header},
};

pub const ROWS: &str = "databases.own.url = '${DATABASE_URL}'
    recipes.rows = { title = 'Rows', database = 'own', tables.rows = 'select md5(n::text) from generate_series(1, 150000) n' }";

pub fn s3(bucket: &str) -> String {
    let [endpoint, key, secret] = ["TEST_S3_ENDPOINT", "TEST_S3_KEY", "TEST_S3_SECRET"].map(service);
    format!(
        "exports.store = 's3'
         stores.s3 = {{ kind = 's3', bucket = '{bucket}', region = 'us-east-1', endpoint = '{endpoint}', part_mib = 5, access_key_id = '{key}', secret_access_key = '{secret}' }}"
    )
}

/// Calls the test's S3 server.
pub async fn call_s3(method: &str, path: &str) -> String {
    let user = format!("{}:{}", service("TEST_S3_KEY"), service("TEST_S3_SECRET"));
    let mut curl = Command::new("curl");
    curl.args([
        "-sf",
        "--noproxy",
        "*",
        "--aws-sigv4",
        "aws:amz:us-east-1:s3",
        "-H",
        "x-amz-content-sha256: UNSIGNED-PAYLOAD",
        "-u",
        &user,
        "-X",
        method,
    ]);
    let output = curl.arg(format!("{}/{path}", service("TEST_S3_ENDPOINT"))).output().await.unwrap();
    assert!(output.status.success(), "{method} {path}");
    String::from_utf8(output.stdout).unwrap()
}

pub async fn new_bucket() -> String {
    let bucket = format!("test-{:016x}", rand::random::<u64>());
    call_s3("PUT", &bucket).await;
    bucket
}

async fn on_both_stores() -> [Site; 2] {
    [Site::new(ROWS).await, Site::new(&format!("{ROWS}\n{}", s3(&new_bucket().await))).await]
}

#[tokio::test]
async fn a_link_honours_ranges_and_validators_until_the_package_is_gone() {
    for site in on_both_stores().await {
        let server = site.serve().await;
        let path = server.export("rows", json!({})).await;
        let export = server.reaches(&path, "READY").await;
        let url = server.post(&format!("{path}/links"), json!({})).await["url"].as_str().unwrap().to_owned();
        let response = server.client.get(&url).header("accept-encoding", "gzip").send().await.unwrap();
        let (etag, digest) = (header(&response, "etag").to_owned(), header(&response, "repr-digest").to_owned());
        let whole = response.bytes().await.unwrap();
        let (size, sha256) = (whole.len(), Sha256::digest(&whole));
        assert_eq!((&export["size"], &export["sha256"]), (&json!(size), &json!(hex::encode(sha256))));
        assert_eq!(digest, format!("sha-256=:{}:", base64::Engine::encode(&base64::prelude::BASE64_STANDARD, sha256)));

        let (past, far) = (format!("bytes={size}-"), format!("bytes=7-{}", "9".repeat(30)));
        for (range, if_range, status, part) in [
            ("bytes=10-19", &etag, 206, 10..20),
            ("bytes=-5", &etag, 206, size - 5..size),
            ("bytes=5-", &etag, 206, 5..size),
            (&far, &etag, 206, 7..size),
            (&past, &etag, 416, 0..0),
            ("bytes=-0", &etag, 416, 0..0),
            ("bytes=9-3", &etag, 200, 0..size),
            ("bytes=0-1,5-6", &etag, 200, 0..size),
            ("bytes=10-19", &"\"other\"".to_owned(), 200, 0..size),
        ] {
            let response =
                server.client.get(&url).header("range", range).header("if-range", if_range).send().await.unwrap();
            let content_range = match status {
                206 => format!("bytes {}-{}/{size}", part.start, part.end - 1),
                416 => format!("bytes */{size}"),
                _ => String::new(),
            };
            assert_eq!(
                (response.status().as_u16(), header(&response, "content-range")),
                (status, content_range.as_str()),
                "{range}"
            );
            assert!(response.bytes().await.unwrap() == whole[part], "{range}");
        }
        let head = server.client.head(&url).header("range", "bytes=0-1").send().await.unwrap();
        assert_eq!((head.status().as_u16(), header(&head, "content-length")), (200, size.to_string().as_str()));
        until("the downloads are recorded", async || server.get(&path).await["delivery"] == "in_full").await;
        assert_eq!(server.get(&path).await["downloads"].as_array().unwrap().len(), 8);

        assert_eq!(server.post(&format!("{path}/delete"), json!({})).await["state"], "EXPIRED");
        assert_eq!(server.client.get(&url).send().await.unwrap().status(), 410);
        assert_eq!(server.api(Method::POST, &format!("{path}/links")).send().await.unwrap().status(), 410);
        assert!(!site.log().contains(url.rsplit('/').next().unwrap()));
    }
}

#[tokio::test]
async fn a_download_cut_at_40_percent_resumes_with_curl_after_a_restart() {
    for site in on_both_stores().await {
        let server = site.serve().await;
        let path = server.export("rows", json!({})).await;
        let export = server.reaches(&path, "READY").await;
        let url = server.post(&format!("{path}/links"), json!({})).await["url"].as_str().unwrap().to_owned();
        let (mut response, mut start, cut) = (
            server.client.get(&url).send().await.unwrap(),
            Vec::new(),
            export["size"].as_u64().unwrap() as usize * 2 / 5,
        );
        while start.len() < cut {
            start.extend(response.chunk().await.unwrap().unwrap());
        }
        let (file, link) = (site.dir.path().join("package.zip"), url.replace(&server.url, ""));
        std::fs::write(&file, &start[..cut]).unwrap();
        drop(server);

        let server = site.serve().await;
        let mut curl = Command::new("curl");
        assert!(
            curl.args(["-sf", "--noproxy", "*", "-C", "-", &format!("{}{link}", server.url), "-o"])
                .arg(&file)
                .status()
                .await
                .unwrap()
                .success()
        );
        assert!(site.ok("verify package.zip").await.contains(export["sha256"].as_str().unwrap()));
    }
}
