use crate::site::{PASSWORD, Site, cookie, header};

#[tokio::test]
async fn a_session_is_no_token_and_works_from_this_site_alone() {
    let site = Site::new("").await;
    site.ok("user add ops --role operator --password-stdin").await;
    let server = site.serve().await;
    let cookie = server.log_in("ops").await;
    assert_eq!(
        server
            .client
            .get(format!("{}/api/v1/entries", server.url))
            .header("cookie", &cookie)
            .send()
            .await
            .unwrap()
            .status(),
        401
    );
    for (name, value) in [
        ("sec-fetch-site", "cross-site"),
        ("sec-fetch-site", "same-site"),
        ("origin", "https://other.example"),
        ("origin", "null"),
    ] {
        assert_eq!(
            server
                .form("/actions/log_out", "")
                .header("cookie", &cookie)
                .header(name, value)
                .send()
                .await
                .unwrap()
                .status(),
            403
        );
    }
    assert_eq!(
        server
            .form("/actions/log_out", "")
            .header("cookie", &cookie)
            .header("origin", &server.url)
            .send()
            .await
            .unwrap()
            .status(),
        303
    );
    assert_eq!(
        server.client.get(format!("{}/entries", server.url)).header("cookie", &cookie).send().await.unwrap().status(),
        303
    );

    for next in ["//other.example/x", "https://other.example", "/\\other.example", "/.//other.example", "javascript:1"]
    {
        let fields = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("name", "ops"), ("password", PASSWORD), ("next", next)])
            .finish();
        let response = server.form("/actions/log_in", &fields).send().await.unwrap();
        assert!(["/", "/x"].contains(&header(&response, "location")), "{next}");
        assert!(
            response
                .headers()
                .get_all("set-cookie")
                .iter()
                .all(|cookie| cookie.to_str().unwrap().contains("HttpOnly; SameSite="))
        );
    }
}

#[tokio::test]
async fn a_login_has_a_new_session_id_and_its_browser_gets_past_the_throttle() {
    let site = Site::new("").await;
    site.ok("user add ops --role operator --password-stdin").await;
    let server = site.serve().await;
    let opens = async |session: &str| {
        let page = server.client.get(format!("{}/entries", server.url)).header("cookie", session).send().await.unwrap();
        page.status() == 200 && header(&page, "cache-control") == "no-store"
    };
    let planted = cookie(&server.try_log_in("ops", "wrong").send().await.unwrap(), "restante_session");
    let response = server.try_log_in("ops", PASSWORD).header("cookie", &planted).send().await.unwrap();
    assert!(opens(&cookie(&response, "restante_session")).await && !opens(&planted).await);

    for _ in 0..5 {
        server.try_log_in("ops", "wrong").send().await.unwrap();
    }
    assert!(!opens(&server.log_in("ops").await).await);
    let known = server.try_log_in("ops", PASSWORD).header("cookie", cookie(&response, "restante_browser"));
    assert!(opens(&cookie(&known.send().await.unwrap(), "restante_session")).await);
}
