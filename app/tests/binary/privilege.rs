//! The database roles of the documentation, and what reaches the log.

use reqwest::Method;
use serde_json::json;
use sqlx::{AssertSqlSafe, PgPool};

use crate::{
    services::{SECRET, new_database, until},
    site::{PASSWORD, Site, said},
};

/// The first block of SQL in `page` that holds `words`.
pub fn documented_sql(page: &str, words: &str) -> String {
    let page = std::fs::read_to_string(format!("../docs/{page}")).unwrap();
    let mut blocks = page.split("```sql").skip(1).map(|rest| rest.split("```").next().unwrap());
    blocks.find(|block| block.contains(words)).unwrap().into()
}

pub async fn run(url: &str, sql: &str) -> Result<(), String> {
    let pool = PgPool::connect(url).await.unwrap();
    sqlx::raw_sql(AssertSqlSafe(sql)).execute(&pool).await.map(drop).map_err(|error| error.to_string())
}

/// Makes a role that is not a superuser, and returns its name and its URL for the same database.
pub async fn role(url: &str) -> (String, String) {
    let name = format!("role_{:x}", rand::random::<u64>());
    run(url, &format!("create role {name} login password 'p'")).await.unwrap();
    (name.clone(), format!("postgres://{name}:p@{}", url.split_once('@').unwrap().1))
}

#[tokio::test]
async fn the_server_does_all_its_work_as_a_role_that_cannot_touch_the_record() {
    let database = new_database().await;
    let [owner, server, producer] = [role(&database).await, role(&database).await, role(&database).await];
    run(&database, &format!("grant create on database {} to {}", database.rsplit('/').next().unwrap(), owner.0))
        .await
        .unwrap();
    let mut site = Site { database_url: server.1.clone(), ..Site::private() };
    assert!(said(&site.run("serve --listen 127.0.0.1:0").await).contains("as the schema's owner"));
    site.ok(&format!("migrate --database-url {}", owner.1)).await;
    let grants = documented_sql("security.md", "restante_server");
    run(&owner.1, &grants.replace("restante_server", &server.0).replace("restante_producer", &producer.0))
        .await
        .unwrap();

    site.configure("retention.resolved = '1s'");
    site.token = site.ok("token create test --role admin").await.trim().into();
    site.ok("user add ops --role operator --password-stdin").await;
    let (running, pool) = (site.serve().await, site.pool().await);
    assert!(running.log_in("ops").await.starts_with("restante_session="));
    run(&producer.1, "select restante.dead_letter('orders', '{}')").await.unwrap();
    until("the report is an entry", async || running.get("/survey").await["count"] == 1).await;

    // A partition is made, indexed when full, and dropped.
    run(&owner.1, "select setval('restante.entry_id', 99998)").await.unwrap();
    running.report(5).await;
    let exists = async |name: &str| {
        sqlx::query_scalar("select to_regclass($1) is not null").bind(name).fetch_one(&pool).await.unwrap()
    };
    until("it is indexed", async || exists("restante.entry_content_0_payload").await).await;
    let export = running.export("entries", json!({ "q": "*" })).await;
    running.reaches(&export, "READY").await;
    let link = running.post(&format!("{export}/links"), json!({})).await;
    assert!(
        running
            .client
            .get(link["url"].as_str().unwrap())
            .send()
            .await
            .unwrap()
            .bytes()
            .await
            .unwrap()
            .starts_with(b"PK")
    );
    assert_eq!(running.post(&format!("{export}/delete"), json!({})).await["state"], "EXPIRED");
    running.operate("resolve", "*").await;
    until("it is dropped", async || !exists("restante.entry_0").await).await;
    let duties = running.get("/health").await["duties"].clone();
    assert!(duties.as_array().unwrap().iter().all(|duty| duty["error"].is_null()), "{duties}");

    for (url, sql) in [
        (&server.1, "update restante.audit set actor = 'x'"),
        (&server.1, "delete from restante.audit"),
        (&server.1, "truncate restante.audit"),
        (&server.1, "delete from restante.export"),
        (&server.1, "alter table restante.audit disable trigger all"),
        (&server.1, "drop table restante.export cascade"),
        (&server.1, "create table restante.mine ()"),
        (&producer.1, "select from restante.inbox"),
        (&producer.1, "select from restante.entry_content"),
        (&producer.1, "select restante.drop_partition(1)"),
    ] {
        let error = run(url, sql).await.unwrap_err();
        assert!(error.contains("permission denied") || error.contains("must be owner"), "{sql}: {error}");
    }
    assert!(run(&server.1, "update restante.export set state = 'READY'").await.unwrap_err().contains("cannot go from"));
}

