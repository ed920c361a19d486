use std::collections::BTreeSet;

use reqwest::Method;

use crate::site::{Site, header};

const PUBLIC: &str = "nobody viewer operator staff auditor producer monitor";
const USERS: &str = "viewer operator staff auditor";

/// Every route, with the roles besides admin that it is open to, and a body of the right shape.
const ROUTES: &[(&str, &str, &str)] = &[
    ("GET /login", PUBLIC, ""),
    ("GET /setup/{secret}", PUBLIC, ""),
    ("GET /download/{secret}", PUBLIC, ""),
    ("GET /assets/{version}/{name}", PUBLIC, ""),
    ("GET /healthz", PUBLIC, ""),
    ("GET /readyz", PUBLIC, ""),
    ("GET /api/v1/openapi.json", PUBLIC, ""),
    ("POST /actions/log_in", PUBLIC, "name=x"),
    ("POST /actions/set_up", PUBLIC, "secret=x"),
    ("POST /api/v1/entries", "producer", "[]"),
    ("GET /api/v1/entries", "viewer operator", ""),
    ("GET /api/v1/entries/{id}", "viewer operator", ""),
    ("GET /api/v1/entries/{id}/body", "viewer operator", ""),
    ("POST /api/v1/entries/{id}/edits", "operator", ""),
    ("GET /api/v1/survey", "viewer operator", ""),
    ("GET /api/v1/completions", "viewer operator", ""),
    ("GET /api/v1/overview", "viewer operator", ""),
    ("GET /api/v1/causes", "viewer operator", ""),
    ("GET /api/v1/causes/{id}", "viewer operator", ""),
    ("GET /api/v1/causes/{id}/trend", "viewer operator", ""),
    ("GET /api/v1/causes/{id}/traits", "viewer operator", ""),
    ("PUT /api/v1/causes/{id}/note", "operator", r#"{"note":""}"#),
    ("POST /api/v1/operations", "operator", r#"{"action":"purge","q":"*"}"#),
    ("GET /api/v1/operations", "viewer operator", ""),
    ("GET /api/v1/operations/{id}", "viewer operator", ""),
    ("GET /api/v1/operations/{id}/failures", "viewer operator", ""),
    ("POST /api/v1/operations/{id}/start", "operator", ""),
    ("POST /api/v1/operations/{id}/cancel", "operator", ""),
    ("POST /api/v1/operations/{id}/undo", "operator", ""),
    ("GET /api/v1/sources", "viewer operator", ""),
    ("POST /api/v1/sources/{name}/pause", "operator", ""),
    ("POST /api/v1/sources/{name}/resume", "operator", ""),
    ("POST /api/v1/sources/{name}/test", "operator", ""),
    ("POST /api/v1/sources/{name}/claims", "producer", ""),
    ("POST /api/v1/sources/{name}/settlements", "producer", r#"{"lease":"1","results":[]}"#),
    ("GET /api/v1/recipes", "operator staff auditor", ""),
    ("GET /api/v1/recipes/{name}/lookup?param=a&q=a", "operator staff auditor", ""),
    ("POST /api/v1/recipes/{name}/subject", "operator staff auditor", ""),
    ("POST /api/v1/exports", "auditor", r#"{"recipe":"audit"}"#),
    ("GET /api/v1/exports", "operator staff auditor", ""),
    ("GET /api/v1/exports/{id}", "operator staff auditor", ""),
    ("POST /api/v1/exports/{id}/cancel", "operator staff auditor", ""),
    ("POST /api/v1/exports/{id}/delete", "operator staff auditor", ""),
    ("POST /api/v1/exports/{id}/links", "operator staff auditor", ""),
    ("DELETE /api/v1/exports/{id}/links", "operator staff auditor", ""),
    ("GET /api/v1/audit", "auditor", ""),
    ("GET /api/v1/users", "", ""),
    ("POST /api/v1/users", "", r#"{"name":"","roles":[],"password":""}"#),
    ("POST /api/v1/invitations", "", r#"{"name":"","roles":[]}"#),
    ("POST /api/v1/users/{name}/reset", "", ""),
    ("PUT /api/v1/users/{name}/roles", "", r#"{"roles":[]}"#),
    ("DELETE /api/v1/users/{name}", "", ""),
    ("GET /api/v1/tokens", "", ""),
    ("POST /api/v1/tokens", "", r#"{"name":"","roles":[]}"#),
    ("DELETE /api/v1/tokens/{name}", "", ""),
    ("GET /api/v1/health", "", ""),
    ("GET /api/v1/alerts", "viewer operator monitor", ""),
    ("POST /api/v1/notifiers/{name}/test", "", ""),
    ("GET /metrics", "viewer operator monitor", ""),
    ("POST /actions/test_notifier", "", "name=x"),
    ("GET /", USERS, ""),
    ("GET /entries", "viewer operator", ""),
    ("GET /entries/completions", "viewer operator", ""),
    ("GET /entries/arrivals", "viewer operator", ""),
    ("GET /entries/{id}", "viewer operator", ""),
    ("GET /entries/{id}/body", "viewer operator", ""),
    ("GET /entries/{id}/edit", "operator", ""),
    ("GET /causes/{id}", "viewer operator", ""),
    ("GET /operations", "viewer operator", ""),
    ("GET /operations/{id}", "viewer operator", ""),
    ("GET /sources", "viewer operator", ""),
    ("GET /exports", "operator staff auditor", ""),
    ("GET /exports/{id}/download", "operator staff auditor", ""),
    ("GET /exports/{id}/receipt", "operator staff auditor", ""),
    ("GET /audit", "auditor", ""),
    ("GET /audit/log", "auditor", ""),
    ("GET /settings", USERS, ""),
    ("POST /settings/token", "", "name="),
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
    ("POST /actions/disable_account", "", "kind=user&name=x"),
    ("POST /entries/{id}/edit", "operator", "body=x"),
    ("GET /exports/new?recipe=x", "operator staff auditor", ""),
    ("GET /exports/{id}", "operator staff auditor", ""),
    ("POST /exports/{id}/link", "operator staff auditor", ""),
    ("POST /settings/invitation", "", "name="),
    ("POST /settings/reset", "", "name=x"),
    ("POST /actions/set_roles", "", "name=x"),
    ("POST /actions/change_password", USERS, "current=x"),
    // Last, because it ends the session.
    ("POST /actions/log_out", USERS, ""),
];

#[tokio::test]
async fn every_route_of_the_router_is_open_to_its_roles_alone() {
    let site = Site::new("").await;
    let listed = site.ok("routes").await;
    let tabled: BTreeSet<_> = ROUTES.iter().map(|(route, ..)| route.split('?').next().unwrap()).collect();
    let unmatched = &listed.lines().collect::<BTreeSet<_>>() ^ &tabled;
    assert!(unmatched.is_empty(), "these are in only one of the router and the table: {unmatched:?}");

    let server = site.serve().await;
    for role in PUBLIC.split(' ').chain(["admin"]) {
        // Each caller has a token and, if people can have the role, a session, and sends both everywhere.
        let (mut token, mut cookie) = ("rst_guess".to_owned(), "restante_session=guess".to_owned());
        if role != "nobody" {
            token = site.ok(&format!("token create {role} --role {role}")).await.trim().into();
        }
        let is_person = role == "admin" || USERS.contains(role);
        if is_person {
            site.ok(&format!("user add {role} --role {role} --password-stdin")).await;
            cookie = server.log_in(role).await;
        }
        for (route, open_to, body) in ROUTES {
            let (method, path) = route.split_once(' ').unwrap();
            let url = format!("{}{}", server.url, path.replace("{id}", "99").replace(['{', '}'], ""));
            let request = server.client.request(method.parse::<Method>().unwrap(), url).bearer_auth(&token).body(*body);
            let request = request.header("cookie", &cookie).header("content-type", "application/x-www-form-urlencoded");
            let response = request.send().await.unwrap();
            let met = match response.status().as_u16() {
                401 => "who are you?",
                303 if header(&response, "location").starts_with("/login")
                    && !(is_person && path.ends_with("log_out")) =>
                {
                    "who are you?"
                }
                403 => "refused",
                405 | 415 | 422 | 500.. => "broken",
                _ => "let in",
            };
            let is_known = if path.starts_with("/api/") || path == "/metrics" { role != "nobody" } else { is_person };
            let expected = match role == "admin" || open_to.contains(role) {
                true => "let in",
                false if is_known => "refused",
                false => "who are you?",
            };
            assert_eq!(met, expected, "{route} as {role}");
        }
    }
}
