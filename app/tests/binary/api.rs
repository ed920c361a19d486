use reqwest::Method;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    process::Command,
};

use crate::site::{Site, header};

#[tokio::test]
async fn entries_are_reported_listed_and_read_back_as_documented() {
    let site = Site::new("").await;
    let server = site.serve().await;
    let ndjson = "{\"source\":\"orders\",\"payload\":{\"a\": \"<script>\"},\"error\":{\"type\":\"E\",\"message\":\"m 1\"}}\n{\"source\":\"orders\",\"body_base64\":null}\n";
    let response = server
        .api(Method::POST, "/entries")
        .header("content-type", "application/x-ndjson")
        .body(ndjson)
        .send()
        .await
        .unwrap();
    assert_eq!(
        (response.status().as_u16(), response.json::<Value>().await.unwrap()),
        (201, json!({ "ids": ["1", "2"] }))
    );

    let first = server.get("/entries?limit=1").await;
    let second = server.get(&format!("/entries?limit=1&cursor={}", first["next"].as_str().unwrap())).await;
    let entry = &second["items"][0];
    assert_eq!(
        (&second["next"], &entry["id"], &entry["status"], &entry["error"]),
        (&json!(null), &json!("1"), &json!("dead"), &json!({ "type": "E", "message": "m 1" }))
    );
    let cause = &server.get("/causes?q=has:payload.a").await["items"][0];
    assert_eq!((&cause["id"], &cause["title"], &cause["count"]), (&entry["cause"], &json!("E: m *"), &json!(1)));

    let columns = server.get("/entries?q=id:1&columns=payload.a,+%22b,+c%22").await;
    assert_eq!(columns["items"][0]["columns"], json!([r#"["<script>"]"#, null]));
    assert_eq!(
        server.get(&format!("/causes/{}/trend?period=2h", entry["cause"].as_str().unwrap())).await["total"]["failed"],
        1
    );

    let body = server.api(Method::GET, "/entries/1/body").send().await.unwrap();
    assert_eq!(
        (header(&body, "content-type"), header(&body, "x-content-type-options")),
        ("application/octet-stream", "nosniff")
    );
    assert_eq!(body.text().await.unwrap(), "{\"a\": \"<script>\"}");
    assert_eq!(server.api(Method::GET, "/entries/2/body").send().await.unwrap().status(), 204);
}

#[tokio::test]
async fn every_refusal_is_a_problem_that_names_its_cause() {
    let site = Site::new("").await;
    let server = site.serve().await;
    for (method, path, body, status, detail) in [
        (Method::GET, "/entries?q=sorce:a", "", 400, "Did you mean `source`?"),
        (Method::GET, "/entries?query=a", "", 400, "no parameter `query`"),
        (Method::GET, "/entries?limit=1001", "", 400, "1,000"),
        (Method::GET, "/entries/x", "", 400, "an id"),
        (Method::GET, "/entries/9", "", 404, "entry 9"),
        (Method::GET, "/entries?columns=a+b+c+d+e+f+g+h+i", "", 400, "8 payload columns"),
        (Method::GET, "/causes/9/trend", "", 404, "cause 9"),
        (Method::GET, "/operations/9/failures", "", 404, "operation 9"),
        (Method::GET, "/nothing", "", 404, "no such route"),
        (Method::PUT, "/entries", "", 405, "method"),
        (Method::POST, "/entries", "{", 400, "line 1"),
        (Method::POST, "/operations", r#"{"action":"purge"}"#, 400, "`*` means all"),
        (Method::POST, "/operations", r#"{"action":"purge","filter":"a"}"#, 400, "`filter`"),
    ] {
        let response = server.api(method, path).body(body).send().await.unwrap();
        assert_eq!(
            (response.status().as_u16(), header(&response, "content-type")),
            (status, "application/problem+json"),
            "{path}"
        );
        let problem: Value = response.json().await.unwrap();
        assert!(problem["status"] == status && problem["detail"].as_str().unwrap().contains(detail), "{problem}");
    }
}

#[tokio::test]
async fn an_oversized_request_is_refused_before_its_body_is_sent() {
    let site = Site::new("").await;
    let server = site.serve().await;
    for (path, limit, words) in [("entries", 64 << 20, "64 MiB"), ("operations", 1 << 20, "1 MiB")] {
        let mut stream = tokio::net::TcpStream::connect(server.url.trim_start_matches("http://")).await.unwrap();
        let head = format!(
            "POST /api/v1/{path} HTTP/1.1\r\nhost: a\r\nconnection: close\r\nauthorization: Bearer {}\r\ncontent-length: {}\r\n\r\n",
            server.token,
            limit + 1
        );
        stream.write_all(head.as_bytes()).await.unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).await.unwrap();
        assert!(response.starts_with("HTTP/1.1 413") && response.contains(words), "{response}");
    }
}

#[tokio::test]
async fn the_example_pull_worker_settles_what_it_claims() {
    let site = Site::new("sources.orders = { destination = { kind = 'pull' }, retry = { max_attempts = 0 } }").await;
    let server = site.serve().await;
    server.report(99).await;
    server.post("/entries", json!({ "source": "orders", "payload": "no order in here" })).await;
    let operation = server.operate("retry", "*").await;
    let token = site.ok("token create worker --role producer --source orders").await;
    let mut worker = Command::new("python3");
    let worker = worker
        .args(["../examples/pull_worker.py", "orders"])
        .env("RESTANTE_URL", &server.url)
        .env("RESTANTE_TOKEN", token.trim())
        .env("no_proxy", "*");

    assert_eq!(String::from_utf8(worker.output().await.unwrap().stdout).unwrap().lines().count(), 99);
    assert_eq!(
        server.reaches(&operation, "done").await["outcomes"],
        json!({ "succeeded": 99, "failed": 1, "skipped": 0, "pending": 0 })
    );
    let entry = server.get("/entries/100").await;
    let reply = entry["attempt_log"][0]["reply"].as_str().unwrap();
    assert!(reply.starts_with("TypeError"));
    assert_eq!(server.get(&format!("{operation}/failures")).await["items"], json!([{ "reply": reply, "count": 1 }]));
}
