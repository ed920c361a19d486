use std::collections::BTreeSet;

use reqwest::Method;

use crate::site::{PASSWORD, Site, header};

const ROLES: [&str; 6] = ["viewer", "operator", "staff", "auditor", "producer", "admin"];

/// Every API route, with the roles besides admin that it is open to, and a body of the right shape.
const API: &[(&str, &str, &str)] = &[
    ("POST /entries", "producer", "[]"),
    ("GET /entries", "viewer operator", ""),
    ("GET /entries/{id}", "viewer operator", ""),
    ("GET /entries/{id}/body", "viewer operator", ""),
    ("POST /entries/{id}/edits", "operator", ""),
    ("GET /survey", "viewer operator", ""),
    ("GET /completions", "viewer operator", ""),
    ("GET /overview", "viewer operator", ""),
    ("GET /causes", "viewer operator", ""),
    ("GET /causes/{id}", "viewer operator", ""),
    ("GET /causes/{id}/traits", "viewer operator", ""),
    ("PUT /causes/{id}/note", "operator", r#"{"note":""}"#),
    ("POST /operations", "operator", r#"{"action":"purge","q":"*"}"#),
    ("GET /operations", "viewer operator", ""),
    ("GET /operations/{id}", "viewer operator", ""),
    ("POST /operations/{id}/start", "operator", ""),
    ("POST /operations/{id}/cancel", "operator", ""),
    ("GET /sources", "viewer operator", ""),
    ("POST /sources/{name}/pause", "operator", ""),
    ("POST /sources/{name}/resume", "operator", ""),
    ("POST /sources/{name}/test", "operator", ""),
    ("POST /sources/{name}/claims", "producer", ""),
    ("POST /sources/{name}/settlements", "producer", r#"{"lease":"1","results":[]}"#),
    ("GET /recipes", "operator staff auditor", ""),
    ("GET /recipes/{name}/lookup?param=a&q=a", "operator staff auditor", ""),
    ("POST /recipes/{name}/subject", "operator staff auditor", ""),
    ("POST /exports", "auditor", r#"{"recipe":"audit"}"#),
    ("GET /exports", "operator staff auditor", ""),
    ("GET /exports/{id}", "operator staff auditor", ""),
    ("POST /exports/{id}/cancel", "operator staff auditor", ""),
    ("POST /exports/{id}/delete", "operator staff auditor", ""),
    ("POST /exports/{id}/links", "operator staff auditor", ""),
    ("DELETE /exports/{id}/links", "operator staff auditor", ""),
    ("GET /audit", "auditor", ""),
    ("GET /users", "", ""),
    ("POST /users", "", r#"{"name":"","roles":[],"password":""}"#),
    ("DELETE /users/{name}", "", ""),
    ("GET /tokens", "", ""),
    ("POST /tokens", "", r#"{"name":"","roles":[]}"#),
    ("DELETE /tokens/{name}", "", ""),
    ("GET /health", "", ""),
];

/// Pages and forms, in the same way.
const BROWSER: &[(&str, &str, &str)] = &[
    ("GET /entries", "viewer operator", ""),
    ("GET /entries/completions", "viewer operator", ""),
    ("GET /entries/arrivals", "viewer operator", ""),
    ("GET /entries/99", "viewer operator", ""),
    ("GET /entries/99/body", "viewer operator", ""),
    ("GET /entries/99/edit", "operator", ""),
    ("GET /causes/99", "viewer operator", ""),
    ("GET /operations", "viewer operator", ""),
    ("GET /operations/99", "viewer operator", ""),
    ("GET /sources", "viewer operator", ""),
    ("GET /exports", "operator staff auditor", ""),
    ("GET /exports/99/download", "operator staff auditor", ""),
    ("GET /exports/99/receipt", "operator staff auditor", ""),
    ("GET /audit", "auditor", ""),
    ("GET /audit/log", "auditor", ""),
    ("GET /settings", "viewer operator staff auditor", ""),
    ("POST /settings/token", "", "name=&role=viewer"),
    ("POST /actions/preview", "operator", "action=purge&all=on"),
    ("POST /actions/act_now", "operator", "action=retry&ids[]=99"),
    ("POST /actions/start_operation", "operator", "id=99"),
    ("POST /actions/cancel_operation", "operator", "id=99"),
    ("POST /actions/undo_purge", "operator", "id=99"),
    ("POST /actions/edit_and_retry", "operator", "id=99"),
    ("POST /actions/set_note", "operator", "id=99"),
    ("POST /actions/pause_source", "operator", "source=x&paused=true"),
    ("POST /actions/test_source", "operator", "source=x"),
    ("POST /actions/request_export", "operator", "recipe=entries"),
    ("POST /actions/cancel_export", "operator staff auditor", "id=99"),
    ("POST /actions/delete_export", "operator staff auditor", "id=99"),
    ("POST /actions/revoke_links", "operator staff auditor", "id=99"),
    ("POST /actions/add_user", "", "role=viewer"),
    ("POST /actions/disable_account", "", "kind=user&name=x"),
];

fn split(route: &str) -> (Method, String) {
    let (method, path) = route.split_once(' ').unwrap();
    (method.parse().unwrap(), path.replace("{id}", "99").replace("{name}", "x"))
}

#[tokio::test]
async fn each_api_route_is_open_to_its_roles_alone() {
    let site = Site::new("").await;
    let mut server = site.serve().await;
    let document = server.get("/openapi.json").await;
    let routes = document["paths"].as_object().unwrap().iter();
    let documented: BTreeSet<_> = routes
        .flat_map(|(path, item)| {
            item.as_object().unwrap().keys().map(move |method| format!("{} {path}", method.to_uppercase()))
        })
        .collect();
    assert_eq!(documented, API.iter().map(|(route, ..)| route.split('?').next().unwrap().to_owned()).collect());

    for role in ROLES.into_iter().chain(["nobody"]) {
        server.token = if role == "nobody" {
            "rst_guess".into()
        } else {
            site.ok(&format!("token create {role} --role {role}")).await.trim().into()
        };
        for (route, open_to, body) in API {
            let (method, path) = split(route);
            let status = server.api(method, &path).body(*body).send().await.unwrap().status().as_u16();
            let refusal =
                if role == "nobody" { Some(401) } else { (role != "admin" && !open_to.contains(role)).then_some(403) };
            assert_eq!(Some(status).filter(|status| matches!(status, 401 | 403 | 500..)), refusal, "{route} as {role}");
        }
    }
}

#[tokio::test]
async fn each_page_and_form_is_open_to_its_roles_alone() {
    let site = Site::new("").await;
    let server = site.serve().await;
    for role in ROLES.into_iter().filter(|role| *role != "producer").chain(["nobody"]) {
        if role != "nobody" {
            site.ok(&format!("user add {role} --role {role} --password-stdin")).await;
        }
        let cookie = server.log_in(role).await;
        for (route, open_to, fields) in BROWSER {
            let (method, path) = split(route);
            let request = if method == Method::GET {
                server.client.get(format!("{}{path}", server.url))
            } else {
                server.form(&path, fields)
            };
            let response = request.header("cookie", &cookie).send().await.unwrap();
            assert_eq!(header(&response, "location").starts_with("/login"), role == "nobody", "{route} as {role}");
            assert_eq!(
                response.status() == 403,
                !["admin", "nobody"].contains(&role) && !open_to.contains(role),
                "{route} as {role}"
            );
            assert!(!response.status().is_server_error());
        }
    }
}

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
        assert!(header(&response, "set-cookie").contains("HttpOnly; SameSite=Lax"));
    }
}
