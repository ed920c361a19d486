//! An installation of a test's own: a database, a data directory and a configuration file.

use std::{
    os::unix::fs::PermissionsExt,
    process::{Output, Stdio},
};

use reqwest::{Client, Method, RequestBuilder, Response};
use serde_json::{Value, json};
use sqlx::PgPool;
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdout, Command},
};

use crate::services::{new_database, until};

pub const PASSWORD: &str = "a long password";

pub fn said(output: &Output) -> String {
    String::from_utf8([&output.stdout[..], &output.stderr].concat()).unwrap()
}

pub struct Site {
    pub dir: TempDir,
    /// Empty for the private PostgreSQL.
    pub database_url: String,
    /// Shell commands that run before the binary.
    pub before: &'static str,
    pub token: String,
}

impl Site {
    pub fn private() -> Self {
        let dir = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o711)).tempdir_in("/tmp").unwrap();
        Self { dir, database_url: String::new(), before: "", token: String::new() }
    }

    /// In `config`, `${DATABASE_URL}` is this site's own database.
    pub async fn new(config: &str) -> Self {
        Self::on(new_database().await, config).await
    }

    pub async fn on(database_url: String, config: &str) -> Self {
        let mut site = Self { database_url, ..Self::private() };
        site.configure(config);
        site.token = site.ok("token create test --role admin").await.trim().into();
        site
    }

    pub fn configure(&self, config: &str) {
        std::fs::write(self.dir.path().join("restante.toml"), config).unwrap();
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new("bash");
        command.args([
            "-c",
            &format!("{}\nexec \"$0\" --data-dir data {arguments}", self.before),
            env!("CARGO_BIN_EXE_restante"),
        ]);
        command
            .current_dir(&self.dir)
            .env("DATABASE_URL", &self.database_url)
            .stdout(Stdio::piped())
            .kill_on_drop(true);
        command
    }

    pub async fn run(&self, arguments: &str) -> Output {
        let mut child = self.command(arguments).stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        drop(child.stdin.take().unwrap().write_all(format!("{PASSWORD}\r\n").as_bytes()).await);
        child.wait_with_output().await.unwrap()
    }

    pub async fn ok(&self, arguments: &str) -> String {
        let output = self.run(arguments).await;
        assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    pub async fn pool(&self) -> PgPool {
        PgPool::connect(&self.database_url).await.unwrap()
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.dir.path().join("log")).unwrap()
    }

    pub async fn serve(&self) -> Server {
        self.serve_with("").await
    }

    pub async fn serve_with(&self, options: &str) -> Server {
        let mut child = self.command(&format!("serve --listen 127.0.0.1:0 {options} 2>>log")).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let line = lines.next_line().await.unwrap().unwrap_or_else(|| panic!("it did not start: {}", self.log()));
        let client = Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).build().unwrap();
        Server {
            url: line.rsplit(' ').next().unwrap().trim_end_matches('/').into(),
            token: self.token.clone(),
            client,
            child,
            lines,
        }
    }
}

/// Killed when dropped.
pub struct Server {
    pub url: String,
    pub token: String,
    pub client: Client,
    pub child: Child,
    pub lines: Lines<BufReader<ChildStdout>>,
}

impl Server {
    pub async fn signal(&self, name: &str) {
        assert!(
            Command::new("bash")
                .args(["-c", &format!("kill -{name} {}", self.child.id().unwrap())])
                .status()
                .await
                .unwrap()
                .success()
        );
    }

    pub fn api(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}/api/v1{path}", self.url)).bearer_auth(&self.token)
    }

    pub async fn get(&self, path: &str) -> Value {
        succeeded(self.api(Method::GET, path)).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Value {
        succeeded(self.api(Method::POST, path).json(&body)).await
    }

    /// Reports entries to `orders`, with payloads `{"order_id": 0}` and so on.
    pub async fn report(&self, count: usize) {
        for batch in (0..count).collect::<Vec<_>>().chunks(5000) {
            self.post(
                "/entries",
                batch.iter().map(|n| json!({ "source": "orders", "payload": { "order_id": n } })).collect(),
            )
            .await;
        }
    }

    /// Previews and starts an operation, and returns its path.
    pub async fn operate(&self, action: &str, q: &str) -> String {
        let path = format!(
            "/operations/{}",
            self.post("/operations", json!({ "action": action, "q": q })).await["id"].as_str().unwrap()
        );
        succeeded(self.api(Method::POST, &format!("{path}/start"))).await;
        path
    }

    /// Asks for a package, and returns its export's path.
    pub async fn export(&self, recipe: &str, params: Value) -> String {
        format!(
            "/exports/{}",
            self.post("/exports", json!({ "recipe": recipe, "params": params, "reason": "test" })).await["id"]
                .as_str()
                .unwrap()
        )
    }

    pub async fn reaches(&self, path: &str, state: &str) -> Value {
        until(&format!("{path} is {state}"), async || self.get(path).await["state"] == state).await;
        self.get(path).await
    }

    /// Posts a form as a browser on this site would.
    pub fn form(&self, path: &str, fields: &str) -> RequestBuilder {
        let post =
            self.client.post(format!("{}{path}", self.url)).header("content-type", "application/x-www-form-urlencoded");
        post.header("accept", "text/html").body(fields.to_owned())
    }

    pub fn try_log_in(&self, name: &str, password: &str) -> RequestBuilder {
        self.form("/actions/log_in", &format!("name={name}&password={}", password.replace(' ', "+")))
    }

    /// Returns the session's cookie.
    pub async fn log_in(&self, name: &str) -> String {
        cookie(&self.try_log_in(name, PASSWORD).send().await.unwrap(), "restante_session")
    }
}

/// A cookie that the response sets, as a request would send it back.
pub fn cookie(response: &Response, name: &str) -> String {
    let mut cookies = response.headers().get_all("set-cookie").iter().map(|cookie| cookie.to_str().unwrap());
    cookies.find(|cookie| cookie.starts_with(name)).unwrap().split(';').next().unwrap().into()
}

pub fn header<'a>(response: &'a Response, name: &str) -> &'a str {
    response.headers().get(name).map_or("", |value| value.to_str().unwrap())
}

async fn succeeded(request: RequestBuilder) -> Value {
    let response = request.send().await.unwrap();
    let (status, text) = (response.status(), response.text().await.unwrap());
    assert!(status.is_success(), "{status}: {text}");
    serde_json::from_str(&text).unwrap_or_default()
}
