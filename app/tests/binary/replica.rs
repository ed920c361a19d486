//! Two servers, on a primary with a streaming replica.

use serde_json::json;

use crate::{
    neighbours::Cluster,
    privilege::run,
    services::until,
    site::{Server, Site},
};

async fn listed(server: &Server) -> usize {
    server.get("/entries").await["items"].as_array().unwrap().len()
}

#[tokio::test]
async fn lists_come_from_the_replica_but_never_without_the_readers_own_change_and_carry_on_when_it_is_gone() {
    let primary = Cluster::new();
    let replica = primary.replica();
    let config = |max_lag: &str| format!("replica = {{ url = '{}', max_lag = '{max_lag}' }}", replica.url());
    let site = Site::on(primary.url(), &config("1h")).await;
    site.ok("user add ops --role operator --password-stdin").await;
    let (writer, mut reader) = (site.serve().await, site.serve().await);
    reader.token = site.ok("token create reader --role admin").await.trim().into();
    let state = async || reader.get("/health").await["replica"].clone();
    let cookie = reader.log_in("ops").await;
    let page = async || {
        let page = reader.client.get(format!("{}/entries", reader.url)).header("cookie", &cookie);
        page.send().await.unwrap().error_for_status().unwrap().text().await.unwrap()
    };
    writer.report(1).await;
    until("the replica has it", async || state().await["is_in_use"] == true && listed(&reader).await == 1).await;
    assert!(site.ok("check").await.contains("ok       the replica") && !page().await.contains("The replica"));

    run(&replica.url(), "select pg_wal_replay_pause()").await.unwrap();
    until("the page says that it lags", async || page().await.contains("behind. Lists and charts may lack")).await;
    writer.report(2).await;
    assert_eq!([listed(&reader).await, listed(&writer).await], [1, 3]);
    // The writer's own change is there on the other server too.
    let through_other = reader.client.get(format!("{}/api/v1/survey", reader.url)).bearer_auth(&writer.token);
    assert_eq!(through_other.send().await.unwrap().json::<serde_json::Value>().await.unwrap()["count"], 3);
    assert_eq!(reader.get("/entries/3").await["status"], "dead");

    // Permissions and previews come from the primary.
    let late = site.ok("token create late --role operator").await;
    let preview = reader.client.post(format!("{}/api/v1/operations", reader.url)).bearer_auth(late.trim());
    let preview = preview.json(&json!({ "action": "purge", "q": "*" })).send().await.unwrap();
    assert_eq!(preview.json::<serde_json::Value>().await.unwrap()["count"], 3);

    replica.stop();
    assert_eq!(listed(&reader).await, 3);
    until("the page says that it is gone", async || page().await.contains("The replica cannot be read")).await;
    replica.start();
    until("it is back", async || state().await["is_in_use"] == true && state().await["lag_seconds"] == 0).await;

    site.configure(&config("1s"));
    reader.signal("HUP").await;
    run(&replica.url(), "select pg_wal_replay_pause()").await.unwrap();
    writer.report(1).await;
    until("it is too far behind", async || page().await.contains("behind, so this page comes from the primary")).await;
    assert_eq!(listed(&reader).await, 4);
}