#[tokio::test]
async fn no_log_error_or_audit_record_holds_a_secret() {
    let closed = format!("127.0.0.1:{}", crate::neighbours::free_port());
    let config = format!(
        "databases.shop.url = 'postgres://u:hush1@{closed}/shop?sslpassword=hush2'
         stores.s = {{ kind = 's3', bucket = 'b', region = 'r', endpoint = 'http://{closed}', access_key_id = 'k', secret_access_key = 'hush3' }}
         exports.store = 's'
         recipes.r = {{ title = 'R', database = 'shop', tables.t = 'select 1' }}
         sources.orders.destination = {{ kind = 'http', url = 'http://u:hush4@{closed}/hush5?key=hush6', secret = '{SECRET}' }}"
    );
    let site = Site { before: "export RESTANTE_LOG=info,restante=trace", ..Site::new(&config).await };
    let mut told = said(&site.run("check").await);
    told += &said(&site.run(&format!("migrate --database-url postgres://u:hush7@{closed}/x")).await);
    told += &said(&site.run("migrate --database-url u:hush8@nowhere").await);
    site.ok("user add ops --role operator --password-stdin").await;
    let server = site.serve().await;
    let cookie = server.log_in("ops").await;
    server.try_log_in("hush9", "hush10").send().await.unwrap();
    let link = server.post("/invitations", json!({ "name": "new", "roles": ["viewer"] })).await["url"]
        .as_str()
        .unwrap()
        .to_owned();
    assert_eq!(server.client.get(&link).send().await.unwrap().status(), 200);
    for path in ["/download/hush11", "/setup/hush12", "/nowhere/hush13"] {
        server.client.get(format!("{}{path}", server.url)).send().await.unwrap();
    }
    let refused = server.client.get(format!("{}/api/v1/entries", server.url)).bearer_auth("rst_hush14");
    told += &refused.send().await.unwrap().text().await.unwrap();
    server
        .post("/entries", json!({ "source": "orders", "payload": "hush15", "headers": { "Authorization": "hush16" } }))
        .await;
    server.api(Method::GET, "/entries/1/body").send().await.unwrap();
    server.operate("retry", "hush15").await;
    until("it is down", async || server.get("/sources").await["items"][0]["down_since"].is_string()).await;
    server.reaches(&server.export("entries", json!({ "q": "*" })).await, "FAILED").await;
    let request = server.api(Method::POST, "/exports").json(&json!({ "recipe": "r", "reason": "test" }));
    told += &request.send().await.unwrap().text().await.unwrap();
    told += &server.post("/sources/orders/test", json!({})).await.to_string();
    for path in ["/sources", "/exports", "/health", "/audit", "/users", "/tokens"] {
        told += &server.get(path).await.to_string();
    }
    told += &site.log();
    assert!(
        told.contains("entry.view") && told.contains("login.fail") && told.contains("FAILED   database shop"),
        "{told}"
    );
    for secret in
        ["hush", PASSWORD, SECRET, &site.token, link.rsplit('/').next().unwrap(), cookie.split_once('=').unwrap().1]
    {
        assert!(!told.contains(secret), "{secret} is in: {told}");
    }
}
