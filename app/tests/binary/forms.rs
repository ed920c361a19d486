use serde_json::json;

use crate::site::{Server, Site, header};

async fn page(server: &Server, cookie: &str, path: &str) -> String {
    let get = server.client.get(format!("{}{path}", server.url)).header("cookie", cookie);
    get.send().await.unwrap().text().await.unwrap()
}

/// Posts a form that is on the page at `from`, and that is refused.
async fn fail(server: &Server, cookie: &str, from: &str, path: &str, fields: &str) {
    let post = server.form(path, fields).header("cookie", cookie).header("referer", format!("{}{from}", server.url));
    assert_eq!(header(&post.send().await.unwrap(), "location"), from);
}

async fn start() -> (Site, Server, String) {
    let site = Site::new("sources.orders = { destination = { kind = 'pull' }, retry = { max_attempts = 0 } }").await;
    site.ok("user add root --role admin --password-stdin").await;
    let server = site.serve().await;
    server.report(2).await;
    let cookie = server.log_in("root").await;
    (site, server, cookie)
}

#[tokio::test]
async fn a_form_that_fails_comes_back_as_it_was_typed() {
    let (_site, server, cookie) = start().await;
    server.post("/operations", json!({ "action": "retry", "q": "*" })).await;
    let note = "n".repeat(4001);
    for (from, path, fields, shown) in [
        (
            "/operations/1",
            "/actions/start_operation",
            "id=1&reason=%22fixed%22+%3Cnow%3E&rate=1,5&trial=1",
            vec!["not a whole number", r#"value="&quot;fixed&quot; &lt;now&gt;""#, r#"value="1,5""#],
        ),
        ("/causes/1", "/actions/set_note", &format!("id=1&note={note}"), vec!["4,000", &note]),
        (
            "/entries/1/edit",
            "/actions/edit_and_retry",
            "id=1&body=%3C/textarea%3E",
            vec!["no longer JSON", "\n&lt;/textarea&gt;</textarea>"],
        ),
        (
            "/settings",
            "/settings/token",
            "name=Test&roles[]=monitor&sources=a,b&expires_in=30d",
            vec![r#"name="name" value="Test""#, r#"value="monitor" checked"#, r#"value="a,b""#, r#""30d" selected"#],
        ),
    ] {
        fail(&server, &cookie, from, path, fields).await;
        let (back, again) = (page(&server, &cookie, from).await, page(&server, &cookie, from).await);
        for text in shown {
            assert!(back.contains(text) && !again.contains(text), "{path}: {text}\n{back}");
        }
    }
}

#[tokio::test]
async fn what_was_typed_reaches_no_other_page_and_no_password_is_kept() {
    let (site, server, cookie) = start().await;
    fail(&server, &cookie, "/entries/1/edit", "/actions/edit_and_retry", "id=1&body=mine").await;
    assert!(!page(&server, &cookie, "/entries/2/edit").await.contains("mine<"));

    fail(&server, &cookie, "/settings", "/actions/change_password", "current=hush+hush&new=hush+hush+2").await;
    fail(&server, "", "/login", "/actions/log_in", "name=hush+hush&password=hush+hush").await;
    let sessions = "select count(*) filter (where position('flash' in data) > 0), count(*) filter (where position('hush' in data) > 0) from restante.session";
    assert_eq!(sqlx::query_as::<_, (i64, i64)>(sessions).fetch_one(&site.pool().await).await.unwrap(), (2, 0));
}

#[tokio::test]
async fn a_form_over_its_limit_gets_a_page_that_names_it() {
    let (_site, server, _) = start().await;
    let response = server.try_log_in(&"a".repeat(16 << 10), "").send().await.unwrap();
    assert_eq!((response.status().as_u16(), header(&response, "content-type")), (413, "text/html; charset=utf-8"));
    assert!(response.text().await.unwrap().contains("16 KiB"));
}

#[tokio::test]
async fn a_misspelt_source_is_pointed_out_in_the_list_and_the_preview() {
    let (_site, server, cookie) = start().await;
    let q = "-source:odrers,ORDERS,x*";
    let unknown = json!([{ "name": "odrers", "suggestion": "orders" }]);
    assert_eq!(server.get(&format!("/survey?q={q}")).await["unknown_sources"], unknown);
    let draft = server.post("/operations", json!({ "action": "purge", "q": q })).await;
    assert_eq!(draft["preview"]["unknown_sources"], unknown);
    for path in [&format!("/entries?q={q}"), "/operations/1", "/exports/new?recipe=entries&p.q=-source:odrers"] {
        assert!(page(&server, &cookie, path).await.contains("There is no source <code>odrers</code>"), "{path}");
    }
}

#[tokio::test]
async fn a_column_that_is_no_path_leaves_the_list_as_it_was() {
    let (_site, server, cookie) = start().await;
    let page = page(&server, &cookie, "/entries?columns=order_id&add=a%5B").await;
    for text in ["is not a payload path", "Remove the column payload.order_id", r#"value="a[""#] {
        assert!(page.contains(text), "{text}");
    }
}

#[tokio::test]
async fn a_form_sent_after_its_session_ended_says_so_and_leads_back() {
    let (_site, server, _) = start().await;
    let post = server.form("/actions/set_note", "id=1&note=a").header("referer", format!("{}/causes/1", server.url));
    let login = page(&server, "", header(&post.send().await.unwrap(), "location")).await;
    assert!(login.contains("nothing was done") && login.contains(r#"value="/causes/1""#), "{login}");
}
