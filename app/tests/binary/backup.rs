//! Dump and restore as documented, and the views for BI tools.

use reqwest::Method;
use serde_json::json;
use sqlx::AssertSqlSafe;
use tokio::process::Command;

use crate::{
    privilege::{documented_sql, role, run},
    services::{new_database, until},
    site::{Site, said},
};

const PULL: &str = "sources.orders = { destination.kind = 'pull', retry.max_attempts = 0 }";

/// Entries in two partitions, an attempt, and a READY and an EXPIRED export.
async fn lived_in() -> Site {
    let site = Site::new(PULL).await;
    let server = site.serve().await;
    let odd = json!({ "source": "orders", "key": "hush", "body_base64": "AP8=", "error": "hush hush", "headers": { "a": "hush" } });
    server.post("/entries", odd).await;
    run(&site.database_url, "select setval('restante.entry_id', 99990)").await.unwrap();
    server.report(20).await;
    server.operate("retry", "*").await;
    let batch = server.post("/sources/orders/claims", json!({ "limit": 1 })).await;
    let results = json!([{ "id": batch["items"][0]["id"], "result": "failed", "reply": "hush" }]);
    server.post("/sources/orders/settlements", json!({ "lease": batch["lease"], "results": results })).await;
    for q in ["*", "hush"] {
        server.reaches(&server.export("entries", json!({ "q": q })).await, "READY").await;
    }
    server.post("/exports/2/delete", json!({ "reason": "hush" })).await;
    let pool = site.pool().await;
    until("it is folded", async || {
        sqlx::query("select from restante.activity_change").fetch_all(&pool).await.unwrap().is_empty()
    })
    .await;
    site
}

async fn rows(url: &str, table: &str) -> Vec<String> {
    let pool = sqlx::PgPool::connect(url).await.unwrap();
    sqlx::query_scalar(AssertSqlSafe(format!("select t::text from restante.{table} t order by 1")))
        .fetch_all(&pool)
        .await
        .unwrap()
}

#[tokio::test]
async fn a_dump_restores_into_an_empty_database_whole() {
    let (mut site, restored) = (lived_in().await, new_database().await);
    let script = r#"pg_dump --format custom --schema restante --file restante.dump "$0"
                    pg_restore --single-transaction --dbname "$1" restante.dump"#;
    let output = Command::new("bash")
        .current_dir(&site.dir)
        .args(["-ec", script, &site.database_url, &restored])
        .output()
        .await
        .unwrap();
    assert!(output.status.success(), "{}", said(&output));
    for table in ["entry", "entry_content", "attempt", "schedule", "tally", "export", "export_request", "audit"] {
        let before = rows(&site.database_url, table).await;
        assert!(!before.is_empty() && before == rows(&restored, table).await, "{table}");
    }

    site.database_url = restored;
    assert_eq!(site.ok("source pause --all --reason restored").await, "Paused 1 source.\n");
    run(&site.database_url, &documented_sql("production.md", "setval")).await.unwrap();
    let server = site.serve().await;
    assert_eq!(server.post("/sources/orders/claims", json!({})).await["items"], json!([]));
    assert_eq!(server.api(Method::GET, "/entries/1/body").send().await.unwrap().bytes().await.unwrap()[..], [0, 255]);
    assert_eq!(server.get("/entries?q=payload.order_id:15").await["items"][0]["id"], "100006");
    let link = server.post("/exports/1/links", json!({})).await;
    assert_eq!(server.client.get(link["url"].as_str().unwrap()).send().await.unwrap().status(), 200);
    server.report(1).await;
    assert_eq!(server.get("/survey").await["count"], 22);
    assert!(run(&site.database_url, "delete from restante.audit").await.unwrap_err().contains("refused"));
    site.ok("source resume orders").await;
    assert_eq!(
        server.post("/sources/orders/claims", json!({ "limit": 100 })).await["items"].as_array().unwrap().len(),
        20
    );
}

#[tokio::test]
async fn the_bi_role_reads_the_documented_views_and_no_payload() {
    let site = lived_in().await;
    let ((name, url), pool) = (role(&site.database_url).await, site.pool().await);
    run(&site.database_url, &documented_sql("monitoring.md", "restante_bi").replace("restante_bi", &name))
        .await
        .unwrap();
    let views = "select table_name::text, string_agg('`' || column_name || '`', ', ' order by ordinal_position)
                 from information_schema.columns where table_schema = 'restante' and table_name like 'report%' group by 1 order by 1";
    let views: Vec<(String, String)> = sqlx::query_as(views).fetch_all(&pool).await.unwrap();
    let (page, mut counts) = (std::fs::read_to_string("../docs/monitoring.md").unwrap(), Vec::new());
    for (view, columns) in views {
        let rows = rows(&url, &view).await;
        assert!(
            page.contains(&format!("| `{view}` | {columns} |")) && !rows.concat().contains("hush"),
            "{view}: {columns}"
        );
        counts.push(rows.len());
    }
    // Attempts, causes, days, entries and exports. The test may have run across midnight.
    assert!(matches!(counts[..], [1, 2, 1 | 2, 21, 2]), "{counts:?}");
    for sql in
        ["select from restante.entry_content", "select from restante.export", "delete from restante.report_attempts"]
    {
        assert!(run(&url, sql).await.unwrap_err().contains("permission denied"), "{sql}");
    }
}
