//! Metrics, alerts and schedules across processes, the log, and stopping.

use std::{
    process::Stdio,
    sync::{Arc, Mutex},
};

use axum::{Json, Router, routing::post};
use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, process::Command, sync::Semaphore};

use crate::{
    services::{SECRET, until},
    site::{Server, Site, header, said},
};

async fn serve_locally(router: Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router).into_future());
    url
}

pub async fn metrics(server: &Server) -> String {
    let response =
        server.client.get(format!("{}/metrics", server.url)).bearer_auth(&server.token).send().await.unwrap();
    response.error_for_status().unwrap().text().await.unwrap()
}

pub fn sample(metrics: &str, series: &str) -> f64 {
    let value =
        metrics.lines().find_map(|line| line.strip_prefix("restante_")?.strip_prefix(series)?.strip_prefix(' '));
    value.map_or(f64::NAN, |value| value.parse().unwrap())
}

pub async fn assert_promtool_and_the_docs_agree(metrics: &str) {
    let mut promtool = Command::new("promtool");
    let mut promtool =
        promtool.args(["check", "metrics"]).stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    promtool.stdin.take().unwrap().write_all(metrics.as_bytes()).await.unwrap();
    let output = promtool.wait_with_output().await.unwrap();
    assert!(output.status.success(), "{}", said(&output));
    let page = std::fs::read_to_string("../docs/monitoring.md").unwrap();
    for name in metrics.lines().filter_map(|line| line.strip_prefix("# TYPE restante_")?.split(' ').next()) {
        assert!(page.contains(&format!("`{name}`")), "{name} is not documented");
    }
}

