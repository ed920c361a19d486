//! TLS in and out, and callers' addresses.

use serde_json::json;

use crate::{
    downloads::{ROWS, new_bucket, s3},
    neighbours::{Cluster, Nginx, make_certificates},
    services::{SECRET, service, until},
    site::{Site, header, said},
};

fn trusting(site: &Site) -> reqwest::Client {
    let authority = reqwest::Certificate::from_pem(&std::fs::read(site.dir.path().join("ca.pem")).unwrap()).unwrap();
    let client = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    client.tls_certs_only([authority]).build().unwrap()
}

#[tokio::test]
async fn built_in_https_sets_secure_cookies_and_hsts_and_takes_a_new_certificate_on_sighup() {
    let site = Site::new("server.tls = { certificate = 'server.pem', key = 'server.key' }").await;
    assert!(said(&site.run("serve --listen 127.0.0.1:0").await).contains("server.tls"));
    make_certificates(site.dir.path());
    site.ok("user add ops --role operator --password-stdin").await;
    let mut server = site.serve().await;
    server.client = trusting(&site);
    let response = server.try_log_in("ops", crate::site::PASSWORD).send().await.unwrap();
    let cookies: Vec<_> = response.headers().get_all("set-cookie").iter().map(|each| each.to_str().unwrap()).collect();
    assert!(cookies.len() == 2 && cookies.iter().all(|cookie| cookie.contains("Secure")), "{cookies:?}");
    assert!(server.url.starts_with("https://") && header(&response, "strict-transport-security").contains("max-age"));

    make_certificates(site.dir.path());
    let ready = async || trusting(&site).get(format!("{}/readyz", server.url)).send().await.is_ok();
    assert!(!ready().await);
    server.signal("HUP").await;
    until("the new certificate is served", ready).await;
}

#[tokio::test]
async fn plain_http_beyond_loopback_has_to_be_asked_for() {
    let output = Site::new("").await.run("serve --listen 0.0.0.0:0").await;
    assert!(!output.status.success() && said(&output).contains("--allow-plain-http"));
}

#[tokio::test]
async fn a_forwarded_address_is_believed_only_from_a_trusted_proxy() {
    for (trusted, expected) in
        [("", "127.0.0.1"), ("'127.0.0.1'", "10.1.1.1"), ("'127.0.0.1', '10.0.0.0/8'", "192.0.2.7")]
    {
        let site = Site::new(&format!("server.trusted_proxies = [{trusted}]")).await;
        let server = site.serve().await;
        let guess = server.try_log_in("nobody", "wrong").header("x-forwarded-for", "198.51.100.1, 192.0.2.7");
        guess.header("x-forwarded-for", "10.1.1.1").send().await.unwrap();
        assert_eq!(server.get("/audit?action=login.fail").await["items"][0]["address"], expected);
    }
}

#[tokio::test]
async fn postgres_is_verified_unless_it_is_on_loopback_or_the_url_says_otherwise() {
    let cluster = Cluster::new();
    // This reaches the test's own server, by an address that does not count as loopback.
    let far = |url: String| url.replace("127.0.0.1", "0.0.0.0");
    let migrate = async |database_url| said(&Site { database_url, ..Site::private() }.run("migrate").await);
    assert!(migrate(far(cluster.url())).await.contains("sslrootcert=FILE"));
    assert!(migrate(far(service("TEST_DATABASE_URL"))).await.contains("sslmode=disable"));
    let verified = format!("{}?sslrootcert={}", far(cluster.url()), cluster.ca_file().display());
    for url in [verified, far(cluster.url()) + "?sslmode=disable", cluster.url()] {
        assert_eq!(migrate(url).await, "The schema is up to date.\n");
    }
}

#[tokio::test]
async fn stores_and_destinations_are_verified_against_their_own_ca() {
    let (site, bucket) = (Site::new("").await, new_bucket().await);
    make_certificates(site.dir.path());
    let nginx = Nginx::before(site.dir.path(), &service("TEST_S3_ENDPOINT")).await;
    let config = |ca: &str| {
        let store =
            s3(&bucket).replace(&format!("{}',", service("TEST_S3_ENDPOINT")), &format!("{}', {ca}", nginx.url));
        format!(
            "{ROWS}\n{store}\nsources.a.destination = {{ {ca} kind = 'http', url = '{}', secret = '{SECRET}' }}",
            nginx.url
        )
    };
    for (ca, state, reply) in [("", "FAILED", "UnknownIssuer"), ("ca_file = 'ca.pem',", "READY", "HTTP 4")] {
        site.configure(&config(ca));
        let server = site.serve().await;
        let test = server.post("/sources/a/test", json!({})).await;
        assert!(test["reply"].as_str().unwrap().contains(reply), "{test}");
        server.reaches(&server.export("rows", json!({})).await, state).await;
    }
    site.configure(&config("ca_file = 'server.key',"));
    assert!(said(&site.run("check").await).contains("must hold one or more certificates"));
}
