//! Several processes, and processes that die.

use std::{
    collections::{HashMap, HashSet},
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use axum::{Router, extract::Path, http::HeaderMap, routing::post};
use serde_json::json;

use crate::{
    downloads::{ROWS, call_s3, new_bucket, s3},
    services::{SECRET, until},
    site::Site,
};

/// How often each entry was received, and the paths that deliveries came to.
type Received = Arc<Mutex<(HashMap<u64, u32>, HashSet<String>)>>;

async fn receiver() -> (SocketAddr, Received) {
    let (listener, received) = (tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(), Received::default());
    let (address, record) = (listener.local_addr().unwrap(), received.clone());
    let receive = async move |Path(path): Path<String>, headers: HeaderMap, _: bytes::Bytes| {
        let mut record = record.lock().unwrap();
        *record.0.entry(headers["restante-entry"].to_str().unwrap().parse().unwrap()).or_default() += 1;
        record.1.insert(path);
    };
    tokio::spawn(axum::serve(listener, Router::new().route("/{path}", post(receive))).into_future());
    (address, received)
}

fn source(address: SocketAddr, path: &str, concurrency: u32) -> String {
    format!(
        "[sources.orders]\nconcurrency = {concurrency}\nretry = {{ max_attempts = 0 }}
         destination = {{ kind = 'http', url = 'http://{address}/{path}', secret = '{SECRET}' }}"
    )
}

#[tokio::test(flavor = "multi_thread")]
async fn eight_workers_in_two_processes_deliver_20000_entries_none_twice() {
    let (address, received) = receiver().await;
    // Each process sends to a path of its own, to show that both took part.
    let site = Site::new(&source(address, "first", 8)).await;
    let first = site.serve().await;
    site.configure(&source(address, "second", 8));
    let second = site.serve().await;
    first.report(20_000).await;
    let done = second.reaches(&first.operate("retry", "*").await, "done").await;

    let (entries, paths) = &*received.lock().unwrap();
    assert_eq!(
        (&done["outcomes"]["succeeded"], entries.len(), entries.values().max(), paths.len()),
        (&json!(20_000), 20_000, Some(&1), 2)
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_retry_of_200000_resumes_after_a_kill_and_skips_none() {
    let (address, received) = receiver().await;
    let site = Site::new(&source(address, "events", 64)).await;
    let server = site.serve().await;
    server.report(200_000).await;
    let operation = server.operate("retry", "source:orders").await;
    assert_eq!(server.get(&operation).await["state"], "running");
    until("it is under way", async || received.lock().unwrap().0.len() > 3000).await;
    drop(server);

    let server = site.serve().await;
    for count in (20_000..=200_000).step_by(20_000) {
        until("more have arrived", async || received.lock().unwrap().0.len() >= count).await;
    }
    assert_eq!(
        server.reaches(&operation, "done").await["outcomes"],
        json!({ "succeeded": 200_000, "failed": 0, "skipped": 0, "pending": 0 })
    );
    assert_eq!(server.get("/survey").await["statuses"], json!({ "resolved": 200_000 }));
}

/// Three hundred copies of the file that `write_noise` makes.
const FILES: &str = "databases.own.url = '${DATABASE_URL}'
        stores.files = { kind = 'directory', path = '.' }
        recipes.files = { title = 'Files', database = 'own', files.all = { store = 'files', query = \"select 'noise' as key, n as name from generate_series(1, 300) n\" } }";

fn write_noise(site: &Site) {
    let noise: Vec<_> = (0..1 << 16).flat_map(|_| rand::random::<[u8; 16]>()).collect();
    std::fs::write(site.dir.path().join("noise"), noise).unwrap();
}

#[tokio::test]
async fn a_directory_store_that_fails_midway_fails_the_export_and_keeps_nothing() {
    let site = Site { before: "trap '' XFSZ; ulimit -f 20000", ..Site::new(FILES).await };
    write_noise(&site);
    let server = site.serve().await;
    let export = server.reaches(&server.export("files", json!({})).await, "FAILED").await;
    assert!(export["error"].as_str().unwrap().starts_with("storing the package failed"), "{export}");
    assert_eq!(std::fs::read_dir(site.dir.path().join("data/packages")).unwrap().count(), 1, "the store's marker");
}

#[tokio::test]
async fn an_export_killed_after_its_second_part_is_rebuilt_and_its_first_upload_is_gone() {
    for bucket in [None, Some(new_bucket().await)] {
        let site = Site::new(&format!("{FILES}\n{}", bucket.as_deref().map(s3).unwrap_or_default())).await;
        write_noise(&site);
        let (mut server, pool) = (site.serve().await, site.pool().await);
        // With the row held, the try cannot end before it is killed.
        let mut hold = pool.begin().await.unwrap();
        let path = server.export("files", json!({})).await;
        let key = async || {
            sqlx::query_scalar::<_, String>("select object_key from restante.export_upload")
                .fetch_optional(&pool)
                .await
                .unwrap()
        };
        until("it writes", async || key().await.is_some()).await;
        sqlx::query("select from restante.export for update").execute(&mut *hold).await.unwrap();
        let (key, packages) = (key().await.unwrap(), site.dir.path().join("data/packages"));
        let written = async || match &bucket {
            None => std::fs::metadata(packages.join(format!("{key}.partial")))
                .map_or(0, |file| file.len() as usize / (5 << 20)),
            Some(bucket) => {
                match call_s3("GET", &format!("{bucket}?prefix={key}&uploads=")).await.split("<UploadId>").nth(1) {
                    Some(rest) => {
                        call_s3("GET", &format!("{bucket}/{key}?uploadId={}", rest.split('<').next().unwrap()))
                            .await
                            .matches("<Part>")
                            .count()
                    }
                    None => 0,
                }
            }
        };
        until("two parts are written", async || written().await >= 2).await;
        server.child.kill().await.unwrap();
        sqlx::query("update restante.export set lease = 0, lease_until = now()").execute(&mut *hold).await.unwrap();
        hold.commit().await.unwrap();

        let export = site.serve().await.reaches(&path, "READY").await;
        assert_eq!(
            (&export["progress"]["tries"], &export["progress"]["files"], written().await),
            (&json!(2), &json!(300), 0)
        );
        match &bucket {
            Some(bucket) => assert_eq!(call_s3("GET", bucket).await.matches("<Key>").count(), 1),
            None => assert_eq!(std::fs::read_dir(packages).unwrap().count(), 2, "the package and the store's marker"),
        }
    }
}

#[tokio::test]
async fn a_spool_that_can_grow_no_further_fails_the_export_and_is_removed() {
    // A limit on the size of files fails a write as a full disk does, and needs no privilege.
    let site = Site { before: "trap '' XFSZ; ulimit -f 1500", ..Site::new(ROWS).await };
    let server = site.serve().await;
    let export = server.reaches(&server.export("rows", json!({})).await, "FAILED").await;
    assert!(
        export["error"].as_str().unwrap().starts_with("the server could not write its working files: File too large"),
        "{export}"
    );
    assert_eq!(std::fs::read_dir(site.dir.path().join("data/spool")).unwrap().count(), 0);
}