#[tokio::test]
async fn the_metrics_pass_promtool_have_bounded_labels_and_equal_the_overview() {
    let site = Site::new("sources.orders = { destination.kind = 'pull', retry.max_attempts = 0 }").await;
    let server = site.serve().await;
    server.report(10).await;
    let odd = (0..150).map(|n| json!({ "source": format!("a \"{n}\"\n\\"), "payload": 1 }));
    server.post("/entries", odd.collect()).await;
    server.operate("retry", "source:orders").await;
    let batch = server.post("/sources/orders/claims", json!({ "limit": 4 })).await;
    let result =
        |(n, item): (usize, &Value)| json!({ "id": item["id"], "result": if n == 0 { "failed" } else { "delivered" } });
    let results: Vec<_> = batch["items"].as_array().unwrap().iter().enumerate().map(result).collect();
    server.post("/sources/orders/settlements", json!({ "lease": batch["lease"], "results": results })).await;
    server.reaches(&server.export("audit", json!({})).await, "READY").await;
    until("it is totalled", async || sample(&metrics(&server).await, r#"attempts_total{source="orders"}"#) == 4.0)
        .await;

    let (text, rates) = (metrics(&server).await, server.get("/overview").await["rates"].clone());
    assert_promtool_and_the_docs_agree(&text).await;
    for (series, value) in [
        (r#"entries{source="orders",status="resolved"}"#, 3.0),
        (r#"entries{source="(other)",status="dead"}"#, 51.0),
        (r#"arrivals_total{source="orders"}"#, 10.0),
        (r#"attempt_failures_total{source="orders"}"#, 1.0),
        (r#"retry_success_ratio{source="orders",window="24h"}"#, 0.75),
        (r#"retry_success_ratio{source="orders",window="24h"}"#, rates["success_rate"].as_f64().unwrap()),
        (r#"time_to_retry_seconds{source="orders",window="24h"}"#, rates["time_to_retry"].as_f64().unwrap()),
        (r#"exports_total{recipe="audit",outcome="ready"}"#, 1.0),
        (r#"export_duration_seconds_bucket{recipe="audit",le="7200"}"#, 1.0),
    ] {
        assert_eq!(sample(&text, series), value, "{series}");
    }
    assert_eq!(text.matches("restante_arrivals_total{").count(), 101);
    assert!(sample(&text, r#"duty_last_success_timestamp_seconds{duty="inbox"}"#) > 1e9);
}

#[tokio::test(flavor = "multi_thread")]
async fn two_servers_tell_of_an_alert_once_and_make_each_scheduled_run_once() {
    let told = Arc::new(Mutex::new(Vec::new()));
    let record = told.clone();
    let url = serve_locally(
        Router::new().route("/", post(async move |Json(body): Json<Value>| record.lock().unwrap().push(body))),
    )
    .await;
    let site = Site::new(&format!(
        "notifiers.ops = {{ kind = 'webhook', url = '{url}', secret = '{SECRET}' }}
         alerts = {{ new_cause.enabled = false, entries = {{ q = 'status:dead', above = 0 }} }}
         schedules.often = {{ cron = '* * * * * *', recipe = 'entries', formats = ['jsonl'] }}"
    ))
    .await;
    let (servers, pool, mut reported) = ([site.serve().await, site.serve().await], site.pool().await, 0);
    let number = async |sql| sqlx::query_scalar::<_, i64>(sql).fetch_one(&pool).await.unwrap();
    while told.lock().unwrap().is_empty() || number("select count(*) from restante.export").await < 4 {
        tokio::join!(servers[0].report(3), servers[1].report(2));
        reported += 5;
    }
    servers[0].operate("resolve", "*").await;
    until("it has cleared", async || {
        told.lock().unwrap().len() > 1 && number("select count(*) from restante.notification").await == 0
    })
    .await;
    assert_eq!(
        told.lock().unwrap().iter().map(|body| &body["type"]).collect::<Vec<_>>(),
        ["alert.firing", "alert.cleared"]
    );

    let exported = "select coalesce(sum(rows), 0)::bigint from restante.export where state = 'READY'";
    until("all are exported", async || number(exported).await >= reported).await;
    let twice = "select count(*) - count(distinct date_trunc('second', at)) from restante.audit where action = 'export.request'";
    assert_eq!([number(exported).await, number(twice).await], [reported, 0]);
}

#[tokio::test]
async fn one_process_serves_pages_and_another_runs_duties_and_finishes_its_delivery_on_sigterm() {
    let (arrived, answer) = (Arc::new(Semaphore::new(0)), Arc::new(Semaphore::new(0)));
    let gates = (arrived.clone(), answer.clone());
    let url = serve_locally(Router::new().route(
        "/",
        post(async move || {
            gates.0.add_permits(1);
            drop(gates.1.acquire().await);
        }),
    ))
    .await;
    let source = format!(
        "sources.orders = {{ concurrency = 1, retry.max_attempts = 0, destination = {{ kind = 'http', url = '{url}', secret = '{SECRET}' }} }}"
    );
    let site = Site::new(&source).await;
    let pages = site.serve_with("--only pages").await;
    pages.report(3).await;
    pages.operate("retry", "*").await;
    until("it listens", async || pages.get("/health").await["is_listening"] == true).await;
    assert_eq!((pages.get("/health").await["duties"].clone(), arrived.available_permits()), (json!([]), 0));

    let mut duties = site.serve_with("--only duties").await;
    for (path, status) in [("/readyz", 200), ("/metrics", 200), ("/login", 404), ("/api/v1/entries", 404)] {
        assert_eq!(
            duties.client.get(format!("{}{path}", duties.url)).bearer_auth(&site.token).send().await.unwrap().status(),
            status
        );
    }
    arrived.acquire().await.unwrap().forget();
    duties.signal("TERM").await;
    until("it is stopping", async || site.log().contains("stopping")).await;
    answer.add_permits(1);
    assert!(duties.child.wait().await.unwrap().success());
    let counts = async |q: &str| pages.get(&format!("/survey?q={q}")).await["count"].clone();
    assert_eq!([counts("status:resolved").await, counts("status:waiting attempts:0").await], [1, 2]);
}

#[tokio::test]
async fn a_json_log_line_has_the_id_that_the_response_does() {
    for (trusted, is_taken) in [("", false), ("'127.0.0.1'", true)] {
        let site = Site::new(&format!("server.trusted_proxies = [{trusted}]")).await;
        let server = site.serve_with("--log-format json").await;
        let response =
            server.api(reqwest::Method::GET, "/entries/7").header("x-request-id", "given").send().await.unwrap();
        let (id, log) = (header(&response, "x-request-id"), site.log());
        let line = log
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .find(|line| line["span"]["id"] == id)
            .unwrap();
        assert_eq!(
            (id == "given", &line["status"], &line["span"]["route"], &line["span"]["actor"]),
            (is_taken, &json!(404), &json!("/api/v1/entries/{id}"), &json!("token:test"))
        );
    }
}
