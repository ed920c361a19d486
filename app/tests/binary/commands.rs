use serde_json::json;

use crate::{
    services::until,
    site::{Site, said},
};

#[tokio::test]
async fn the_private_postgres_is_shared_has_no_port_and_stops_with_its_last_user() {
    let mut site = Site::private();
    let pid_file = site.dir.path().join("data/postgres/data/postmaster.pid");
    site.token = site.ok("token create test --role admin").await.trim().into();
    assert!(!pid_file.exists());

    let mut server = site.serve().await;
    assert!(server.lines.next_line().await.unwrap().unwrap().contains("/setup/"));
    server.post("/entries", json!({ "source": "a", "payload": "ü" })).await;
    assert!(site.ok("token list").await.contains("test"));
    // The sixth line is the address that it listens on.
    assert_eq!(std::fs::read_to_string(&pid_file).unwrap().lines().nth(5), Some(""));
    server.signal("TERM").await;
    assert!(server.child.wait().await.unwrap().success() && !pid_file.exists());

    let server = site.serve().await;
    assert_eq!(server.get("/entries?q=Ü").await["items"][0]["id"], "1");
    server.signal("KILL").await;
    until("PostgreSQL has stopped", async || !pid_file.exists()).await;
}

#[tokio::test]
async fn import_takes_ndjson_or_an_array_and_nothing_from_a_file_with_a_bad_line() {
    let site = Site::new("").await;
    let line = r#"{"source": "a", "payload": {"n": 1.10}}"#;
    let import = async |text: String| {
        std::fs::write(site.dir.path().join("entries"), text).unwrap();
        let output = site.run("import entries").await;
        (output.status.success(), said(&output))
    };
    assert_eq!(
        import(format!("\u{FEFF}{}", format!("{line}\r\n\r\n").repeat(12_000))).await,
        (true, "Imported 12,000 entries.\n".into())
    );
    assert_eq!(import(format!("[\n  {line},\n  {line}\n]\n")).await, (true, "Imported 2 entries.\n".into()));
    let (succeeded, said) = import(format!("{}{{\"payload\": 1}}", format!("{line}\n").repeat(5000))).await;
    assert!(!succeeded && said.contains("line 5001: `source` is missing"), "{said}");
    assert_eq!(site.serve().await.get("/survey").await["count"], 12_002);
}

#[tokio::test]
async fn sighup_takes_a_new_configuration_and_keeps_the_old_one_if_it_is_invalid() {
    let site = Site::new("").await;
    let server = site.serve().await;
    site.configure("sources.orders.destination.kind = 'pull'");
    server.signal("HUP").await;
    until("it has reloaded", async || site.log().contains("reloaded")).await;
    site.configure("\nsources.orders.destnation.kind = 'http'");
    server.signal("HUP").await;
    until("it has refused", async || site.log().contains("line 2: unknown key `destnation`")).await;
    assert_eq!(server.get("/sources").await["items"][0]["destination"], "pull");
}

#[tokio::test]
async fn check_fails_on_a_database_that_refuses_and_does_not_print_its_password() {
    let site = Site::new("databases.shop.url = '${DATABASE_URL}'").await;
    assert!(site.ok("check").await.contains("ok       database shop"));
    let mut wrong = url::Url::parse(&site.database_url).unwrap();
    wrong.set_password(Some("hush")).unwrap();
    site.configure(&format!("databases.shop.url = '{wrong}'"));
    let output = site.run("check").await;
    let said = said(&output);
    assert!(
        !output.status.success()
            && said.contains("FAILED   database shop: password authentication failed")
            && !said.contains("hush"),
        "{said}"
    );
}

#[tokio::test]
async fn the_binary_has_its_islands() {
    assert_eq!(Site::private().ok("--version").await, format!("restante {}\n", env!("CARGO_PKG_VERSION")));
}
